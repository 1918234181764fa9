//! Work that stays on its owner's stack while other threads borrow it.
//!
//! Forks form a list, from a root to the newest. The owner pushes one on the last link with a swap,
//! and pops it with another. Thieves hold a lock, and work at the *head*: the first link whose fork has
//! not been stolen.
//!
//! Why it is sound:
//! 1. `TAIL` and `ROOT` are null, or point into calls that are still running on this thread.
//! 2. A fork's address is followed only by the thief that replaced it with `STOLEN`, and after that
//!    through the `Theft` which that thief recorded without letting go of the lock.
//! 3. An owner that finds `STOLEN` neither returns nor unwinds until it has removed that `Theft`, which
//!    it does only when no `Loan` of it is left.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::{mem, process, ptr};

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicPtr};
use crate::sync::{Mutex, local};

/// What a thread offers to others.
pub(crate) trait Work: Sync {
    fn run(&self) -> Left;

    /// Whether any number of threads may run it, for as long as some is [`Left`].
    fn is_shared(&self) -> bool {
        false
    }
}

/// How much of the work remains after a call of [`Work::run`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Left {
    Nothing,
    More,
}

local! {
    /// The link that this thread's next fork is pushed on.
    static TAIL: Cell<*const Link> = Cell::new(ptr::null());
    /// The root of the list that `TAIL` is in, if `TAIL` is not null.
    static ROOT: Cell<*const Root<'static>> = Cell::new(ptr::null());
}

#[repr(align(8))]
struct Fork<'a> {
    next: Link,
    work: &'a dyn Work,
}

/// A fork, perhaps marked `SEEN`, or else one of the four values below.
struct Link(AtomicPtr<Fork<'static>>);

const EMPTY: usize = 0;
/// Empty, and no fork has been pushed here since a thief last looked.
const QUIET: usize = 2;
/// Empty, and no thief will look again, so the next fork must be announced.
const UNWATCHED: usize = 4;
const STOLEN: usize = 6;
/// A bit in a fork's address: a thief has seen this fork once, and the next probe steals it.
const SEEN: usize = 1;

impl Link {
    #[inline(always)]
    fn new(mark: usize) -> Self {
        Self(AtomicPtr::new(ptr::without_provenance_mut(mark)))
    }

    /// Returns whether the fork must be announced.
    #[inline(always)]
    fn push(&self, fork: &Fork<'_>) -> bool {
        let fork = ptr::from_ref(fork).cast_mut().cast();
        self.0.swap(fork, Release).addr() == UNWATCHED
    }

    /// Returns what it held before. A mark keeps a fork's provenance, which does no harm.
    fn change(&self, mut change: impl FnMut(usize) -> usize) -> *const Fork<'static> {
        let change = |held: *mut Fork<'static>| Some(held.map_addr(&mut change));
        let (Ok(held) | Err(held)) = self.0.fetch_update(Acquire, Relaxed, change);
        held
    }
}

fn is_fork(held: usize) -> bool {
    held > STOLEN
}

/// The owner's slow paths.
struct Root<'a> {
    announce: &'a (dyn Fn() + Sync),
    take_back: &'a dyn Fn(&Link),
    inherit: Inherit<'a>,
}

/// Calls its argument as the owner's task: in its pool and group, with its options and its span.
pub(super) type Inherit<'a> = &'a (dyn Fn(&mut dyn FnMut()) + Sync);

