//! A pool and a thread, as that thread's forks see them.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use millpond_core::Platform;
use millpond_core::internal::QueueId;

use super::hooks::{Engine, Host};
use crate::backlog::{Footing, Kind};
use crate::current::{self, AnyHost, Frame};
use crate::fork::{self, Heritage, Role, Site};
use crate::job::Job;

struct Berth<P: Platform> {
    engine: Weak<Engine<P>>,
    thread: P::Thread,
}

impl<P: Platform> Host<P> {
    /// Calls `run`, whose forks this pool's workers may take.
    pub(crate) fn forking_as(&self, heritage: Heritage, role: Role, run: &mut dyn FnMut()) {
        let site = || Berth::of_caller(&self.engine().expect("a pool outlives the calls on it"));
        fork::forking(heritage, role, site, run);
    }
}

impl<P: Platform> AnyHost for Host<P> {
    fn forking(&self, task: &Frame<'_>, run: &mut dyn FnMut()) {
        let heritage = Heritage::new(task.pool, task.group, current::priority(), task.token);
        self.forking_as(heritage, Role::Task, run);
    }
}

impl<P: Platform> Berth<P> {
    fn of_caller(engine: &Arc<Engine<P>>) -> Box<dyn Site> {
        Box::new(Self {
            engine: Arc::downgrade(engine),
            thread: engine.platform().current(),
        })
    }

    /// For calls from a task, or from one that is being waited for.
    fn engine(&self) -> Arc<Engine<P>> {
        self.engine.upgrade().expect("a pool outlives its tasks")
    }
}

impl<P: Platform> Site for Berth<P> {
    fn here(&self) -> Box<dyn Site> {
        Self::of_caller(&self.engine())
    }

    fn invite(&self, footing: Footing, job: Job) -> bool {
        let Some(engine) = self.engine.upgrade() else {
            return false;
        };
        let queued = engine.backlog().resume(footing, Kind::Invitation, || job);
        if let Some((_, true)) = queued {
            engine.announce_work(QueueId::FIRST.owner());
        }
        queued.is_some()
    }

    fn remind(&self, delay: Duration, waker: Waker) {
        if let Some(engine) = self.engine.upgrade() {
            Host::wake_at(&engine, engine.now() + delay, waker);
        }
    }

    fn pause(&self, duration: Duration) {
        self.engine().platform().pause(duration);
    }

    fn park(&self, is_roused: &dyn Fn() -> bool, timeout: Option<Duration>) {
        let engine = self.engine();
        if !engine.platform().linger(is_roused) {
            engine.stand_by(&mut || engine.platform().park(&self.thread, timeout));
        }
    }

    fn unpark(&self) {
        P::unpark(&self.thread);
    }
}
