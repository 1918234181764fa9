//! One thread's forks on a pool: when to queue a steal request, how long a thief keeps trying, and
//! how the owner waits for a stolen fork.

use std::cell::RefCell;
use std::ptr;
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use super::stack::{Epoch, Hooks, Left, Loan, Probe, Stack, Thief};
use crate::contain::contain_panic;
use crate::group::Node;
use crate::observe::Span;
use crate::platform::Thread;
use crate::scheduler::context::{self, Origin};
use crate::scheduler::inbox::{self, Takes};
use crate::scheduler::{Scheduler, yield_point};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU32};
use crate::sync::{Mutex, local};
use crate::task::{Inline, Job};
use crate::{Instant, Priority};

/// A fork that its owner takes back sooner than this is not worth moving to another core.
const MIN_STEAL_AGE: Duration = Duration::from_micros(1);
/// After this many failed probes, thieves stop spinning and back off on a timer.
const SPIN_LIMIT: u32 = 16;
const FIRST_BACKOFF: Duration = Duration::from_micros(50);
const BACKOFF_DOUBLINGS: u32 = 4;

/// A joiner that helps needs one deque for each level of nesting.
const MOST_UNUSED: usize = 32;

local! {
    /// This thread's unused deques, the latest last, so that a task's first fork seldom allocates.
    static UNUSED: RefCell<Vec<Arc<Deque>>> = RefCell::new(Vec::new());
}

/// Who owns the forks. While it waits for a thief, only a `Task` may run that thief's own forks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Task,
    External,
}

pub(super) struct Deque {
    stack: Stack<Borrower>,
    thread: Thread,
    /// These three name the queue that its steal requests wait in.
    pool: Weak<Scheduler>,
    group: Option<Weak<Node>>,
    priority: Priority,
    /// Failed probes since the last steal, or since a backoff found the deque idle.
    misses: AtomicU32,
    /// The deque of the thread that waits for the fork which this deque's owner has stolen.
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

/// Why a thief has nothing to run.
#[derive(PartialEq, Eq)]
enum Miss {
    /// Forks come and go too quickly.
    TooQuick,
    /// The next fork will be announced.
    Idle,
}

/// Calls `run`, in which work can be offered to the pool of `origin`.
pub(crate) fn forking(origin: Origin<'_>, role: Role, run: &mut dyn FnMut()) {
    let priority = origin.priority.unwrap_or(origin.rank);
    Deque::with(origin.pool, origin.group, priority, |deque| {
        deque.own(origin, role, run);
    });
}

/// Calls `run` as a part of the task that `origin` and `span` are taken from.
pub(crate) fn as_part_of(origin: Origin<'_>, span: Option<&Span>, run: impl FnOnce()) {
    context::enter(origin, false, |_| {
        // A subscriber that panics on the way in must not cost the work its run.
        let mut entered = None;
        contain_panic(|| entered = span.cloned().map(Span::enter));
        run();
        contain_panic(|| _ = entered.take());
    });
}

impl Deque {
    /// Lends `run` a deque of the calling thread's, whose steal requests go to the queue named.
    fn with<R>(
        pool: &Arc<Scheduler>,
        group: Option<&Arc<Node>>,
        priority: Priority,
        run: impl FnOnce(&Arc<Self>) -> R,
    ) -> R {
        let suits = |deque: &Arc<Self>| {
            ptr::eq(deque.pool.as_ptr(), Arc::as_ptr(pool))
                && deque.group.as_ref().map(Weak::as_ptr) == group.map(Arc::as_ptr)
                && deque.priority == priority
        };
        let unused = UNUSED.try_with(|unused| {
            let mut unused = unused.borrow_mut();
            let index = unused.iter().rposition(suits)?;
            Some(unused.remove(index))
        });
        let deque = (unused.ok().flatten()).unwrap_or_else(|| Self::new(pool, group, priority));
        let result = run(&deque);
        let _oldest = UNUSED.try_with(|unused| {
            let mut unused = unused.borrow_mut();
            unused.push(deque);
            (unused.len() > MOST_UNUSED).then(|| unused.remove(0))
        });
        result
    }

    fn new(pool: &Arc<Scheduler>, group: Option<&Arc<Node>>, priority: Priority) -> Arc<Self> {
        Arc::new(Self {
            stack: Stack::new(),
            thread: pool.current_thread(),
            pool: Arc::downgrade(pool),
            group: group.map(Arc::downgrade),
            priority,
            misses: AtomicU32::new(0),
            watcher: Mutex::default(),
            events: AtomicU8::new(0),
        })
    }

    /// Calls `run` on this deque's thread. Forks made inside it go to this deque.
    fn own(self: &Arc<Self>, origin: Origin<'_>, role: Role, run: impl FnOnce()) {
        let span = Span::current();
        let hooks = Hooks {
            announce: &|| self.announce(),
            inherit: &|run| as_part_of(origin, span.as_ref(), run),
        };
        let wait_for = |borrower| self.wait_for(origin, &borrower, role);
        self.stack.own(hooks, &wait_for, run);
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
        let group = match self.group.as_ref().map(Weak::upgrade) {
            // The group was dropped, so its forks are over.
            Some(None) => return,
            group => group.flatten(),
        };
        let deque = Arc::clone(self);
        let request = move || {
            context::with(|cx| {
                if let Some(me) = cx.local
                    && deque.help(&me.pool, Thief::Request) == Err(Miss::TooQuick)
                {
                    deque.back_off();
                }
            });
        };
        let request = Job::Inline(Inline::new(request));
        pool.queue_begun(group.as_ref(), self.priority, request);
    }

