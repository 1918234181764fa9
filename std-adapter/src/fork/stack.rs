//! Work that stays on its owner's stack while other threads borrow it.
//!
//! Forks form a list, from a root to the newest. The owner pushes one on the last link with a swap,
//! and pops it with another. Thieves hold a lock, and work at the *head*: the first link whose fork has
//! not been stolen.
//!
//! Why it is sound:
//! 1. `TAIL` and `OWNER` are null, or point into calls that are still running on this thread.
//! 2. A fork's address is followed only by the thief that replaced it with `STOLEN`, and after that
//!    through the `Theft` which that thief recorded without letting go of the lock.
//! 3. An owner that finds `STOLEN` neither returns nor unwinds until it has removed that `Theft`, which
//!    it does only when no `Loan` of it is left.
//! 4. A fork is pushed only on an empty link, so that swap cannot overwrite a `STOLEN`.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::{mem, process, ptr};

use crate::contain::on_drop;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicPtr};
use crate::sync::{Mutex, local};

/// What a thread offers to others.
pub(crate) trait Work: Sync {
    fn run(&self) -> Left;

    /// Whether any number of threads may run it, for as long as some is [`Left`].
    fn is_shared(&self) -> bool {
        true
    }
}

/// What a thread offers to one other.
pub(crate) trait WorkOnce: Send {
    fn run(&mut self);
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
    /// The owner of the list that `TAIL` is in, if `TAIL` is not null.
    static OWNER: Cell<*const Owner<'static>> = Cell::new(ptr::null());
}

#[repr(align(8))]
struct Fork<'a> {
    next: Link,
    work: &'a dyn Work,
}

struct Link {
    /// A fork, perhaps marked `SEEN`, or else `EMPTY`, `QUIET` or `STOLEN`.
    fork: AtomicPtr<Fork<'static>>,
    /// No thief will look here again, so the next fork must be announced.
    is_unwatched: AtomicBool,
}

const EMPTY: usize = 0;
/// Empty, and no fork has been pushed here since a thief last looked.
const QUIET: usize = 2;
const STOLEN: usize = 4;
/// A bit in a fork's address: a thief has seen this fork once, and the next probe steals it.
const SEEN: usize = 1;

impl Link {
    #[inline(always)]
    fn new() -> Self {
        Self {
            fork: AtomicPtr::new(ptr::null_mut()),
            is_unwatched: AtomicBool::new(false),
        }
    }

    /// Returns whether the fork must be announced.
    #[inline(always)]
    fn push(&self, fork: &Fork<'_>) -> bool {
        let fork = ptr::from_ref(fork).cast_mut().cast();
        // With the update in `unwatch`: either this sees the flag, or that sees the fork.
        self.fork.swap(fork, AcqRel);
        self.is_unwatched.load(Relaxed)
    }

    /// Has the next fork announced. Returns false if there is a fork already.
    fn unwatch(&self) -> bool {
        self.is_unwatched.store(true, Relaxed);
        let held = self.fork.fetch_update(AcqRel, Acquire, Some);
        held.is_ok_and(|held| held.addr() <= STOLEN)
    }

    fn has_fork(&self) -> bool {
        self.fork.load(Relaxed).addr() > STOLEN
    }

    /// Returns what it held before. A mark keeps a fork's provenance, which does no harm.
    fn change(&self, change: impl Fn(usize) -> usize) -> *const Fork<'static> {
        let change = |held: *mut Fork<'static>| {
            Some(held.map_addr(&change)).filter(|&changed| changed != held)
        };
        let (Ok(held) | Err(held)) = self.fork.fetch_update(Acquire, Relaxed, change);
        held
    }
}

/// The call that owns a [`Stack`], as its forks and their thieves see it.
struct Owner<'a> {
    hooks: Hooks<'a>,
    /// Returns once nobody is running the fork that was stolen from this link.
    take_back: &'a dyn Fn(&Link),
}