fn with_root<R>(look: impl FnOnce(&Root<'_>) -> R) -> R {
    // SAFETY: rule 1.
    let root = unsafe { ROOT.with(Cell::get).as_ref() };
    look(root.expect("a fork has a root"))
}

/// Whether work that is offered now can be taken.
#[inline(always)]
pub(crate) fn is_forking() -> bool {
    !TAIL.with(Cell::get).is_null()
}

/// Puts `TAIL` back when dropped.
struct Tail(*const Link);

impl Tail {
    #[inline(always)]
    fn replace(link: *const Link) -> Self {
        Self(TAIL.with(|tail| tail.replace(link)))
    }
}

impl Drop for Tail {
    #[inline(always)]
    fn drop(&mut self) {
        TAIL.with(|tail| tail.set(self.0));
    }
}

/// Calls `run`, whose forks have nothing to do with the caller's.
#[inline(always)]
pub(crate) fn apart(run: impl FnOnce()) {
    let _tail = Tail::replace(ptr::null());
    run();
}

/// Pops a fork when dropped. If the fork was stolen, that waits for its borrowers.
struct Pushed<'a>(&'a Link);

impl Drop for Pushed<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn take_back(link: &Link) {
            with_root(|root| (root.take_back)(link));
        }

        if self.0.0.swap(ptr::null_mut(), Relaxed).addr() == STOLEN {
            take_back(self.0);
        }
    }
}

/// Calls `body`, while others may run `work`, and then waits for any that are.
#[inline(always)]
pub(crate) fn offer<R>(work: &dyn Work, body: impl FnOnce() -> R) -> R {
    #[cold]
    #[inline(never)]
    fn announce() {
        with_root(|root| (root.announce)());
    }

    let link = TAIL.with(Cell::get);
    // SAFETY: rule 1.
    let link = unsafe { link.as_ref() }.expect("work is offered while forking");
    let next = Link::new(EMPTY);
    let fork = Fork { next, work };
    let _pushed = Pushed(link);
    let _tail = Tail::replace(&fork.next);
    if link.push(&fork) {
        announce();
    }
    body()
}

/// As [`offer`], but `work` is pushed only when some thread calls the closure that `body` is given.
pub(crate) fn offer_later(work: &dyn Work, body: impl FnOnce(&(dyn Fn() + Sync))) {
    struct MaybePushed<'a>(&'a Link, AtomicBool);

    impl Drop for MaybePushed<'_> {
        fn drop(&mut self) {
            drop(self.1.load(Relaxed).then(|| Pushed(self.0)));
        }
    }

    let link = TAIL.with(Cell::get);
    // SAFETY: rule 1.
    let link = unsafe { link.as_ref() }.expect("work is offered while forking");
    let next = Link::new(EMPTY);
    let fork = Fork { next, work };
    let pushed = MaybePushed(link, AtomicBool::new(false));
    let _tail = Tail::replace(&fork.next);
    with_root(|&Root { announce, .. }| {
        body(&|| {
            if !pushed.1.swap(true, Relaxed) && link.push(&fork) {
                announce();
            }
        });
    });
}

/// One thread's forks, and who has borrowed them. A `B` identifies a borrower.
///
/// While there may be something to steal, `is_requested` is set, and exactly one steal request is
/// queued, running or backing off. That request either queues the next or leaves the head
/// `UNWATCHED`.
pub(super) struct Stack<B> {
    root: Link,
    /// Null while it has no owner.
    owner: AtomicPtr<Root<'static>>,
    state: Mutex<State<B>>,
}

struct State<B> {
    /// The oldest first.
    thefts: Vec<Theft>,
    /// One for each `Loan`, with the index of its theft.
    borrowers: Vec<(usize, B)>,
    is_requested: bool,
    epoch: Epoch,
}

struct Theft {
    fork: *const Fork<'static>,
    /// More threads may borrow it.
    is_open: bool,
    is_awaited: bool,
}

// SAFETY: it stands for a shared reference to a fork, which is `Sync`.
unsafe impl Send for Theft {}

/// Counts the stolen forks that a stack's owner has finished, since a stack is reused for the next
/// one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Thief {
    /// A worker that is running a steal request.
    Request,
    /// An owner whose fork this stack's thread stole in that epoch. Forks of a later epoch are
    /// unrelated work, which it must not run.
    Joiner(Epoch),
}