    /// Has the timer look at this deque again, so that no worker is held meanwhile.
    fn back_off(self: &Arc<Self>) {
        if let Some(pool) = self.pool.upgrade() {
            pool.wake_at(pool.now() + self.backoff(), Arc::clone(self).into());
        }
    }

    fn backoff(&self) -> Duration {
        let doublings = self.misses.load(Relaxed).saturating_sub(SPIN_LIMIT);
        FIRST_BACKOFF * (1 << doublings.min(BACKOFF_DOUBLINGS))
    }

    fn note_miss(&self) {
        let misses = self.misses.load(Relaxed) + 1;
        let most = SPIN_LIMIT + BACKOFF_DOUBLINGS;
        self.misses.store(misses.min(most), Relaxed);
    }

    /// Runs one piece of this deque's work on the calling thread, if there is one worth taking.
    fn help(self: &Arc<Self>, pool: &Arc<Scheduler>, thief: Thief) -> Result<(), Miss> {
        let group = self.group.as_ref().and_then(Weak::upgrade);
        Self::with(pool, group.as_ref(), self.priority, |own| {
            let borrower = Borrower {
                deque: Arc::clone(own),
                epoch: own.stack.epoch(),
            };
            let loan = self.search(pool, thief, &borrower)?;
            self.misses.store(0, Relaxed);
            if loan.needs_request {
                self.request_steal();
            }
            let mut left = Left::Nothing;
            loan.inherit(&mut || {
                context::with(|cx| {
                    let origin = cx.frame.expect("it has just been entered").origin;
                    own.own(origin, Role::Task, || left = loan.run());
                });
            });
            own.stack.end_epoch();
            if loan.give_back(left) {
                self.notify(RETURNED);
            }
            Ok(())
        })
    }

    fn search(
        &self,
        pool: &Scheduler,
        thief: Thief,
        borrower: &Borrower,
    ) -> Result<Loan<'_, Borrower>, Miss> {
        let mut has_paused = false;
        loop {
            let has_backed_off = self.misses.load(Relaxed) >= SPIN_LIMIT;
            match self.stack.probe(thief, borrower) {
                Probe::Work(loan) => return Ok(loan),
                Probe::Over => return Err(Miss::Idle),
                // Here one quiet pause is too little to stop watching on. The owner's next fork would
                // queue a new steal request, again and again.
                _ if has_backed_off && has_paused => return Err(Miss::TooQuick),
                Probe::Quiet if self.stack.unwatch(thief) => {
                    if has_backed_off {
                        self.misses.store(0, Relaxed);
                    }
                    return Err(Miss::Idle);
                }
                Probe::Quiet | Probe::Busy => self.note_miss(),
            }
            pool.os().pause(MIN_STEAL_AGE);
            has_paused = true;
        }
    }

    /// Runs one of the borrower's own forks, or else waits until the borrower forks or finishes.
    fn wait_for(self: &Arc<Self>, origin: Origin<'_>, borrower: &Borrower, role: Role) {
        let (pool, mut retry_at) = (origin.pool, Instant::NEVER);
        if role == Role::Task {
            yield_point();
            let Borrower { deque, epoch } = borrower;
            deque.watcher.replace(Arc::downgrade(self));
            match deque.help(pool, Thief::Joiner(*epoch)) {
                Ok(()) => return,
                Err(Miss::TooQuick) => retry_at = pool.now() + deque.backoff(),
                Err(Miss::Idle) => {}
            }
        }
        let mut has_event = || self.events.load(Relaxed) != 0;
        if !has_event() && !pool.os().linger(&mut has_event) {
            self.park(origin, retry_at);
        }
        self.events.swap(0, Acquire);
    }

    fn park(&self, origin: Origin<'_>, mut retry_at: Instant) {
        let pool = origin.pool;
        let mut wait = |has_permit: bool, has_job: &dyn Fn() -> bool| {
            // Once this thread has handed on its permit, it leaves the borrower's forks to steal requests.
            let may_help = || has_permit || pool.has_free_permit() || origin.node().is_capped();
            // A stolen fork may join a task that needs a turn which this stack holds.
            let list = |task| pool.list_join(task, None, origin.group);
            let _listed = origin.task.map(list);
            let mut is_due = false;
            loop {
                let events = self.events.load(Relaxed);
                let may_have_forked = is_due || events & FORKED != 0;
                if events & RETURNED != 0 || (may_have_forked && may_help()) || has_job() {
                    return;
                }
                if !self.thread.park_until(retry_at) {
                    (is_due, retry_at) = (true, Instant::NEVER);
                }
            }
        };
        // The borrower may be waiting for a turn that it has lent, and that this task has taken back.
        inbox::listening(Takes::Inbox, |has_job| {
            pool.keeping_number(|keeps| pool.without_permit(origin.group, || wait(keeps, has_job)));
        });
    }

    fn notify(&self, events: u8) {
        self.events.fetch_or(events, Release);
        self.thread.unpark();
    }
}

/// Called by the timer when a backoff ends.
impl Wake for Deque {
    fn wake(self: Arc<Self>) {
        match self.stack.peek() {
            Probe::Quiet if self.stack.unwatch(Thief::Request) => self.misses.store(0, Relaxed),
            Probe::Busy => {
                self.note_miss();
                self.back_off();
            }
            _ => self.request_steal(),
        }
    }
}
