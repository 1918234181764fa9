//! How one thread's forks find workers: when to send for one, how long it looks, and who waits for whom.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::kept::{Kept, Lineage};
use super::stack::{Left, Loan, Session, Sighting, Stack, Thief};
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

/// A fork that is gone sooner is not worth moving to another core.
const RIPENING: Duration = Duration::from_micros(2);
/// After this many looks in vain, thieves sleep between looks.
const PATIENCE: u32 = if cfg!(loom) { 2 } else { 16 };
const FIRST_NAP: Duration = Duration::from_micros(50);
const NAP_DOUBLINGS: u32 = 4;

local! {
    static KEPT: Kept<Board> = Kept::new();
}

/// Whether an owner that waits may run its borrowers' forks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Task,
    Outsider,
}

struct Board {
    stack: Stack<Borrower>,
    pool: Weak<Scheduler>,
    thread: Thread,
    /// Where its steal requests wait.
    queue: Mutex<(Option<Weak<Node>>, Priority)>,
    /// Looks in vain, since the last theft or the last quiet spell.
    misses: AtomicU32,
    /// The joiner that waits for the work that this board's owner has borrowed.
    watcher: Mutex<Weak<Board>>,
    news: AtomicU8,
}

/// What a waiting owner is told: that a borrower has forked, or has finished.
const FORKED: u8 = 1;
const RETURNED: u8 = 2;

/// Where the forks of borrowed work hang.
#[derive(Clone)]
struct Borrower {
    board: Arc<Board>,
    session: Session,
}

impl PartialEq for Borrower {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.board, &other.board)
    }
}

