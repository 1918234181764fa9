//! One thread's forks on a pool: when to queue a steal request, how long a thief keeps trying, and
//! how the owner waits for a stolen fork.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::cache::{Cache, Key};
use super::stack::{Epoch, Left, Loan, Probe, Stack, Thief};
use crate::contain::contain_panic;
use crate::group::Node;
use crate::observe::Span;
use crate::platform::Thread;
use crate::scheduler::context::{self, Origin};
use crate::scheduler::{Scheduler, inbox, yield_point};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU32};
use crate::sync::{Mutex, local};
use crate::task::{Inline, Job};
use crate::{Instant, Priority};

/// A fork that its owner takes back sooner than this is not worth moving to another core.
const MIN_STEAL_AGE: Duration = Duration::from_micros(2);
/// After this many failed probes, thieves stop spinning and back off on a timer.
const SPIN_LIMIT: u32 = if cfg!(loom) { 2 } else { 16 };
const FIRST_BACKOFF: Duration = Duration::from_micros(50);
const BACKOFF_DOUBLINGS: u32 = 4;

local! {
    static CACHE: Cache<Deque> = Cache::new();
}

/// Who owns the forks. While it waits for a thief, only a `Task` may run that thief's own forks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Task,
    External,
}

struct Deque {
    stack: Stack<Borrower>,
    pool: Weak<Scheduler>,
    thread: Thread,
    /// Where its steal requests wait.
    queue: Mutex<(Option<Weak<Node>>, Priority)>,
    /// Failed probes since the last steal, or since a backoff found the deque idle.
    misses: AtomicU32,
    /// The thread that waits for the fork which this deque's owner has stolen.
    watcher: Mutex<Weak<Deque>>,
    events: AtomicU8,
}

/// The bits of `events`, which wake a waiting owner: its thief has forked, or has finished.
const FORKED: u8 = 1;
const RETURNED: u8 = 2;

/// A thief that is running a stolen fork, identified by the deque that its own forks go to.
#[derive(Clone)]
struct Borrower {
    deque: Arc<Deque>,
    epoch: Epoch,
}

impl PartialEq for Borrower {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.deque, &other.deque)
    }
}

impl Deque {
    /// Calls `run` on this deque's thread. Forks made inside it go to this deque.
    fn own(self: &Arc<Self>, origin: Origin<'_>, role: Role, run: impl FnOnce()) {
        let span = Span::may_exist().then(Span::current).flatten();
        let inherit = |run: &mut dyn FnMut()| {
            context::enter(origin, false, |_| {
                // A subscriber that panics on the way in must not cost the work its run.
                let mut entered = None;
                contain_panic(|| entered = span.clone().map(Span::enter));
                run();
                contain_panic(|| _ = entered.take());
            });
        };
        let wait_for = |borrower| self.wait_for(origin, &borrower, role);
        self.stack
            .own(&|| self.announce(), &wait_for, &inherit, run);
    }

    fn announce(self: &Arc<Self>) {
        if let Some(watcher) = self.watcher.replace(Weak::new()).upgrade() {
            watcher.notify(FORKED);
        }
        if self.stack.mark_requested() {
            self.request_steal();
        }
    }

    fn request_steal(self: &Arc<Self>) {
        let Some(pool) = self.pool.upgrade() else {
            return;
        };
        let (group, priority) = self
            .queue
            .with(|(group, priority)| (group.as_ref().map(Weak::upgrade), *priority));
        if let Some(None) = group {
            // The group was dropped, so its forks are over. The timer will find the deque idle.
            return self.back_off(&pool);
        }
        let deque = Arc::clone(self);
        let request = move || {
            context::with(|context| {
                if let Some(pool) = context.local.map(|it| &it.pool)
                    && deque.help(pool, Thief::Request) == Help::NotYet
                {
                    deque.back_off(pool);
                }
            });
        };
        pool.queue_begun(
            group.flatten().as_ref(),
            priority,
            Job::Inline(Inline::new(request)),
        );
    }

    /// Sets a timer that looks at this deque again, so that no worker is held meanwhile.
    fn back_off(self: &Arc<Self>, pool: &Arc<Scheduler>) {
        let until = pool.now() + self.backoff();
        if pool
            .timer()
            .alarms
            .set(until, Waker::from(Arc::clone(self)))
            .is_some()
        {
            pool.expect_wakeup(until);
        }
    }

    fn backoff(&self) -> Duration {
        let doublings = self.misses.load(Relaxed).saturating_sub(SPIN_LIMIT);
        FIRST_BACKOFF * (1 << doublings.min(BACKOFF_DOUBLINGS))
    }

    fn miss(&self) {
        let misses = self
            .misses
            .load(Relaxed)
            .min(SPIN_LIMIT + BACKOFF_DOUBLINGS);
        self.misses.store(misses + 1, Relaxed);
    }

    /// Runs one piece of this deque's work on the calling thread, if there is one worth taking.
    fn help(self: &Arc<Self>, pool: &Arc<Scheduler>, thief: Thief) -> Help {
        let (group, priority) = self
            .queue
            .with(|(group, priority)| (group.as_ref().and_then(Weak::upgrade), *priority));
        let own = check_out(pool, group.as_ref(), priority);
        let borrower = Borrower {
            deque: Arc::clone(&own),
            epoch: own.stack.epoch(),
        };
        let loan = match self.search(pool, thief, &borrower) {
            Probe::Work(loan) => loan,
            Probe::Retry => return Help::NotYet,
            Probe::Idle => return Help::NotNeeded,
        };
        let mut left = Left::Nothing;
        loan.inherit(&mut || {
            context::with(|context| {
                let origin = context.frame.expect("it has just been entered").origin;
                own.own(origin, Role::Task, || left = loan.run());
            });
        });
        own.stack.end_epoch();
        if loan.give_back(left) {
            self.notify(RETURNED);
        }
        Help::Given
    }

