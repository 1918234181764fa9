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

mod driver;
mod handle;
mod platform;

use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

use self::driver::{Limit, Poller, Port};
pub use self::handle::{Handle, ResultSlot};
pub use self::platform::Platform;
use super::engine::{Engine, Shared, StaticScheduler, TaskSlot, TimerSlot};
use super::handle::RawHandle;
use super::methods::shared_methods;
use super::{Config, SlotInUse, TrySubmitError, calls};
use crate::sync::const_fn;
use crate::{
    Instant, Metrics, Priority, Rejected, StartError, TaskContext, TaskOptions, Timer, TimerError,
};

type Slots<const CAPACITY: usize, const BYTES: usize> = [TaskSlot<[u8; BYTES]>; CAPACITY];
type PortOf<P, const CLOSURE_BYTES: usize> = dyn Port<<P as Platform>::Lock, [u8; CLOSURE_BYTES]>;

/// A pool whose one worker is whoever calls [`poll`](Self::poll). It can live in a `static`, has no
/// stack of its own, never allocates, and never blocks.
///
/// It has room for `CAPACITY` waiting tasks (at most 65,535), and for `TIMERS` pieces of timed work.
/// Closures are stored inline, [as with threads](crate::Scheduler).
///
/// If the platform's lock masks interrupts, a handler may call anything. Only
/// [`try_post`](Self::try_post) and [`try_submit`](Self::try_submit) are sure to run and drop no other
/// task there.
///
/// Schedulers that have the same lock and `CLOSURE_BYTES` share their machine code.
pub struct Scheduler<
    P: Platform,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize = 16,
    const TIMERS: usize = 0,
> {
    shared: Shared<PortOf<P, CLOSURE_BYTES>, Poller<Slots<CAPACITY, CLOSURE_BYTES>>>,
    platform: P,
    timers: [TimerSlot<PortOf<P, CLOSURE_BYTES>>; TIMERS],
}

impl<P: Platform, const CAPACITY: usize, const CLOSURE_BYTES: usize, const TIMERS: usize>
    Scheduler<P, CAPACITY, CLOSURE_BYTES, TIMERS>
{
    const_fn! {
        /// A scheduler that admits nothing until it is started.
        ///
        /// [`Block`](crate::RejectionPolicy::Block) refuses here, as `Reject` does: to wait for room, await
        /// [`post_when_ready`](Self::post_when_ready). The hooks for threads are never called.
        pub fn new(platform: P, config: Config) -> Self {
            Self {
                shared: Shared::new(config, Poller::new(), None),
                platform,
                timers: [const { TimerSlot::new() }; TIMERS],
            }
        }
    }

    /// Admits tasks from now on, in `CAPACITY` slots.
    ///
    /// # Errors
    ///
    /// If it has been started or stopped before.
    pub fn start(&self) -> Result<(), StartError<Infallible>> {
        self.start_with(CAPACITY)
    }

    /// Admits tasks from now on, in `max_queue_size` slots, or `CAPACITY` for 0.
    ///
    /// # Errors
    ///
    /// As [`start`](Self::start), and if that is more than `CAPACITY`.
    pub fn start_with(&self, max_queue_size: usize) -> Result<(), StartError<Infallible>> {
        let engine = self.engine();
        engine.begin(1, max_queue_size, CAPACITY)?;
        engine.lock(|state| engine.shared.gate.open(&mut state.lifecycle));
        Ok(())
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
        self.engine().poll(Limit::UntilIdle)
    }

    /// As [`poll`](Self::poll), but runs one task or piece of timed work at most, so that a steady
    /// stream cannot starve the caller's other duties. If there may be more, it returns
    /// [`Instant::ZERO`].
    #[inline]
    #[must_use = "work that is left asks for no further poll"]
    pub fn poll_once(&self) -> Option<Instant> {
        self.engine().poll(Limit::OneTask)
    }

    shared_methods!();

    /// The platform it runs on.
    pub fn platform(&self) -> &P {
        &self.platform
    }

    /// Refuses new work from now on. Later polls run the accepted tasks, unless the scheduler was
    /// configured to cancel them. It does not restart.
    pub fn stop(&self) {
        self.engine().stop(&self.timers);
    }

    /// Stops, and completes once a poll has found nothing left. It does not poll by itself.
    pub async fn shutdown_async(&self) {
        self.stop();
        let engine = self.engine();
        engine.shared.watchers.until(|| engine.has_ended()).await;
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

impl<P: Platform, const C: usize, const B: usize, const T: usize> StaticScheduler
    for Scheduler<P, C, B, T>
{
    type Driver = PortOf<P, B>;

    #[inline(always)]
    fn engine(&self) -> Engine<'_, Self::Driver> {
        Engine {
            shared: &self.shared,
            driver: &self.platform,
        }
    }

    fn timer_slots(&self) -> &[TimerSlot<Self::Driver>] {
        &self.timers
    }
}