impl Board {
    /// Calls `run` on this board's thread, with its forks here.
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
            watcher.tell(FORKED);
        }
        if self.stack.attend() {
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
            // The group has gone, and its forks before it. A later look finds the board idle.
            return self.nap(&pool);
        }
        let board = Arc::clone(self);
        let request = move || {
            context::with(|context| {
                if let Some(pool) = context.local.map(|it| &it.pool)
                    && board.help(pool, Thief::Guest) == Help::NotYet
                {
                    board.nap(pool);
                }
            });
        };
        pool.queue_begun(
            group.flatten().as_ref(),
            priority,
            Job::Inline(Inline::new(request)),
        );
    }

    fn nap(self: &Arc<Self>, pool: &Arc<Scheduler>) {
        let until = pool.now() + self.nap_length();
        if pool
            .timer()
            .alarms
            .set(until, Waker::from(Arc::clone(self)))
            .is_some()
        {
            pool.expect_wakeup(until);
        }
    }

    fn nap_length(&self) -> Duration {
        let naps = self.misses.load(Relaxed).saturating_sub(PATIENCE);
        FIRST_NAP * (1 << naps.min(NAP_DOUBLINGS))
    }

    fn miss(&self) {
        let misses = self.misses.load(Relaxed).min(PATIENCE + NAP_DOUBLINGS);
        self.misses.store(misses + 1, Relaxed);
    }

    /// Runs one piece of this board's work on the calling thread, if there is one worth taking.
    fn help(self: &Arc<Self>, pool: &Arc<Scheduler>, thief: Thief) -> Help {
        let (group, priority) = self
            .queue
            .with(|(group, priority)| (group.as_ref().and_then(Weak::upgrade), *priority));
        let own = check_out(pool, group.as_ref(), priority);
        let borrower = Borrower {
            board: Arc::clone(&own),
            session: own.stack.session(),
        };
        let loan = match self.search(pool, thief, &borrower) {
            Sighting::Work(loan) => loan,
            Sighting::Stirring => return Help::NotYet,
            Sighting::Idle => return Help::NotNeeded,
        };
        let mut left = Left::Nothing;
        loan.inherit(&mut || {
            context::with(|context| {
                let origin = context.frame.expect("it has just been entered").origin;
                own.own(origin, Role::Task, || left = loan.run());
            });
        });
        own.stack.end_session();
        if loan.give_back(left) {
            self.tell(RETURNED);
        }
        Help::Given
    }

    fn search(
        self: &Arc<Self>,
        pool: &Scheduler,
        thief: Thief,
        borrower: &Borrower,
    ) -> Sighting<Loan<'_, Borrower>> {
        let mut has_paused = false;
        loop {
            let is_patient = self.misses.load(Relaxed) < PATIENCE;
            // To give up after so short a pause would have the owner send for a guest again and again.
            let may_go_on = is_patient || !has_paused;
            match self.stack.probe(thief, borrower, may_go_on) {
                Sighting::Work((loan, needs_guest)) => {
                    self.misses.store(0, Relaxed);
                    if needs_guest {
                        self.request_steal();
                    }
                    return Sighting::Work(loan);
                }
                Sighting::Stirring if may_go_on => {
                    self.miss();
                    pool.os().pause(RIPENING);
                    has_paused = true;
                }
                Sighting::Stirring => return Sighting::Stirring,
                Sighting::Idle => {
                    if !is_patient {
                        self.misses.store(0, Relaxed);
                    }
                    return Sighting::Idle;
                }
            }
        }
    }

    /// Runs one of the borrower's own forks, or else parks until there may be news of it.
    fn wait_for(
        self: &Arc<Self>,
        origin: Origin<'_>,
        Borrower { board, session }: &Borrower,
        role: Role,
    ) {
        let (pool, mut until) = (origin.pool, Instant::NEVER);
        if role == Role::Task {
            yield_point();
            board.watcher.replace(Arc::downgrade(self));
            match board.help(pool, Thief::Joiner(*session)) {
                Help::Given => return,
                Help::NotYet => until = pool.now() + board.nap_length(),
                Help::NotNeeded => {}
            }
        }
        let news = || self.news.load(Relaxed);
        if news() == 0 && !pool.os().linger(&mut || news() != 0) {
            // Once another thread has its permit, the borrower's forks are left to the steal requests.
            let park = |has_permit: bool, has_mail: &dyn Fn() -> bool| {
                let may_help = || has_permit || pool.has_free_permit() || origin.node().is_capped();
                let mut has_napped = false;
                while news() & RETURNED == 0
                    && !((has_napped || news() != 0) && may_help())
                    && !has_mail()
                {
                    let until = if has_napped { Instant::NEVER } else { until };
                    has_napped |= !self.thread.park_until(until);
                }
            };
            inbox::listening(|has_mail| {
                pool.keeping_number(|keeps| pool.stand_aside(None, || park(keeps, has_mail)));
            });
        }
        self.news.swap(0, Acquire);
    }

    fn tell(&self, news: u8) {
        self.news.fetch_or(news, Release);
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

/// The end of a guest's nap.
impl Wake for Board {
    fn wake(self: Arc<Self>) {
        match self.stack.glance() {
            Sighting::Work(()) => self.request_steal(),
            Sighting::Stirring => {
                self.miss();
                self.pool.upgrade().iter().for_each(|pool| self.nap(pool));
            }
            Sighting::Idle => self.misses.store(0, Relaxed),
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

/// A board for the calling thread, which is kept for next time when this is dropped.
struct CheckedOut(Option<(Lineage, Arc<Board>)>);

fn check_out(pool: &Arc<Scheduler>, group: Option<&Arc<Node>>, priority: Priority) -> CheckedOut {
    let lineage = Lineage {
        pool: pool.id,
        group: group.map_or(0, |it| it.serial),
        priority,
    };
    let kept = KEPT.try_with(|kept| kept.take(lineage)).ok().flatten();
    let is_set = kept.as_ref().is_some_and(|it| it.0 == lineage);
    let board = kept.map(|it| it.1).unwrap_or_else(|| {
        Arc::new(Board {
            stack: Stack::new(),
            pool: Arc::downgrade(pool),
            thread: pool.current_thread(),
            queue: Mutex::default(),
            misses: AtomicU32::new(0),
            watcher: Mutex::default(),
            news: AtomicU8::new(0),
        })
    });
    if !is_set {
        board.queue.replace((group.map(Arc::downgrade), priority));
    }
    CheckedOut(Some((lineage, board)))
}

impl Deref for CheckedOut {
    type Target = Arc<Board>;

    fn deref(&self) -> &Arc<Board> {
        &self.0.as_ref().expect("it is taken only by `drop`").1
    }
}

impl Drop for CheckedOut {
    fn drop(&mut self) {
        let _oldest = KEPT.try_with(|kept| kept.put(self.0.take()?));
    }
}