#[derive(Clone, Copy)]
pub(super) struct Hooks<'a> {
    /// Called for a fork on an unwatched link.
    pub(super) announce: &'a (dyn Fn() + Sync),
    /// Calls its argument as the owner's task: in its pool and group, with its options and its span.
    pub(super) inherit: &'a (dyn Fn(&mut dyn FnMut()) + Sync),
}

/// The caller [is forking](is_forking).
#[inline(always)]
fn with_owner<R>(look: impl FnOnce(&Owner<'_>) -> R) -> R {
    // SAFETY: rule 1.
    let owner = unsafe { OWNER.with(Cell::get).as_ref() };
    look(owner.expect("a fork has an owner"))
}

/// Whether work that is offered now can be taken.
#[inline(always)]
pub(crate) fn is_forking() -> bool {
    !TAIL.with(Cell::get).is_null()
}

/// Sets `TAIL` until the result is dropped.
#[inline(always)]
fn set_tail(link: *const Link) -> impl Sized {
    let outer = TAIL.with(|tail| tail.replace(link));
    on_drop(move || TAIL.with(|tail| tail.set(outer)))
}

/// Calls `run`, whose forks have nothing to do with the caller's.
#[inline(always)]
pub(crate) fn apart(run: impl FnOnce()) {
    let _tail = set_tail(ptr::null());
    run();
}

/// Calls `body` with a fork for `work`, and the link to push it on, at most once. Afterwards it pops
/// the fork, which waits for any borrowers.
#[inline(always)]
fn with_fork<R>(work: &dyn Work, body: impl FnOnce(&Link, &Fork<'_>) -> R) -> R {
    struct Pop<'a>(&'a Link);

    impl Drop for Pop<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            TAIL.with(|tail| tail.set(self.0));
            if self.0.fork.swap(ptr::null_mut(), Relaxed).addr() == STOLEN {
                take_back(self.0);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn take_back(link: &Link) {
        let _tail = set_tail(ptr::null());
        let abort_on_unwind = on_drop(|| process::abort());
        with_owner(|owner| (owner.take_back)(link));
        mem::forget(abort_on_unwind);
    }

    // SAFETY: rule 1.
    let link = unsafe { TAIL.with(Cell::get).as_ref() }.expect("work is offered while forking");
    let next = Link::new();
    let fork = Fork { next, work };
    let _pop = Pop(link);
    TAIL.with(|tail| tail.set(&fork.next));
    body(link, &fork)
}

#[inline(always)]
fn publish(link: &Link, fork: &Fork<'_>, hooks: &Hooks<'_>) {
    #[cold]
    #[inline(never)]
    fn announce(link: &Link, hooks: &Hooks<'_>) {
        link.is_unwatched.store(false, Relaxed);
        (hooks.announce)();
    }

    if link.push(fork) {
        announce(link, hooks);
    }
}

/// Calls `body`, while others may run `work`, and then waits for any that are.
#[inline(always)]
pub(crate) fn offer<R>(work: &dyn Work, body: impl FnOnce() -> R) -> R {
    with_fork(
        work,
        #[inline(always)]
        |link, fork| {
            with_owner(|owner| publish(link, fork, &owner.hooks));
            body()
        },
    )
}

/// As [`offer`], for work that one thread may run once. It is handed back afterwards.
#[inline(always)]
pub(crate) fn offer_once<W: WorkOnce, R>(work: W, body: impl FnOnce() -> R) -> (W, R) {
    struct Exclusive<W>(UnsafeCell<W>);

    // SAFETY: only the thread that has its one `Loan` reaches the work, which is `Send`.
    unsafe impl<W: Send> Sync for Exclusive<W> {}

    impl<W: WorkOnce> Work for Exclusive<W> {
        fn run(&self) -> Left {
            // SAFETY: work that is not shared is lent once, and by rule 3 its owner waits meanwhile.
            unsafe { &mut *self.0.get() }.run();
            Left::Nothing
        }

        fn is_shared(&self) -> bool {
            false
        }
    }

    let work = Exclusive(UnsafeCell::new(work));
    let result = offer(&work, body);
    (work.0.into_inner(), result)
}

/// As [`offer`], but `work` is pushed only when some thread calls the closure that `body` is given.
pub(crate) fn offer_later(work: &dyn Work, body: impl FnOnce(&(dyn Fn() + Sync))) {
    let is_pushed = AtomicBool::new(false);
    with_fork(work, |link, fork| {
        with_owner(|Owner { hooks, .. }| {
            body(&|| {
                if !is_pushed.swap(true, Relaxed) {
                    publish(link, fork, hooks);
                }
            });
        });
    });
}

/// One thread's forks, and who has borrowed them. A `B` identifies a borrower.
///
/// While there may be something to steal, `is_requested` is set, and exactly one steal request is
/// queued, running or backing off. That request either queues the next or leaves the head unwatched.
pub(super) struct Stack<B> {
    root: Link,
    /// Null while it has no owner.
    owner: AtomicPtr<Owner<'static>>,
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
    /// There have been forks since the last probe, but none that is worth taking yet.
    Busy,
    /// There has been no fork since the last probe.
    Quiet,
    /// A joiner's epoch has ended.
    Over,
}

impl<B: Clone + PartialEq> Stack<B> {
    pub(super) fn new() -> Self {
        let root = Link {
            fork: AtomicPtr::new(ptr::without_provenance_mut(QUIET)),
            is_unwatched: AtomicBool::new(true),
        };
        let state = State {
            thefts: Vec::new(),
            borrowers: Vec::new(),
            is_requested: false,
            epoch: Epoch::default(),
        };
        Self {
            root,
            owner: AtomicPtr::new(ptr::null_mut()),
            state: Mutex::new(state),
        }
    }

    /// Calls `run`, whose forks are pushed here. When a stolen fork is popped, `wait_for` is called
    /// with one of its borrowers until none is left.
    pub(super) fn own(&self, hooks: Hooks<'_>, wait_for: &dyn Fn(B), run: impl FnOnce()) {
        let take_back = &|link: &Link| {
            while let Some(borrower) = self.try_take_back(link) {
                wait_for(borrower);
            }
        };
        let owner = Owner { hooks, take_back };
        let owner = ptr::from_ref(&owner).cast_mut().cast();
        let claimed = (self.owner).compare_exchange(ptr::null_mut(), owner, Acquire, Relaxed);
        assert!(claimed.is_ok(), "a stack has one owner");
        let outer = OWNER.with(|current| current.replace(owner));
        let _release = on_drop(|| {
            OWNER.with(|current| current.set(outer));
            self.owner.store(ptr::null_mut(), Release);
        });
        let _tail = set_tail(&self.root);
        run();
    }

    /// Removes the newest theft, which was from `link`, or else returns a borrower that still has
    /// its fork.
    fn try_take_back(&self, link: &Link) -> Option<B> {
        self.state.with(|state| {
            let index = state.thefts.len() - 1;
            state.thefts[index].is_open = false;
            state.thefts[index].is_awaited = true;
            if let Some((_, borrower)) = state.borrowers.iter().rfind(|(of, _)| *of == index) {
                return Some(borrower.clone());
            }
            // `link` becomes the head again, and carries on from the old one.
            let head = self.head(state);
            link.fork.store(head.fork.load(Relaxed), Relaxed);
            (link.is_unwatched).store(head.is_unwatched.load(Relaxed), Relaxed);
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

    /// Ends the watch of a `thief` that has found it quiet. Returns false if there is work after all.
    pub(super) fn unwatch(&self, thief: Thief) -> bool {
        self.state.with(|state| {
            let is_idle = state.open_theft().is_none() && self.head(state).unwatch();
            if is_idle && thief == Thief::Request {
                state.is_requested = false;
            }
            is_idle
        })
    }

    /// As a steal request's [`probe`](Self::probe), without taking anything.
    pub(super) fn peek(&self) -> Probe<()> {
        self.state.with(|state| {
            if state.open_theft().is_some() {
                return Probe::Work(());
            }
            let head = self.head(state);
            match (head.change(|held| if held == EMPTY { QUIET } else { held })).addr() {
                EMPTY => Probe::Busy,
                QUIET => Probe::Quiet,
                _ => Probe::Work(()),
            }
        })
    }

    /// Borrows shared work, or else a fork that was already there at the last probe.
    pub(super) fn probe(&self, thief: Thief, borrower: &B) -> Probe<Loan<'_, B>> {
        self.state.with(|state| {
            if matches!(thief, Thief::Joiner(epoch) if epoch != state.epoch) {
                return Probe::Over;
            }
            // Nothing may fail between a steal and its record.
            state.thefts.reserve(1);
            if let Some(index) = state.open_theft() {
                return Probe::Work(self.lend(state, index, thief, borrower));
            }
            let held = self.head(state).change(|held| match held {
                EMPTY | QUIET => QUIET,
                _ if held & SEEN == 0 => held | SEEN,
                _ => STOLEN,
            });
            if held.addr() == QUIET {
                return Probe::Quiet;
            } else if held.addr() & SEEN == 0 {
                return Probe::Busy;
            }
            let (fork, index) = (held.map_addr(|addr| addr & !SEEN), state.thefts.len());
            state.thefts.push(Theft {
                fork,
                // SAFETY: rules 2 and 3. The owner now needs the lock to leave.
                is_open: unsafe { (*fork).work }.is_shared(),
                is_awaited: false,
            });
            Probe::Work(self.lend(state, index, thief, borrower))
        })
    }

    fn lend(&self, state: &mut State<B>, index: usize, thief: Thief, borrower: &B) -> Loan<'_, B> {
        let head = self.head(state);
        let has_more = state.thefts[index].is_open || head.has_fork() || !head.unwatch();
        let has_request = state.is_requested && thief != Thief::Request;
        state.is_requested = has_request || has_more;
        state.borrowers.push((index, borrower.clone()));
        Loan {
            stack: self,
            fork: state.thefts[index].fork,
            entry: (index, borrower.clone()),
            needs_request: has_more && !has_request,
        }
    }
}

impl<B> State<B> {
    fn open_theft(&self) -> Option<usize> {
        self.thefts.iter().position(|theft| theft.is_open)
    }
}

/// The right to run a fork's work. Its owner waits until this has been [given back](Self::give_back).
#[must_use]
pub(super) struct Loan<'a, B> {
    stack: &'a Stack<B>,
    fork: *const Fork<'static>,
    entry: (usize, B),
    /// Whether the borrower must queue a steal request, since there is more to steal.
    pub(super) needs_request: bool,
}

impl<B: PartialEq> Loan<'_, B> {
    /// Calls `run` as the owner's task.
    pub(super) fn inherit(&self, run: &mut dyn FnMut()) {
        // SAFETY: by rule 3 the fork is still offered, inside the call that owns the stack. That call
        // set the pointer before the fork was pushed, and the hooks are `Sync`.
        let hooks = unsafe { (*self.stack.owner.load(Relaxed)).hooks };
        (hooks.inherit)(run);
    }

    pub(super) fn run(&self) -> Left {
        // SAFETY: rule 3.
        unsafe { (*self.fork).work }.run()
    }

    /// Returns whether the owner is waiting.
    pub(super) fn give_back(self, left: Left) -> bool {
        self.stack.state.with(|state| {
            let borrowers = &mut state.borrowers;
            let own = borrowers.iter().position(|entry| *entry == self.entry);
            borrowers.swap_remove(own.expect("a loan is on record"));
            let theft = &mut state.thefts[self.entry.0];
            theft.is_open &= left == Left::More;
            theft.is_awaited
        })
    }
}
