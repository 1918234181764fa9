//! The same platform, with its settings in its type.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::time::Duration;

use millpond_core::{CriticalSectionLock, Entry, Instant, Platform, ThreadSettings};

use crate::platform::{FreeRtos, SpawnError, Thread};

/// Names a [`FreeRtos`] at compile time, for [`Fixed`].
pub trait Settings: 'static {
    /// The platform.
    const PLATFORM: FreeRtos;
}

/// `S::PLATFORM`, in no bytes. A `Scheduler` on it, with the default `Config`, is all zeroes, so its
/// `static` takes no flash.
pub struct Fixed<S>(PhantomData<fn() -> S>);

impl<S: Settings> Fixed<S> {
    /// The platform.
    pub const PLATFORM: Self = Self(PhantomData);
}

// SAFETY: every call goes to a `FreeRtos`, whose copies are interchangeable.
unsafe impl<S: Settings> Platform for Fixed<S> {
    type Lock = CriticalSectionLock;
    type Thread = Thread;
    type SpawnError = SpawnError;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> Result<(), SpawnError> {
        S::PLATFORM.spawn(settings, entry)
    }

    fn current(&self) -> Thread {
        S::PLATFORM.current()
    }

    fn park(&self, thread: &Thread, timeout: Option<Duration>) {
        S::PLATFORM.park(thread, timeout);
    }

    #[inline]
    fn unpark(thread: &Thread) {
        FreeRtos::unpark(thread);
    }

    fn now(&self) -> Instant {
        S::PLATFORM.now()
    }

    fn resolution(&self) -> Duration {
        S::PLATFORM.resolution()
    }

    fn join(&self, thread: &Thread) {
        S::PLATFORM.join(thread);
    }
}
