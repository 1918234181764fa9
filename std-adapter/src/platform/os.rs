//! A [`Platform`] with its type erased.
//!
//! A pool calls its platform only to start, park and wake threads and to read the clock, and each of
//! those costs far more than an indirect call. So the scheduler is compiled once, in this crate.

use std::any::{Any, TypeId};
use std::error::Error;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use millpond_core::internal::{Runnable, entry, park_until};

use crate::sync::{Mutex, lock};
use crate::{Instant, Platform, StdPlatform, ThreadSettings, WorkerId};

pub(crate) type SpawnError = Box<dyn Error + Send + Sync>;
type ThreadBody = Box<dyn FnOnce() + Send>;

/// The methods are those of [`Platform`].
pub(crate) trait Os: Send + Sync {
    fn spawn(
        &self,
        settings: &ThreadSettings<'_>,
        id: WorkerId,
        body: ThreadBody,
    ) -> Result<(), SpawnError>;
    fn current(self: Arc<Self>) -> Thread;
    fn now(&self) -> Instant;
    fn linger(&self, ready: &mut dyn FnMut() -> bool) -> bool;
    fn pause(&self, duration: Duration);
    fn yield_now(&self);
    fn is_std(&self) -> bool;
}

/// The one implementation of [`Os`].
pub(crate) struct ErasedPlatform<P> {
    pub(crate) platform: P,
    /// `Some` during [`collect_spawns`](Self::collect_spawns).
    collected: std::sync::Mutex<Option<Vec<(WorkerId, ThreadBody)>>>,
}

impl<P: Platform> ErasedPlatform<P> {
    pub(crate) fn new(platform: P) -> Arc<Self> {
        let collected = Default::default();
        Arc::new(Self {
            platform,
            collected,
        })
    }

    /// Calls `f`, and returns the threads that it asked for, which have not been started.
    pub(crate) fn collect_spawns(&self, f: impl FnOnce()) -> Vec<(WorkerId, ThreadBody)> {
        *lock(&self.collected) = Some(Vec::new());
        f();
        lock(&self.collected).take().unwrap_or_default()
    }
}

impl<P: Platform> Os for ErasedPlatform<P> {
    fn spawn(
        &self,
        settings: &ThreadSettings<'_>,
        id: WorkerId,
        body: ThreadBody,
    ) -> Result<(), SpawnError> {
        if let Some(collected) = &mut *lock(&self.collected) {
            collected.push((id, body));
            return Ok(());
        }
        let entry = entry(Arc::new(Mutex::new(Some(body))), id);
        Ok(self.platform.spawn(settings, entry)?)
    }

    fn current(self: Arc<Self>) -> Thread {
        let thread = self.platform.current();
        let handle = Arc::new(Handle(self, thread));
        let waker = Arc::clone(&handle).into();
        Thread { handle, waker }
    }

    fn now(&self) -> Instant {
        self.platform.now()
    }

    fn linger(&self, ready: &mut dyn FnMut() -> bool) -> bool {
        self.platform.linger(ready)
    }

    fn pause(&self, duration: Duration) {
        self.platform.pause(duration);
    }

    fn yield_now(&self) {
        self.platform.give_way();
    }

    fn is_std(&self) -> bool {
        TypeId::of::<P>() == TypeId::of::<StdPlatform>()
    }
}

impl Runnable for Mutex<Option<ThreadBody>> {
    fn run(&self, _: WorkerId) {
        if let Some(body) = self.replace(None) {
            body();
        }
    }
}

/// A thread of some platform. Every wait in this crate ends in [`park_until`](Self::park_until).
#[derive(Clone)]
pub(crate) struct Thread {
    handle: Arc<dyn AnyHandle>,
    waker: Waker,
}

impl Thread {
    /// Parks the caller, which must be this thread, once. Returns false instead if `deadline` has come.
    pub(crate) fn park_until(&self, deadline: Instant) -> bool {
        self.handle.park_until(deadline)
    }

    pub(crate) fn unpark(&self) {
        self.waker.wake_by_ref();
    }

    /// A waker that unparks this thread.
    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(crate) fn join(&self) {
        self.handle.join();
    }
}

impl PartialEq for Thread {
    fn eq(&self, other: &Self) -> bool {
        self.handle.is(&*other.handle)
    }
}

trait AnyHandle: Any + Send + Sync {
    fn park_until(&self, deadline: Instant) -> bool;
    fn join(&self);
    fn is(&self, other: &dyn Any) -> bool;
}

struct Handle<P: Platform>(Arc<ErasedPlatform<P>>, P::Thread);

impl<P: Platform> AnyHandle for Handle<P> {
    fn park_until(&self, deadline: Instant) -> bool {
        park_until(&self.0.platform, &self.1, deadline)
    }

    fn join(&self) {
        self.0.platform.join(&self.1);
    }

    fn is(&self, other: &dyn Any) -> bool {
        matches!(other.downcast_ref(), Some(Self(_, thread)) if *thread == self.1)
    }
}

impl<P: Platform> Wake for Handle<P> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        P::unpark(&self.1);
    }
}
