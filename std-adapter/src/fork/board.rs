//! How one thread's forks find workers: when to send for one, how long it looks, and who waits for whom.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::heritage::{Heritage, Lineage};
use super::kept::Kept;
use super::site::Site;
use super::stack::{Left, Loan, Session, Sighting, Stack, Thief};
use crate::contain::contain_panic;
use crate::job::Job;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU32};
use crate::sync::{Brief, local};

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
    site: Box<dyn Site>,
    heritage: Brief<Heritage>,
    /// Looks in vain, since the last theft or the last quiet spell.
    misses: AtomicU32,
    /// The joiner that waits for the work that this board's owner has borrowed.
    watcher: Brief<Weak<Board>>,
    is_roused: AtomicBool,
}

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
    fn new(site: Box<dyn Site>, lineage: Lineage) -> Self {
        Self {
            stack: Stack::new(),
            site,
            heritage: Brief::new(Heritage::bare(lineage)),
            misses: AtomicU32::new(0),
            watcher: Brief::new(Weak::new()),
            is_roused: AtomicBool::new(false),
        }
    }

    /// Calls `run` on this board's thread, with its forks here.
    fn own(self: &Arc<Self>, heritage: Heritage, role: Role, run: impl FnOnce()) {
        /// A token or a span must not outlive its task.
        struct Disinherit<'a>(&'a Board, Lineage);

        impl Drop for Disinherit<'_> {
            fn drop(&mut self) {
                drop(self.0.heritage.replace(Heritage::bare(self.1)));
            }
        }

        let _disinherit = (!heritage.is_bare()).then(|| Disinherit(self, heritage.lineage));
        drop(self.heritage.replace(heritage));
        let wait_for = |borrower| self.wait_for(&borrower, role);
        self.stack.own(&|| self.announce(), &wait_for, run);
    }

    fn announce(self: &Arc<Self>) {
        if let Some(watcher) = self.watcher.replace(Weak::new()).upgrade() {
            watcher.rouse();
        }
        if self.stack.attend() {
            self.send_for_guest();
        }
    }

    fn send_for_guest(self: &Arc<Self>) {
        let (board, footing) = (Arc::clone(self), self.lineage().footing());
        let visit = move || {
            if board.help(Thief::Guest) == Help::NotYet {
                board.nap();
            }
        };
        if !self.site.invite(footing, Job::begun(visit)) {
            // The group has gone, and its forks before it. A later look finds the board idle.
            self.nap();
        }
    }

    fn nap(self: &Arc<Self>) {
        (self.site).remind(self.nap_length(), Waker::from(Arc::clone(self)));
    }

    fn nap_length(&self) -> Duration {
        let naps = self.misses.load(Relaxed).saturating_sub(PATIENCE);
        FIRST_NAP * (1 << naps.min(NAP_DOUBLINGS))
    }

    fn miss(&self) {
        let misses = self.misses.load(Relaxed).min(PATIENCE + NAP_DOUBLINGS);
        self.misses.store(misses + 1, Relaxed);
    }

    fn lineage(&self) -> Lineage {
        self.heritage.with(|heritage| heritage.lineage)
    }

    /// Runs one piece of this board's work on the calling thread, if there is one worth taking.
    fn help(self: &Arc<Self>, thief: Thief) -> Help {
        let own = check_out(self.lineage(), || self.site.here());
        let borrower = Borrower {
            board: Arc::clone(&own),
            session: own.stack.session(),
        };
        let loan = match self.search(thief, &borrower) {
            Sighting::Work(loan) => loan,
            Sighting::Stirring => return Help::NotYet,
            Sighting::Idle => return Help::NotNeeded,
        };
        let mut left = None;
        let mut run = |heritage| own.own(heritage, Role::Task, || left = Some(loan.run()));
        // A subscriber that panics on the way in must not cost the work its run.
        contain_panic(|| self.heritage.with(|it| it.clone()).enter(&mut run));
        let left = left.unwrap_or_else(|| {
            let mut left = Left::Nothing;
            let heritage = Heritage::bare(self.lineage());
            contain_panic(|| own.own(heritage, Role::Task, || left = loan.run()));
            left
        });
        own.stack.end_session();
        if loan.give_back(left) {
            self.rouse();
        }
        Help::Given
    }

    fn search(self: &Arc<Self>, thief: Thief, borrower: &Borrower) -> Sighting<Loan<'_, Borrower>> {
        let mut has_paused = false;
        loop {
            let is_patient = self.misses.load(Relaxed) < PATIENCE;
            // To give up after so short a pause would have the owner send for a guest again and again.
            let may_go_on = is_patient || !has_paused;
            match self.stack.probe(thief, borrower, may_go_on) {
                Sighting::Work((loan, needs_guest)) => {
                    self.misses.store(0, Relaxed);
                    if needs_guest {
                        self.send_for_guest();
                    }
                    return Sighting::Work(loan);
                }
                Sighting::Stirring if may_go_on => {
                    self.miss();
                    self.site.pause(RIPENING);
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

    /// Runs one of the borrower's own forks, or else sleeps until there may be news of it.
    fn wait_for(self: &Arc<Self>, Borrower { board, session }: &Borrower, role: Role) {
        let mut timeout = None;
        if role == Role::Task {
            board.watcher.replace(Arc::downgrade(self));
            match board.help(Thief::Joiner(*session)) {
                Help::Given => return,
                Help::NotYet => timeout = Some(board.nap_length()),
                Help::NotNeeded => {}
            }
        }
        if !self.is_roused.swap(false, Acquire) {
            self.site.park(&|| self.is_roused.load(Relaxed), timeout);
            self.is_roused.swap(false, Acquire);
        }
    }

    fn rouse(&self) {
        self.is_roused.store(true, Release);
        self.site.unpark();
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
            Sighting::Work(()) => self.send_for_guest(),
            Sighting::Stirring => {
                self.miss();
                self.nap();
            }
            Sighting::Idle => self.misses.store(0, Relaxed),
        }
    }
}

/// Calls `run`, in which work can be offered to the pool of `site`.
pub(crate) fn forking(
    heritage: Heritage,
    role: Role,
    site: impl FnOnce() -> Box<dyn Site>,
    run: &mut dyn FnMut(),
) {
    check_out(heritage.lineage, site).own(heritage, role, run);
}

/// A board for the calling thread, which is kept for next time when this is dropped.
struct CheckedOut(Option<(Lineage, Arc<Board>)>);

fn check_out(lineage: Lineage, site: impl FnOnce() -> Box<dyn Site>) -> CheckedOut {
    let kept = KEPT.try_with(|kept| kept.take(lineage));
    let new = || (lineage, Arc::new(Board::new(site(), lineage)));
    let (last, board) = kept.ok().flatten().unwrap_or_else(new);
    if last != lineage && last.group.is_some() {
        // A group that goes drops its invitations. Somebody must look in place of the guest that never
        // came, or the board would never send for another.
        board.wake_by_ref();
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
