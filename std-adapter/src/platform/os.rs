//! A [`Platform`] with its type erased.
//!
//! A pool calls its platform only to start, park and wake threads and to read the clock, and each of
//! those costs far more than an indirect call. So the scheduler is compiled once, in this crate.

use std::any::{Any, TypeId};
use std::error::Error;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use millpond_core::internal::{Runnable, entry};

use crate::sync::Mutex;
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

impl<P: Platform> Os for P {
    fn spawn(
        &self,
        settings: &ThreadSettings<'_>,
        id: WorkerId,
        body: ThreadBody,
    ) -> Result<(), SpawnError> {
        struct Once(Mutex<Option<ThreadBody>>);
        impl Runnable for Once {
            fn run(&self, _: WorkerId) {
                if let Some(body) = self.0.replace(None) {
                    body();
                }
            }
        }
        let entry = entry(Arc::new(Once(Mutex::new(Some(body)))), id);
        Ok(Platform::spawn(self, settings, entry)?)
    }

    fn current(self: Arc<Self>) -> Thread {
        let thread = Platform::current(&*self);
        let handle = Arc::new(Handle::<P>(self, thread));
        Thread {
            waker: Arc::clone(&handle).into(),
            handle,
        }
    }

    fn now(&self) -> Instant {
        Platform::now(self)
    }

    fn linger(&self, ready: &mut dyn FnMut() -> bool) -> bool {
        Platform::linger(self, ready)
    }

    fn pause(&self, duration: Duration) {
        Platform::pause(self, duration);
    }

    fn yield_now(&self) {
        Platform::give_way(self);
    }

    fn is_std(&self) -> bool {
        TypeId::of::<P>() == TypeId::of::<StdPlatform>()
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

    /// Unparks it.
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

struct Handle<P: Platform>(Arc<P>, P::Thread);

impl<P: Platform> AnyHandle for Handle<P> {
    fn park_until(&self, deadline: Instant) -> bool {
        let timeout = (deadline != Instant::NEVER).then(|| deadline - Platform::now(&*self.0));
        let has_time = timeout != Some(Duration::ZERO);
        if has_time {
            self.0.park(&self.1, timeout);
        }
        has_time
    }

    fn join(&self) {
        self.0.join(&self.1);
    }

    fn is(&self, other: &dyn Any) -> bool {
        other
            .downcast_ref::<Self>()
            .is_some_and(|it| it.1 == self.1)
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
