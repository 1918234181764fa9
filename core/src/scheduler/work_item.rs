//! Work that is declared once, and run again and again.

use core::fmt;
use core::time::Duration;

use super::Scheduler;
use super::engine::{Driver, Item, Schedule, StaticScheduler};
use super::storage::{Fields, Node, NodeOwner};
use crate::sync::{OnceRef, WaitList, const_fn};
use crate::time::Nanos;
use crate::{Instant, Platform, Priority, TimerErrorKind, WouldDeadlock};

/// A function that a scheduler runs on request: at once, after a delay, or periodically.
///
/// It lives in a `static`, and brings its own slot, so a request never fails for room. It waits for one
/// run at a time, so requests merge, and its runs never overlap. Once it is due, it takes its turn among
/// the queued tasks by priority and then by arrival.
///
/// `S` is a [`Scheduler`] or a [`polled::Scheduler`](crate::polled::Scheduler). An interrupt handler
/// may call every method that does not wait, if the platform's lock masks interrupts.
///
/// ```
/// use core::time::Duration;
///
/// use millpond_core::{Config, Priority, WorkItem, polled};
/// # use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
/// # static NANOS: AtomicU64 = AtomicU64::new(0);
/// # struct Board;
/// # impl polled::Platform for Board {
/// #     type Lock = millpond_core::SpinLock;
/// #     fn now(&self) -> millpond_core::Instant { millpond_core::Instant::from_nanos(NANOS.load(SeqCst)) }
/// #     fn request_poll(&self) {}
/// # }
///
/// type Pool = polled::Scheduler<Board, 16>;
/// static POOL: Pool = Pool::new(Board, Config::new());
/// static DEBOUNCE: WorkItem<Pool> = WorkItem::new(&POOL, Priority::Normal, read_button);
///
/// fn read_button() {}
///
/// POOL.start().unwrap();
/// // In the button's interrupt handler. It runs once, 20 ms after the last edge.
/// for _edge in 0..3 {
///     DEBOUNCE.reschedule(Duration::from_millis(20)).unwrap();
/// }
/// # NANOS.store(20_000_000, SeqCst);
/// POOL.poll();
/// assert_eq!(POOL.metrics().completed, 1);
/// ```
#[expect(private_bounds, reason = "it is either scheduler, and nothing else")]
#[doc(alias = "k_work", alias = "debounce")]
pub struct WorkItem<S: StaticScheduler> {
    node: Node,
    scheduler: &'static S,
    priority: Priority,
    run: fn(),
    waiters: WaitList<<S::Driver as Driver>::Platform>,
    /// Set by the first to wait, so that firmware which never does links no way to wake them.
    wake: OnceRef<fn(&Self)>,
}

#[expect(private_bounds, reason = "it is either scheduler, and nothing else")]
impl<S: StaticScheduler> WorkItem<S> {
    const_fn! {
        /// An idle item, whose runs call `run` on `scheduler`, at `priority`.
        #[allow(unsafe_code)]
        pub fn new(scheduler: &'static S, priority: Priority, run: fn()) -> Self {
            Self {
                // SAFETY: the field is private, and is given only to `scheduler`, which never changes.
                node: unsafe { Node::new() },
                scheduler,
                priority,
                run,
                waiters: WaitList::new(),
                wake: OnceRef::new(),
            }
        }
    }

    /// Queues it now, and returns true, unless it is queued already.
    ///
    /// If it is running, it runs once more afterwards, so no event is lost. A run that was scheduled
    /// for later is brought forward. A periodic item keeps its rhythm.
    ///
    /// # Errors
    ///
    /// If the scheduler has not been started, or has been stopped.
    pub fn submit(&'static self) -> Result<bool, TimerErrorKind> {
        self.scheduler.engine().submit_item(&self.item())
    }

    /// Has it run after `delay`, and returns true, unless it already waits for a run.
    ///
    /// So a burst of calls gives one run, `delay` after the first.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit).
    #[inline]
    pub fn schedule(&'static self, delay: Duration) -> Result<bool, TimerErrorKind> {
        self.arm(Nanos::new(delay), Schedule::UnlessWaiting)
    }

    /// Has it run once after `delay`, in place of any run that has not started.
    ///
    /// So a burst of calls gives one run, `delay` after the last: a debounce, or a watchdog.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit).
    #[inline]
    pub fn reschedule(&'static self, delay: Duration) -> Result<(), TimerErrorKind> {
        self.arm(Nanos::new(delay), Schedule::Once).map(drop)
    }

