//! Any number of waiting threads and futures, with no allocation: each brings its own list node.
//!
//! Rules for a node:
//! 1. Its cells are touched only with its list's lock held, or once it has left the list for good.
//! 2. It is linked, in the line of its rank, if and only if its state is `Linked`.
//! 3. It is pinned before it is linked, and unlinks itself when dropped. So every pointer that
//!    can be reached from the list is to a live node.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::future::poll_fn;
use core::marker::PhantomPinned;
use core::pin::{Pin, pin};
use core::ptr::NonNull;
use core::task::{Poll, Waker};

use super::atomic::{AtomicUsize, Ordering::Relaxed};
use super::{Mutex, const_fn};
use crate::platform::park_until;
use crate::{Instant, Platform};

/// Who to wake.
pub enum Wake<P: Platform> {
    Thread(P::Thread),
    Task(Waker),
}

impl<P: Platform> Wake<P> {
    /// A waker is user code, so it goes to `wake_task` to be contained.
    pub fn wake(self, wake_task: &dyn Fn(Waker)) {
        match self {
            Self::Thread(thread) => P::unpark(&thread),
            Self::Task(waker) => wake_task(waker),
        }
    }
}

/// A waiter's position: the highest line goes first, and in each line the earliest arrival.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Rank {
    pub(crate) line: u8,
    /// Counts with wrapping.
    pub(crate) arrival: usize,
    pub is_future: bool,
}

impl Rank {
    pub(crate) fn is_behind(self, other: Self) -> bool {
        let is_later = self.arrival.wrapping_sub(other.arrival).cast_signed() > 0;
        self.line < other.line || (self.line == other.line && is_later)
    }
}

/// Waiters, in order of [`Rank`].
pub(crate) struct WaitList<P: Platform, const LINES: usize = 1> {
    /// Written under the lock.
    len: AtomicUsize,
    lines: Mutex<P::Lock, [Line<P>; LINES]>,
}

type Link<P> = Option<NonNull<Node<P>>>;

struct Line<P: Platform> {
    first: Link<P>,
    last: Link<P>,
}

// SAFETY: the nodes hold only `Send` data, and by rule 1 belong to whoever holds the lock.
unsafe impl<P: Platform> Send for Line<P> {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NodeState {
    Absent,
    Linked,
    /// Taken off the list by [`WaitList::pop`], which left this stamp.
    Popped(usize),
}

struct Node<P: Platform> {
    previous: Cell<Link<P>>,
    next: Cell<Link<P>>,
    state: Cell<NodeState>,
    /// `None` once it has been woken.
    wake: Cell<Option<Wake<P>>>,
    rank: Rank,
    _pinned: PhantomPinned,
}

impl<P: Platform> Line<P> {
    const EMPTY: Self = Self {
        first: None,
        last: None,
    };

    /// Follows a link taken from this line or from one of its nodes.
    fn follow<'a>(&self, link: Link<P>) -> Option<&'a Node<P>> {
        // SAFETY: the node is alive by rule 3, and stays so until the lock that `self` came from
        // is released, since its owner needs that lock to drop it. No caller keeps it longer.
        link.map(|node| unsafe { node.as_ref() })
    }

    /// Makes `next` follow `previous`.
    fn connect(&mut self, previous: Link<P>, next: Link<P>) {
        match self.follow(previous) {
            Some(previous) => previous.next.set(next),
            None => self.first = next,
        }
        match self.follow(next) {
            Some(next) => next.previous.set(previous),
            None => self.last = previous,
        }
    }

    /// A newcomer belongs at the back and a returning waiter near the front, so this closes in from
    /// both ends.
    fn link(&mut self, node: &Node<P>) {
        let is_later = |other: &Node<P>| other.rank.is_behind(node.rank);
        let (mut front, mut back) = (self.first, self.last);
        let (previous, next) = loop {
            match (self.follow(front), self.follow(back)) {
                (_, Some(other)) if !is_later(other) => break (back, other.next.get()),
                (Some(other), _) if is_later(other) => break (other.previous.get(), front),
                (Some(a), Some(b)) => (front, back) = (a.next.get(), b.previous.get()),
                _ => break (None, None),
            }
        };
        let link = Some(NonNull::from(node));
        self.connect(previous, link);
        self.connect(link, next);
    }
}

impl<P: Platform, const LINES: usize> WaitList<P, LINES> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { len: AtomicUsize::new(0), lines: Mutex::new([Line::EMPTY; LINES]) }
        }
    }

    /// Reads without the lock, so it is sure to count only those whose enlisting happened before.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// How many are enlisted.
    pub(crate) fn len(&self) -> usize {
        self.lines.with(|_| self.len.load(Relaxed))
    }

    /// Removes the first waiter that `select` picks, and leaves it `stamp`. Gives its wake, unless
    /// that has been taken.
    pub(crate) fn pop(
        &self,
        stamp: usize,
        select: impl Fn(Rank) -> bool,
    ) -> Option<(Rank, Option<Wake<P>>)> {
        self.lines.with(|lines| {
            let node = Self::find(lines, select)?;
            self.set_state(lines, node, NodeState::Popped(stamp));
            Some((node.rank, node.wake.take()))
        })
    }

    /// Takes the wake of the first waiter that `select` picks, but leaves it in the list.
    pub(crate) fn take_wake(&self, select: impl Fn(Rank) -> bool) -> Option<Wake<P>> {
        self.lines
            .with(|lines| Self::find(lines, select)?.wake.take())
    }

    /// The first waiter that `select` picks.
    pub(crate) fn first(&self, select: impl Fn(Rank) -> bool) -> Option<Rank> {
        self.lines
            .with(|lines| Some(Self::find(lines, select)?.rank))
    }

    #[inline]
    fn find<'a>(lines: &[Line<P>; LINES], select: impl Fn(Rank) -> bool) -> Option<&'a Node<P>> {
        lines.iter().rev().find_map(|line| {
            let mut node = line.follow(line.first)?;
            while !select(node.rank) {
                node = line.follow(node.next.get())?;
            }
            Some(node)
        })
    }

    /// Only this changes a node's state, and so it keeps rule 2.
    #[inline]
    fn set_state(&self, lines: &mut [Line<P>; LINES], node: &Node<P>, to: NodeState) {
        let line = &mut lines[usize::from(node.rank.line) % LINES];
        let (from, len) = (node.state.replace(to), self.len.load(Relaxed));
        match (from == NodeState::Linked, to == NodeState::Linked) {
            (false, true) => {
                line.link(node);
                self.len.store(len + 1, Relaxed);
            }
            (true, false) => {
                line.connect(node.previous.get(), node.next.get());
                self.len.store(len - 1, Relaxed);
            }
            _ => {}
        }
    }
}

