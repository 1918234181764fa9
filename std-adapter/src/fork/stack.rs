//! Work that stays on its owner's stack while other threads borrow it.
//!
//! Forks form a list, from a root to the newest. The owner hangs one on the last link with a swap, and
//! takes it off with another. Thieves hold a lock, and work at the *head*: the first link whose fork has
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Left {
    Nothing,
    More,
}

local! {
    /// Where this thread's next fork hangs.
    static TAIL: Cell<*const Link> = Cell::new(ptr::null());
    /// What `TAIL` descends from, if it is not null.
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
/// Nothing has hung here since a thief last looked.
const QUIET: usize = 2;
/// Nobody is watching, so the next fork must be announced.
const HUNGRY: usize = 4;
const STOLEN: usize = 6;
/// The same fork has hung here since a thief last looked.
const SEEN: usize = 1;

impl Link {
    #[inline(always)]
    fn new(mark: usize) -> Self {
        Self(AtomicPtr::new(ptr::without_provenance_mut(mark)))
    }

    /// Returns whether the fork must be announced.
    #[inline(always)]
    fn hang(&self, fork: &Fork<'_>) -> bool {
        let fork = ptr::from_ref(fork).cast_mut().cast();
        self.0.swap(fork, Release).addr() == HUNGRY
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

/// Takes a fork off its link when dropped, and waits for its borrowers.
struct Hung<'a>(&'a Link);

impl Drop for Hung<'_> {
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
    let _hung = Hung(link);
    let _tail = Tail::replace(&fork.next);
    if link.hang(&fork) {
        announce();
    }
    body()
}

/// As [`offer`], but others see `work` only once somebody has called what `body` is given.
pub(crate) fn offer_later(work: &dyn Work, body: impl FnOnce(&(dyn Fn() + Sync))) {
    struct MaybeHung<'a>(&'a Link, AtomicBool);

    impl Drop for MaybeHung<'_> {
        fn drop(&mut self) {
            drop(self.1.load(Relaxed).then(|| Hung(self.0)));
        }
    }

    let link = TAIL.with(Cell::get);
    // SAFETY: rule 1.
    let link = unsafe { link.as_ref() }.expect("work is offered while forking");
    let next = Link::new(EMPTY);
    let fork = Fork { next, work };
    let hung = MaybeHung(link, AtomicBool::new(false));
    let _tail = Tail::replace(&fork.next);
    with_root(|&Root { announce, .. }| {
        body(&|| {
            if !hung.1.swap(true, Relaxed) && link.hang(&fork) {
                announce();
            }
        });
    });
}

/// One thread's forks, and who has borrowed them. A `B` says where to find a borrower.
///
/// While there may be something to take, it is *attended*: exactly one thief, the guest, has been sent for,
/// and either sends for the next or leaves the head `HUNGRY`.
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
    is_attended: bool,
    session: Session,
}

struct Theft {
    fork: *const Fork<'static>,
    /// More threads may borrow it.
    is_open: bool,
    is_awaited: bool,
}

// SAFETY: it stands for a shared reference to a fork, which is `Sync`.
unsafe impl Send for Theft {}

/// Tells one use of a stack from the next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Session(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Thief {
    Guest,
    /// It waits for this session, and may run nothing of another.
    Joiner(Session),
}

pub(super) enum Sighting<T> {
    Work(T),
    /// Nothing is worth taking yet.
    Stirring,
    /// The next fork will be announced.
    Idle,
}

impl<B: Clone + PartialEq> Stack<B> {
    pub(super) fn new() -> Self {
        let state = State {
            thefts: Vec::new(),
            borrowers: Vec::new(),
            is_attended: false,
            session: Session::default(),
        };
        Self {
            root: Link::new(HUNGRY),
            owner: AtomicPtr::new(ptr::null_mut()),
            state: Mutex::new(state),
        }
    }

    /// Calls `run`, whose forks hang here. `announce` is called for one that nobody is watching for, and
    /// `wait_for` with a borrower of one that is due back, again and again until it is.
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

    /// Undoes the newest theft, which was from `link`, or else names somebody who is still using it.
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

    /// Returns whether the caller must now send for a guest.
    pub(super) fn attend(&self) -> bool {
        (self.state).with(|state| !mem::replace(&mut state.is_attended, true))
    }

    pub(super) fn session(&self) -> Session {
        self.state.with(|state| state.session)
    }

    pub(super) fn end_session(&self) {
        self.state.with(|state| state.session.0 += 1);
    }

    /// As a guest's [`probe`](Self::probe), without taking anything.
    pub(super) fn glance(&self) -> Sighting<()> {
        self.state.with(|state| {
            if state.thefts.iter().any(|theft| theft.is_open) {
                return Sighting::Work(());
            }
            let held = self.head(state).change(|held| match held {
                EMPTY => QUIET,
                QUIET => HUNGRY,
                _ => held,
            });
            state.is_attended = !matches!(held.addr(), QUIET | HUNGRY);
            match held.addr() {
                EMPTY => Sighting::Stirring,
                QUIET | HUNGRY => Sighting::Idle,
                _ => Sighting::Work(()),
            }
        })
    }

    /// Borrows shared work, or else a fork that was already there at the last probe. With a loan, it also
    /// returns whether the caller must send for a guest.
    pub(super) fn probe(
        &self,
        thief: Thief,
        borrower: &B,
        may_give_up: bool,
    ) -> Sighting<(Loan<'_, B>, bool)> {
        self.state.with(|state| {
            if matches!(thief, Thief::Joiner(session) if session != state.session) {
                return Sighting::Idle;
            }
            let open = state.thefts.iter().position(|theft| theft.is_open);
            let index = match open.map_or_else(|| self.steal(state, may_give_up), Sighting::Work) {
                Sighting::Work(index) => index,
                Sighting::Stirring => return Sighting::Stirring,
                Sighting::Idle => {
                    state.is_attended &= thief != Thief::Guest;
                    return Sighting::Idle;
                }
            };
            let starve = |held| if is_fork(held) { held } else { HUNGRY };
            let has_more =
                state.thefts[index].is_open || is_fork(self.head(state).change(starve).addr());
            let has_guest = state.is_attended && thief != Thief::Guest;
            state.is_attended = has_guest || has_more;
            state.borrowers.push((index, borrower.clone()));
            let loan = Loan {
                stack: self,
                fork: state.thefts[index].fork,
                entry: (index, borrower.clone()),
            };
            Sighting::Work((loan, has_more && !has_guest))
        })
    }

    /// Gives the index of the new theft.
    fn steal(&self, state: &mut State<B>, may_give_up: bool) -> Sighting<usize> {
        state.thefts.reserve(1);
        let held = self.head(state).change(|held| match held {
            EMPTY => QUIET,
            QUIET if may_give_up => HUNGRY,
            QUIET | HUNGRY => held,
            _ if held & SEEN == 0 => held | SEEN,
            _ => STOLEN,
        });
        match held.addr() {
            HUNGRY => Sighting::Idle,
            QUIET if may_give_up => Sighting::Idle,
            mark if mark & SEEN == 0 => Sighting::Stirring,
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
                Sighting::Work(index)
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
        // set the pointer before the fork was hung, and `inherit` is `Sync`.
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