    fn search(
        self: &Arc<Self>,
        pool: &Scheduler,
        thief: Thief,
        borrower: &Borrower,
    ) -> Probe<Loan<'_, Borrower>> {
        let mut has_paused = false;
        loop {
            let may_spin = self.misses.load(Relaxed) < SPIN_LIMIT;
            // Once it has stopped spinning, a thief may not mark the deque unwatched after just one
            // short pause. The owner's next fork would queue a new steal request, again and again.
            let may_go_on = may_spin || !has_paused;
            match self.stack.probe(thief, borrower, may_go_on) {
                Probe::Work((loan, needs_request)) => {
                    self.misses.store(0, Relaxed);
                    if needs_request {
                        self.request_steal();
                    }
                    return Probe::Work(loan);
                }
                Probe::Retry if may_go_on => {
                    self.miss();
                    pool.os().pause(MIN_STEAL_AGE);
                    has_paused = true;
                }
                Probe::Retry => return Probe::Retry,
                Probe::Idle => {
                    if !may_spin {
                        self.misses.store(0, Relaxed);
                    }
                    return Probe::Idle;
                }
            }
        }
    }

    /// Runs one of the borrower's own forks, or else parks until the borrower forks or finishes.
    fn wait_for(
        self: &Arc<Self>,
        origin: Origin<'_>,
        Borrower { deque, epoch }: &Borrower,
        role: Role,
    ) {
        let (pool, mut until) = (origin.pool, Instant::NEVER);
        if role == Role::Task {
            yield_point();
            deque.watcher.replace(Arc::downgrade(self));
            match deque.help(pool, Thief::Joiner(*epoch)) {
                Help::Given => return,
                Help::NotYet => until = pool.now() + deque.backoff(),
                Help::NotNeeded => {}
            }
        }
        let events = || self.events.load(Relaxed);
        if events() == 0 && !pool.os().linger(&mut || events() != 0) {
            // Once this thread has handed on its permit, it leaves the borrower's forks to steal
            // requests.
            let park = |has_permit: bool, has_message: &dyn Fn() -> bool| {
                let may_help = || has_permit || pool.has_free_permit() || origin.node().is_capped();
                let mut has_timed_out = false;
                while events() & RETURNED == 0
                    && !((has_timed_out || events() != 0) && may_help())
                    && !has_message()
                {
                    let until = if has_timed_out { Instant::NEVER } else { until };
                    has_timed_out |= !self.thread.park_until(until);
                }
            };
            // The borrower may be waiting for a turn that it has lent, and that this task has taken back.
            inbox::listening(|has_message| {
                pool.keeping_number(|keeps| {
                    pool.without_permit(origin.group, || park(keeps, has_message))
                });
            });
        }
        self.events.swap(0, Acquire);
    }

    fn notify(&self, events: u8) {
        self.events.fetch_or(events, Release);
        self.thread.unpark();
    }
}

#[derive(PartialEq, Eq)]
enum Help {
    Given,
    /// Forks come and go too quickly.
    NotYet,
    NotNeeded,
}

/// Called by the timer when a backoff ends.
impl Wake for Deque {
    fn wake(self: Arc<Self>) {
        match self.stack.peek() {
            Probe::Work(()) => self.request_steal(),
            Probe::Retry => {
                self.miss();
                self.pool
                    .upgrade()
                    .iter()
                    .for_each(|pool| self.back_off(pool));
            }
            Probe::Idle => self.misses.store(0, Relaxed),
        }
    }
}

/// Calls `run`, in which work can be offered to the pool of `origin`.
pub(crate) fn forking(origin: Origin<'_>, role: Role, run: &mut dyn FnMut()) {
    check_out(
        origin.pool,
        origin.group,
        origin.priority.unwrap_or(origin.rank),
    )
    .own(origin, role, run);
}

/// A deque for the calling thread, which returns to the cache when this is dropped.
struct CheckedOut(Option<(Key, Arc<Deque>)>);

fn check_out(pool: &Arc<Scheduler>, group: Option<&Arc<Node>>, priority: Priority) -> CheckedOut {
    let key = Key {
        pool: pool.id,
        group: group.map_or(0, |it| it.serial),
        priority,
    };
    let cached = CACHE.try_with(|cache| cache.take(key)).ok().flatten();
    let is_set = cached.as_ref().is_some_and(|it| it.0 == key);
    let deque = cached.map(|it| it.1).unwrap_or_else(|| {
        Arc::new(Deque {
            stack: Stack::new(),
            pool: Arc::downgrade(pool),
            thread: pool.current_thread(),
            queue: Mutex::default(),
            misses: AtomicU32::new(0),
            watcher: Mutex::default(),
            events: AtomicU8::new(0),
        })
    });
    if !is_set {
        deque.queue.replace((group.map(Arc::downgrade), priority));
    }
    CheckedOut(Some((key, deque)))
}

impl Deref for CheckedOut {
    type Target = Arc<Deque>;

    fn deref(&self) -> &Arc<Deque> {
        &self.0.as_ref().expect("it is taken only by `drop`").1
    }
}

impl Drop for CheckedOut {
    fn drop(&mut self) {
        let _oldest = CACHE.try_with(|cache| cache.put(self.0.take()?));
    }
}
