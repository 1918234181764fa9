//! What a port supplies: threads, a way to sleep, a lock and a clock.

mod lock;
mod thread;

use core::num::NonZeroUsize;
use core::time::Duration;

pub use self::lock::{CriticalSectionLock, Lock, SpinLock};
pub use self::thread::{Entry, Runnable, ThreadSettings};
use crate::{Instant, Panic};

/// The operating system, as a pool sees it.
///
/// Implement the five required methods, then run the `conformance` suite on the result.
/// Later releases add only provided methods.
///
/// # Calling context
///
/// No method is called while a [`Lock`] is held. If interrupt handlers submit tasks, the lock,
/// [`unpark`](Self::unpark) and [`now`](Self::now) must work inside one. Everything else is called
/// from threads only.
///
/// # Safety
///
/// - [`current`](Self::current), [`park`](Self::park), [`unpark`](Self::unpark) and
///   [`now`](Self::now) never unwind: pools call them while other threads borrow from the stack.
/// - Nor does cloning, comparing or dropping a [`Thread`](Self::Thread).
/// - [`unpark`](Self::unpark) is sound for every handle that `current` has ever returned.
/// - Everything done before [`spawn`](Self::spawn) happens before the new thread starts.
#[allow(unsafe_code)]
pub unsafe trait Platform: Send + Sync + 'static {
    /// Guards the queues. Use a lock that masks interrupts if handlers submit tasks.
    type Lock: Lock;

    /// Names a thread. Two handles are equal if, and only if, they name the same one.
    type Thread: Clone + Eq + Send + Sync + 'static;

    /// Why a thread could not be started.
    type SpawnError: core::error::Error + Send + Sync + 'static;

    /// Starts a thread that calls [`Entry::run`] and ends when that returns.
    ///
    /// The thread need not run before this returns, so a pool can be started ahead of an RTOS
    /// kernel.
    ///
    /// # Errors
    ///
    /// If there is no room for another thread. `entry` must then be dropped, not run.
    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> Result<(), Self::SpawnError>;

    /// Returns the calling thread, whether or not [`spawn`](Self::spawn) started it.
    fn current(&self) -> Self::Thread;

    /// Sleeps until `thread` is unparked or `timeout` has passed. `thread` is always the caller.
    ///
    /// Each thread has one wake token. If an early [`unpark`](Self::unpark) has already set it,
    /// `park` takes it and returns at once. Nothing but `park` may take the token, so do not share
    /// it with application code.
    ///
    /// Returning for no reason is allowed, since callers check again; it only wastes CPU. For the
    /// same reason, round a timeout up to whole ticks. One that is too long for the system can be
    /// cut to the longest it supports.
    fn park(&self, thread: &Self::Thread, timeout: Option<Duration>);

    /// Sets the wake token of `thread`, and wakes it if it is parked. Never blocks for long.
    ///
    /// The call may come late: `thread` may have stopped waiting, or ended. That must be harmless.
    fn unpark(thread: &Self::Thread);

    /// Reads a clock that never goes backwards, on any thread, and never wraps.
    ///
    /// Widen a tick counter that wraps before converting it.
    fn now(&self) -> Instant;

    /// The step in which the clock moves: one tick, for a clock that counts them.
    ///
    /// A reading can be that far behind, so a static scheduler adds it to every delay, and none ends
    /// early. The default is zero.
    fn resolution(&self) -> Duration {
        Duration::ZERO
    }

    /// Waits until a spawned thread, whose [`Entry::run`] is about to return, has fully ended.
    ///
    /// It may be called repeatedly and by several threads at once, but never by `thread` itself.
    /// The default returns at once, which suits a system with nothing to clean up.
    fn join(&self, thread: &Self::Thread) {
        let _ = thread;
    }

    /// Calls `f`, and stops a panic from unwinding any further.
    ///
    /// The default just calls `f`, which is right wherever panics abort.
    ///
    /// # Errors
    ///
    /// The panic, if `f` panicked.
    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        Ok(f())
    }

    /// How many threads can run at once: the default size of a hosted pool. The default is 1.
    fn parallelism(&self) -> NonZeroUsize {
        NonZeroUsize::MIN
    }

    /// Offers a thread that is about to park the chance to poll `ready` for a few microseconds.
    /// Returns whether `ready` came true.
    ///
    /// This is only ever an optimisation. The default declines, as every port with one core or
    /// strict priorities should.
    fn linger(&self, ready: impl FnMut() -> bool) -> bool {
        let _ = ready;
        false
    }

    /// Offers a thread the chance to stand back for a few microseconds, while one on another core
    /// gets on. As with [`linger`](Self::linger), the default declines.
    fn pause(&self, duration: Duration) {
        let _ = duration;
    }

    /// Offers the caller's core to another thread. It is called only by a worker that has seen
    /// another doing its work for it. The default declines.
    fn give_way(&self) {}
}

/// Parks `me`, the caller, once, until `deadline` at the latest. Returns false instead if it has come.
pub fn park_until<P: Platform>(platform: &P, me: &P::Thread, deadline: Instant) -> bool {
    let timeout = (deadline != Instant::NEVER).then(|| deadline - platform.now());
    let time_left = timeout != Some(Duration::ZERO);
    if time_left {
        platform.park(me, timeout);
    }
    time_left
}
