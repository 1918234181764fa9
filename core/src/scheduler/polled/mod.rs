//! A scheduler with no threads, whose work is run by a main loop, an interrupt or an async task.
//!
//! ```
//! use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
//!
//! use millpond_core::polled::{Platform, ResultSlot, Scheduler};
//! use millpond_core::{Config, Instant, Priority};
//! # use millpond_core::SpinLock as CriticalSectionLock;
//! # fn read_clock() -> u64 { 0 }
//!
//! static WANTS_POLL: AtomicBool = AtomicBool::new(false);
//!
//! struct Board;
//!
//! impl Platform for Board {
//!     type Lock = CriticalSectionLock;
//!
//!     fn now(&self) -> Instant {
//!         Instant::from_nanos(read_clock())
//!     }
//!
//!     fn request_poll(&self) {
//!         WANTS_POLL.store(true, SeqCst);
//!     }
//! }
//!
//! static POOL: Scheduler<Board, 16> = Scheduler::new(Board, Config::new());
//! static ANSWER: ResultSlot<Board, u32> = ResultSlot::new();
//! POOL.start().unwrap();
//!
//! // In an interrupt handler:
//! let mut answer = POOL.try_submit(Priority::High, &ANSWER, || 6 * 7).unwrap();
//!
//! // In the main loop, which then sleeps until the next interrupt, or until the time it was given:
//! while WANTS_POLL.swap(false, SeqCst) {
//!     assert_eq!(POOL.poll(), None);
//! }
//! assert_eq!(answer.try_join(), Some(Ok(42)));
//! ```

mod handle;
mod platform;

use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

pub use self::handle::{Handle, ResultSlot};
pub use self::platform::Platform;
use self::platform::{Hooks, Threadless};
use super::claim::Claim;
use super::closure::{Buffer, Closure};
use super::config::Config;
use super::methods::shared_methods;
use super::refusal::{SlotInUse, TrySubmitError};
use crate::backlog::FixedBacklog;
use crate::driver::Poller;
use crate::engine::{Engine, Seat, Target};
use crate::sync::atomic::AtomicBool;
use crate::sync::const_fn;
use crate::{
    Instant, Metrics, Rejected, RejectionPolicy, StartError, TaskContext, TaskOptions, Timer,
    TimerError,
};

type Backlog<P, const CAPACITY: usize, const CLOSURE_BYTES: usize, const TIMERS: usize> =
    FixedBacklog<Threadless<P>, Buffer<CLOSURE_BYTES>, 1, CAPACITY, TIMERS>;

/// A pool whose one worker is whoever calls [`poll`](Self::poll). It can live in a `static`, has no
/// stack of its own, never allocates, and never blocks.
///
/// It has room for `CAPACITY` waiting tasks (at most 65,535), and for `TIMERS` pieces of timed work.
/// Closures are stored inline, [as with threads](crate::Scheduler).
///
/// If the platform's lock masks interrupts, a handler may call anything. Only
/// [`try_post`](Self::try_post) and [`try_submit`](Self::try_submit) are sure to run and drop no other
/// task there.
pub struct Scheduler<
    P: Platform,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize = 16,
    const TIMERS: usize = 0,
> {
    engine: Engine<Backlog<P, CAPACITY, CLOSURE_BYTES, TIMERS>, Hooks>,
    poller: Poller<Backlog<P, CAPACITY, CLOSURE_BYTES, TIMERS>, Hooks>,
}

impl<P: Platform, const CAPACITY: usize, const CLOSURE_BYTES: usize, const TIMERS: usize>
    Scheduler<P, CAPACITY, CLOSURE_BYTES, TIMERS>
{
    const_fn! {
        /// A scheduler that admits nothing until it is started.
        ///
        /// [`RejectionPolicy::Block`] refuses here, as `Reject` does: to wait for room, await
        /// [`post_when_ready`](Self::post_when_ready). The hooks for threads are never called.
        pub fn new(platform: P, config: Config) -> Self {
            const { assert!(CAPACITY > 0, "CAPACITY must be at least 1") };
            let mut policies = config.policies;
            if matches!(policies.rejection, RejectionPolicy::Block) {
                policies.rejection = RejectionPolicy::Reject;
            }
            let engine = Engine::new(
                Threadless(platform),
                Hooks(config.hooks),
                FixedBacklog::new(policies),
                [Seat::new()],
                [AtomicBool::new(false)],
                Engine::linked_for(&policies),
            );
            Self { engine, poller: Poller::new() }
        }
    }

    /// Admits tasks from now on, in `CAPACITY` places.
    ///
    /// # Errors
    ///
    /// If it has been started or stopped before.
    pub fn start(&self) -> Result<(), StartError<Infallible>> {
        self.start_with(CAPACITY)
    }

    /// Admits tasks from now on, in `max_queue_size` places, or `CAPACITY` for 0.
    ///
    /// # Errors
    ///
    /// As [`start`](Self::start), and if that is more than `CAPACITY`.
    pub fn start_with(&self, max_queue_size: usize) -> Result<(), StartError<Infallible>> {
        self.engine.open(1, max_queue_size)
    }

    /// Runs tasks and timed work, on the caller's stack, until nothing is queued or due.
    ///
    /// Returns when to poll again if nothing [asks](Platform::request_poll) sooner: the time of the
    /// next timed work or deadline, which may have passed already. It replaces any earlier answer.
    ///
    /// Polls never overlap. One that is called during another, by a task or an interrupt, returns
    /// `None` at once, and the other asks for a further poll as it ends.
    #[inline]
    pub fn poll(&self) -> Option<Instant> {
        self.poller.poll(&self.engine, true)
    }

    /// As [`poll`](Self::poll), but runs one task or piece of timed work at most, so that a steady
    /// stream cannot starve the caller's other duties. If there may be more, it returns
    /// [`Instant::ZERO`].
    #[inline]
    #[must_use = "work that is left asks for no further poll"]
    pub fn poll_once(&self) -> Option<Instant> {
        self.poller.poll(&self.engine, false)
    }

    shared_methods!();

    /// The platform it runs on.
    pub fn platform(&self) -> &P {
        &self.engine.platform().0
    }

    /// Refuses new work from now on. Later polls run the accepted tasks, unless the scheduler was
    /// configured to cancel them. It does not restart.
    pub fn stop(&self) {
        self.poller.expect_stop();
        self.engine.stop();
    }

    /// Stops, and completes once a poll has found nothing left. It does not poll by itself.
    pub async fn shutdown_async(&self) {
        self.poller.expect_stop();
        self.engine.shutdown_async().await;
    }
}

impl<P: Platform, const CAPACITY: usize, const CLOSURE_BYTES: usize, const TIMERS: usize> fmt::Debug
    for Scheduler<P, CAPACITY, CLOSURE_BYTES, TIMERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("pending", &self.pending())
            .field("is_stopped", &self.is_stopped())
            .finish_non_exhaustive()
    }
}