impl<P: Platform> WaitList<P> {
    /// Wakes everyone who is waiting now, one per critical section.
    pub(crate) fn wake_all(&self, wake_task: &dyn Fn(Waker)) {
        // Counted first, or an urgent thread that enlists again would keep us here for ever.
        for _ in 0..self.len() {
            if let Some((_, Some(wake))) = self.pop(0, |_| true) {
                wake.wake(wake_task);
            }
        }
    }

    /// Parks until `done` or the deadline, and returns `done`'s last answer.
    ///
    /// Whoever makes `done` true must wake all the waiters afterwards.
    pub(crate) fn wait_until(
        &self,
        platform: &P,
        deadline: Instant,
        mut done: impl FnMut() -> bool,
    ) -> bool {
        let me = platform.current();
        let waiter = pin!(Waiter::new(self, Rank::default()));
        loop {
            waiter.as_ref().enlist(Wake::Thread(me.clone()));
            if done() {
                return true;
            }
            if !park_until(platform, &me, deadline) {
                return false;
            }
        }
    }

    /// As [`wait_until`](Self::wait_until), for a future, and with no deadline.
    pub(crate) async fn until(&self, done: impl Fn() -> bool) {
        let waiter = pin!(Waiter::new(self, Rank::default()));
        poll_fn(|context| {
            waiter.as_ref().enlist(Wake::Task(context.waker().clone()));
            if done() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// A node for a [`WaitList`], which it leaves when it is dropped.
pub struct Waiter<'a, P: Platform, const LINES: usize = 1> {
    list: &'a WaitList<P, LINES>,
    node: Node<P>,
}

// SAFETY: the node holds only `Send` data. Its rank never changes, and by rule 1 every other access
// to it is under the lock.
unsafe impl<P: Platform, const LINES: usize> Send for Waiter<'_, P, LINES> {}
// SAFETY: as for `Send`.
unsafe impl<P: Platform, const LINES: usize> Sync for Waiter<'_, P, LINES> {}

impl<'a, P: Platform, const LINES: usize> Waiter<'a, P, LINES> {
    pub(crate) fn new(list: &'a WaitList<P, LINES>, rank: Rank) -> Self {
        debug_assert!(usize::from(rank.line) < LINES);
        let node = Node {
            previous: Cell::new(None),
            next: Cell::new(None),
            state: Cell::new(NodeState::Absent),
            wake: Cell::new(None),
            rank,
            _pinned: PhantomPinned,
        };
        Self { list, node }
    }

    pub fn rank(&self) -> Rank {
        self.node.rank
    }

    /// Joins the list, unless it is still there. Returns the wake that this replaces: dropping that
    /// runs user code.
    pub(crate) fn enlist(self: Pin<&Self>, wake: Wake<P>) -> Option<Wake<P>> {
        self.list.lines.with(|lines| {
            self.list.set_state(lines, &self.node, NodeState::Linked);
            self.node.wake.replace(Some(wake))
        })
    }

    /// The stamp it was popped with, if it has been since it last enlisted.
    pub fn stamp(&self) -> Option<usize> {
        match self.list.lines.with(|_| self.node.state.get()) {
            NodeState::Popped(stamp) => Some(stamp),
            _ => None,
        }
    }

    /// Leaves the list, and forgets any stamp. Its wake goes when it is dropped.
    pub(crate) fn withdraw(&self) {
        let list = self.list;
        (list.lines).with(|lines| list.set_state(lines, &self.node, NodeState::Absent));
    }
}

impl<P: Platform, const LINES: usize> Drop for Waiter<'_, P, LINES> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
