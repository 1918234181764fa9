//! Driving a polled scheduler on the virtual clock, so that firmware's logic can be tested on a host.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use millpond_core::polled::{self, Scheduler};
use millpond_core::{Instant, Platform};

use super::{MockPlatform, MockThread};

/// The platform of one [polled scheduler](millpond_core::polled) in a run.
///
/// [`Poller::spawn`] starts the thread that polls it. Any other thread stands for an interrupt handler.
///
/// ```
/// use std::time::Duration;
///
/// use millpond::mock::{self, PolledPlatform, Poller};
/// use millpond_core::polled::Scheduler;
/// use millpond_core::{Config, Priority, WorkItem};
///
/// mock::explore(0..20, |mock| {
///     // Each run needs a scheduler of its own, in place of the firmware's `static`.
///     let platform = PolledPlatform::new(mock).with_tick(Duration::from_millis(1));
///     let pool: &Scheduler<_, 8> = Box::leak(Box::new(Scheduler::new(platform, Config::new())));
///     let blink = Box::leak(Box::new(WorkItem::new(pool, Priority::Normal, || {})));
///     pool.start().unwrap();
///     let _poller = Poller::spawn(pool);
///
///     blink.schedule_every(Duration::from_secs(1)).unwrap();
///     mock.sleep(Duration::from_millis(3_500));
///     assert_eq!(pool.metrics().completed, 3);
/// });
/// ```
pub struct PolledPlatform {
    mock: MockPlatform,
    tick: Duration,
    wants_poll: AtomicBool,
    poller_is_dropped: AtomicBool,
    poller: OnceLock<<MockPlatform as Platform>::Thread>,
}

impl PolledPlatform {
    /// A platform whose clock is the run's.
    pub fn new(mock: &MockPlatform) -> Self {
        Self {
            mock: mock.clone(),
            tick: Duration::ZERO,
            wants_poll: AtomicBool::new(false),
            poller_is_dropped: AtomicBool::new(false),
            poller: OnceLock::new(),
        }
    }

    /// Has the clock move in whole ticks, as a chip's does.
    #[must_use]
    pub fn with_tick(self, tick: Duration) -> Self {
        Self { tick, ..self }
    }

    fn tick_nanos(&self) -> u64 {
        (Instant::ZERO + self.tick).as_nanos().max(1)
    }

    /// How long it is until the clock reads `due`.
    fn time_until(&self, due: Instant) -> Duration {
        let tick = due.as_nanos().checked_next_multiple_of(self.tick_nanos());
        tick.map_or(Instant::NEVER, Instant::from_nanos) - self.mock.now()
    }
}

impl polled::Platform for PolledPlatform {
    type Lock = <MockPlatform as Platform>::Lock;

    fn now(&self) -> Instant {
        let nanos = self.mock.now().as_nanos();
        Instant::from_nanos(nanos - nanos % self.tick_nanos())
    }

    fn resolution(&self) -> Duration {
        self.tick
    }

    fn request_poll(&self) {
        self.wants_poll.store(true, SeqCst);
        if let Some(poller) = self.poller.get() {
            MockPlatform::unpark(poller);
        }
    }
}

impl fmt::Debug for PolledPlatform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolledPlatform")
            .field("tick", &self.tick)
            .finish_non_exhaustive()
    }
}

/// A thread that polls a scheduler whenever that is asked for or due, until this is dropped.
///
/// A task's panic fails the run, as it would stop the firmware.
#[must_use = "dropping it stops the polling"]
pub struct Poller {
    platform: &'static PolledPlatform,
    thread: Option<MockThread<()>>,
}

impl Poller {
    /// Starts polling `scheduler`.
    ///
    /// # Panics
    ///
    /// If the caller is not a thread of the platform's run. A second poller for one scheduler fails the run.
    #[track_caller]
    pub fn spawn<const CAPACITY: usize, const CLOSURE_BYTES: usize, const TIMERS: usize>(
        scheduler: &'static Scheduler<PolledPlatform, CAPACITY, CLOSURE_BYTES, TIMERS>,
    ) -> Self {
        let platform = scheduler.platform();
        let thread = platform.mock.spawn_thread(move || {
            let (me, mut due) = (platform.mock.current(), None);
            let is_first = platform.poller.set(me.clone()).is_ok();
            assert!(is_first, "the scheduler has had a poller already");
            while !platform.poller_is_dropped.load(SeqCst) {
                let timeout = due.map(|due| platform.time_until(due));
                if platform.wants_poll.swap(false, SeqCst) || timeout == Some(Duration::ZERO) {
                    due = scheduler.poll_once();
                } else if !platform.poller_is_dropped.load(SeqCst) {
                    platform.mock.park(&me, timeout);
                }
            }
        });
        let thread = Some(thread);
        Self { platform, thread }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.platform.poller_is_dropped.store(true, SeqCst);
        polled::Platform::request_poll(self.platform);
        if let Some(thread) = self.thread.take_if(|_| !std::thread::panicking()) {
            thread.join();
        }
    }
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}