pub(super) enum Probe<T> {
    Work(T),
    /// Nothing is worth taking yet.
    Retry,
    /// The next fork will be announced.
    Idle,
}

impl<B: Clone + PartialEq> Stack<B> {
    pub(super) fn new() -> Self {
        let state = State {
            thefts: Vec::new(),
            borrowers: Vec::new(),
            is_requested: false,
            epoch: Epoch::default(),
        };
        Self {
            root: Link::new(UNWATCHED),
            owner: AtomicPtr::new(ptr::null_mut()),
            state: Mutex::new(state),
        }
    }

    /// Calls `run`, whose forks are pushed here. `announce` is called for a fork on an `UNWATCHED`
    /// link. When a stolen fork is popped, `wait_for` is called with one of its borrowers until
    /// none is left.
    pub(super) fn own(
        &self,
        announce: &(dyn Fn() + Sync),
        wait_for: &dyn Fn(B),
        inherit: Inherit<'_>,
        run: impl FnOnce(),
    ) {
        struct Owning<'a>(&'a AtomicPtr<Root<'static>>, *const Root<'static>);

        impl Drop for Owning<'_> {
            fn drop(&mut self) {
                ROOT.with(|root| root.set(self.1));
                self.0.store(ptr::null_mut(), Release);
            }
        }

        struct AbortOnUnwind;

        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                process::abort();
            }
        }

        let take_back = &|link: &Link| {
            let (guard, _tail) = (AbortOnUnwind, Tail::replace(ptr::null()));
            while let Some(borrower) = self.try_take_back(link) {
                wait_for(borrower);
            }
            mem::forget(guard);
        };
        let root = Root {
            announce,
            take_back,
            inherit,
        };
        let owned = self.owner.compare_exchange(
            ptr::null_mut(),
            ptr::from_ref(&root).cast_mut().cast(),
            Acquire,
            Relaxed,
        );
        assert!(owned.is_ok(), "a stack has one owner");
        let outer = ROOT.with(|cell| cell.replace(ptr::from_ref(&root).cast()));
        let _owning = Owning(&self.owner, outer);
        let _tail = Tail::replace(&self.root);
        run();
    }

    /// Removes the newest theft, which was from `link`, or else returns a borrower that still has
    /// its fork.
    fn try_take_back(&self, link: &Link) -> Option<B> {
        self.state.with(|state| {
            let index = state.thefts.len() - 1;
            (state.thefts[index].is_open, state.thefts[index].is_awaited) = (false, true);
            if let Some((_, borrower)) = state.borrowers.iter().rfind(|it| it.0 == index) {
                return Some(borrower.clone());
            }
            link.0.store(self.head(state).0.load(Relaxed), Relaxed);
            state.thefts.pop();
            None
        })
    }

    fn head<'a>(&'a self, state: &'a State<B>) -> &'a Link {
        // SAFETY: rules 2 and 3. The theft cannot be removed while the state is borrowed.
        (state.thefts.last()).map_or(&self.root, |theft| unsafe { &(*theft.fork).next })
    }

    /// Returns whether the caller must now queue a steal request.
    pub(super) fn mark_requested(&self) -> bool {
        (self.state).with(|state| !mem::replace(&mut state.is_requested, true))
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.state.with(|state| state.epoch)
    }

    pub(super) fn end_epoch(&self) {
        self.state.with(|state| state.epoch.0 += 1);
    }

    /// As a steal request's [`probe`](Self::probe), without taking anything.
    pub(super) fn peek(&self) -> Probe<()> {
        self.state.with(|state| {
            if state.thefts.iter().any(|theft| theft.is_open) {
                return Probe::Work(());
            }
            let held = self.head(state).change(|held| match held {
                EMPTY => QUIET,
                QUIET => UNWATCHED,
                _ => held,
            });
            state.is_requested = !matches!(held.addr(), QUIET | UNWATCHED);
            match held.addr() {
                EMPTY => Probe::Retry,
                QUIET | UNWATCHED => Probe::Idle,
                _ => Probe::Work(()),
            }
        })
    }

    /// Borrows shared work, or else a fork that was already there at the last probe. With a loan, it also
    /// returns whether the caller must queue a steal request.
    pub(super) fn probe(
        &self,
        thief: Thief,
        borrower: &B,
        may_give_up: bool,
    ) -> Probe<(Loan<'_, B>, bool)> {
        self.state.with(|state| {
            if matches!(thief, Thief::Joiner(epoch) if epoch != state.epoch) {
                return Probe::Idle;
            }
            let open = state.thefts.iter().position(|theft| theft.is_open);
            let index = match open.map_or_else(|| self.steal(state, may_give_up), Probe::Work) {
                Probe::Work(index) => index,
                Probe::Retry => return Probe::Retry,
                Probe::Idle => {
                    state.is_requested &= thief != Thief::Request;
                    return Probe::Idle;
                }
            };
            let unwatch = |held| if is_fork(held) { held } else { UNWATCHED };
            let has_more =
                state.thefts[index].is_open || is_fork(self.head(state).change(unwatch).addr());
            let has_request = state.is_requested && thief != Thief::Request;
            state.is_requested = has_request || has_more;
            state.borrowers.push((index, borrower.clone()));
            let loan = Loan {
                stack: self,
                fork: state.thefts[index].fork,
                entry: (index, borrower.clone()),
            };
            Probe::Work((loan, has_more && !has_request))
        })
    }

    /// Gives the index of the new theft.
    fn steal(&self, state: &mut State<B>, may_give_up: bool) -> Probe<usize> {
        state.thefts.reserve(1);
        let held = self.head(state).change(|held| match held {
            EMPTY => QUIET,
            QUIET if may_give_up => UNWATCHED,
            QUIET | UNWATCHED => held,
            _ if held & SEEN == 0 => held | SEEN,
            _ => STOLEN,
        });
        match held.addr() {
            UNWATCHED => Probe::Idle,
            QUIET if may_give_up => Probe::Idle,
            mark if mark & SEEN == 0 => Probe::Retry,
            _ => {
                let fork = held.map_addr(|addr| addr & !SEEN);
                let index = state.thefts.len();
                state.thefts.push(Theft {
                    fork,
                    is_open: false,
                    is_awaited: false,
                });
                // SAFETY: rules 2 and 3. The owner now needs the lock to leave.
                state.thefts[index].is_open = unsafe { (*fork).work }.is_shared();
                Probe::Work(index)
            }
        }
    }
}

/// The right to run a fork's work. Its owner waits until this has been [given back](Self::give_back).
#[must_use]
pub(super) struct Loan<'a, B> {
    stack: &'a Stack<B>,
    fork: *const Fork<'static>,
    entry: (usize, B),
}

impl<B: PartialEq> Loan<'_, B> {
    /// Calls `run` as the owner's task.
    pub(super) fn inherit(&self, run: &mut dyn FnMut()) {
        // SAFETY: by rule 3 the fork is still offered, inside the call that owns the stack. That call
        // set the pointer before the fork was pushed, and `inherit` is `Sync`.
        (unsafe { (*self.stack.owner.load(Relaxed)).inherit })(run);
    }

    pub(super) fn run(&self) -> Left {
        // SAFETY: rule 3.
        unsafe { (*self.fork).work }.run()
    }

    /// Returns whether the owner is waiting.
    pub(super) fn give_back(self, left: Left) -> bool {
        self.stack.state.with(|state| {
            let own = state.borrowers.iter().position(|it| *it == self.entry);
            state
                .borrowers
                .swap_remove(own.expect("a loan is on record"));
            let theft = &mut state.thefts[self.entry.0];
            theft.is_open &= left == Left::More;
            theft.is_awaited
        })
    }
}