    /// Has it run every `period`, starting one period from now, in place of any run that has not
    /// started. The rate is fixed, and periods that are [missed](Self::missed_periods) are skipped.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit), and if `period` is zero.
    #[inline]
    pub fn schedule_every(&'static self, period: Duration) -> Result<(), TimerErrorKind> {
        if period.is_zero() {
            return Err(TimerErrorKind::ZeroPeriod);
        }
        self.arm(Nanos::new(period), Schedule::Every(Nanos::new(period)))
            .map(drop)
    }

    /// Keeps it from starting again until it is next asked to, and returns whether it would have.
    ///
    /// It does not wait for a run in progress. [`finished`](Self::finished) does.
    pub fn cancel(&self) -> bool {
        let was_waiting = self.scheduler.engine().cancel_item(&self.node);
        self.wake_waiters();
        was_waiting
    }

    /// Whether it is neither scheduled, queued nor running.
    pub fn is_idle(&self) -> bool {
        self.read(is_idle)
    }

    /// How many periods have had no run of their own, because an earlier run had yet to end.
    pub fn missed_periods(&self) -> u32 {
        self.read(|fields| fields.missed_periods.get())
    }

    /// Completes once the run that it waits for at this call has ended or been cancelled, and so has any
    /// that is in progress. For a periodic item that is one run.
    pub fn finished(&self) -> impl Future<Output = ()> + Send {
        self.waiters.until(self.watch())
    }

    fn item(&'static self) -> Item {
        Item {
            node: &self.node,
            owner: self,
            priority: self.priority,
        }
    }

    #[inline(always)]
    fn arm(&'static self, delay: Nanos, how: Schedule) -> Result<bool, TimerErrorKind> {
        self.arm_for(self.scheduler.engine().after(delay), how)
    }

    /// Apart from `arm`, so that only the arithmetic on the delay is inlined into each caller.
    fn arm_for(&'static self, due: Instant, how: Schedule) -> Result<bool, TimerErrorKind> {
        (self.scheduler.engine()).schedule_item(&self.item(), due, how)
    }

    fn read<R>(&self, read: impl FnOnce(&Fields) -> R) -> R {
        self.scheduler.engine().read_item(&self.node, read)
    }

    /// A test of whether the runs that have been asked for so far are over.
    fn watch(&self) -> impl Fn() -> bool + Send + Sync {
        let wake: &'static fn(&Self) = &((|item: &Self| {
            let engine = item.scheduler.engine();
            item.waiters.wake_all(&|waker| engine.wake_task(waker));
        }) as _);
        self.wake.set(wake);
        let (ended, owed) = self.read(|fields| {
            let owed = u32::from(fields.is_running.get()) + u32::from(fields.is_waiting());
            (fields.runs.get(), owed)
        });
        move || self.read(|fields| is_idle(fields) || fields.runs.get().wrapping_sub(ended) >= owed)
    }
}

fn is_idle(fields: &Fields) -> bool {
    !fields.is_running.get() && !fields.is_waiting()
}

impl<P: Platform, const W: usize, const C: usize, const B: usize, const T: usize>
    WorkItem<Scheduler<P, W, C, B, T>>
{
    /// Blocks until [`finished`](Self::finished) would complete.
    ///
    /// # Errors
    ///
    /// If called by one of the scheduler's workers, which might be the one that has to run it.
    pub fn wait(&self) -> Result<(), WouldDeadlock> {
        if self.scheduler.current_worker().is_some() {
            return Err(WouldDeadlock);
        }
        (self.waiters).wait_until(self.scheduler.platform(), Instant::NEVER, self.watch());
        Ok(())
    }
}

impl<S: StaticScheduler> NodeOwner for WorkItem<S> {
    fn run(&self, node: &'static Node, worker: usize) {
        self.scheduler.engine().run_item(node, worker, self.run);
        self.wake_waiters();
    }

    fn wake_waiters(&self) {
        if let Some(wake) = self.wake.get() {
            wake(self);
        }
    }
}

impl<S: StaticScheduler> fmt::Debug for WorkItem<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkItem")
            .field("priority", &self.priority)
            .field("is_idle", &self.is_idle())
            .finish_non_exhaustive()
    }
}
