//! Any number of waiting threads and futures, with no allocation: each brings its own list node.
//!
//! Rules for a node:
//! 1. Its fields are touched only with its list's lock held.
//! 2. It is linked if, and only if, its `wake` is `Some`.
//! 3. It is pinned before it is linked, and unlinks itself when dropped. So every pointer that
//!    can be reached from the list is to a live node.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::marker::PhantomPinned;
use core::pin::{Pin, pin};
use core::ptr::NonNull;
use core::task::Waker;

use super::atomic::{AtomicUsize, Ordering::Relaxed};
use super::{Mutex, const_fn};
use crate::{Instant, Platform};

/// Who to wake.
pub enum Wake<P: Platform> {
    Thread(P::Thread),
    Task(Waker),
}

/// Waiters, oldest first.
pub struct WaitList<P: Platform> {
    /// Written under the lock.
    len: AtomicUsize,
    ends: Mutex<P::Lock, Ends<P>>,
}

type Link<P> = Option<NonNull<Node<P>>>;

struct Ends<P: Platform> {
    first: Link<P>,
    last: Link<P>,
}

// SAFETY: the nodes hold only `Send` data, and by rule 1 belong to whoever holds the lock.
unsafe impl<P: Platform> Send for Ends<P> {}

struct Node<P: Platform> {
    previous: Cell<Link<P>>,
    next: Cell<Link<P>>,
    wake: Cell<Option<Wake<P>>>,
    _pinned: PhantomPinned,
}

impl<P: Platform> Ends<P> {
    /// Follows a link taken from this list or from one of its nodes.
    fn follow<'a>(&self, link: Link<P>) -> Option<&'a Node<P>> {
        // SAFETY: the node is alive by rule 3, and stays so until the lock that `self` came from
        // is released, since its owner needs that lock to drop it. No caller keeps it longer.
        link.map(|node| unsafe { node.as_ref() })
    }

    fn link(&mut self, node: &Node<P>) {
        let link = Some(NonNull::from(node));
        node.previous.set(self.last);
        node.next.set(None);
        match self.follow(self.last) {
            Some(last) => last.next.set(link),
            None => self.first = link,
        }
        self.last = link;
    }

    fn unlink(&mut self, node: &Node<P>) {
        let (previous, next) = (node.previous.get(), node.next.get());
        match self.follow(previous) {
            Some(previous) => previous.next.set(next),
            None => self.first = next,
        }
        match self.follow(next) {
            Some(next) => next.previous.set(previous),
            None => self.last = previous,
        }
    }
}

impl<P: Platform> WaitList<P> {
    const_fn! {
        pub fn new() -> Self {
            Self {
                len: AtomicUsize::new(0),
                ends: Mutex::new(Ends { first: None, last: None }),
            }
        }
    }

    /// Reads without the lock, so it is sure to count only those whose enlisting happened before.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// Whether anyone is enlisted, and `thread` is not.
    pub fn holds_only_others(&self, thread: &P::Thread) -> bool {
        self.ends.with(|ends| {
            let mut link = ends.first;
            while let Some(node) = ends.follow(link) {
                let wake = node.wake.take();
                let found = matches!(&wake, Some(Wake::Thread(other)) if other == thread);
                node.wake.set(wake);
                if found {
                    return false;
                }
                link = node.next.get();
            }
            ends.first.is_some()
        })
    }

    /// Wakes the oldest waiter. A waker is user code, so it goes to `wake_task` to be contained.
    pub fn wake_one(&self, wake_task: &dyn Fn(Waker)) {
        let oldest = self
            .ends
            .with(|ends| self.remove(ends, ends.follow(ends.first)?));
        match oldest {
            Some(Wake::Thread(thread)) => P::unpark(&thread),
            Some(Wake::Task(waker)) => wake_task(waker),
            None => {}
        }
    }

    /// Wakes everyone who is waiting now, one per critical section.
    pub fn wake_all(&self, wake_task: &dyn Fn(Waker)) {
        // Counted first, or an urgent thread that enlists again would keep us here for ever.
        for _ in 0..self.ends.with(|_| self.len.load(Relaxed)) {
            self.wake_one(wake_task);
        }
    }

    /// Parks until `done` or the deadline, and returns `done`'s last answer.
    ///
    /// Whoever makes `done` true must call [`wake_all`](Self::wake_all) afterwards.
    pub fn wait_until(
        &self,
        platform: &P,
        deadline: Instant,
        mut done: impl FnMut() -> bool,
    ) -> bool {
        let me = platform.current();
        let waiter = pin!(Waiter::new(self));
        loop {
            waiter.as_ref().enlist(Wake::Thread(me.clone()));
            if done() {
                return true;
            }
            if !deadline.park_until(platform, &me) {
                return false;
            }
        }
    }

    fn remove(&self, ends: &mut Ends<P>, node: &Node<P>) -> Option<Wake<P>> {
        let wake = node.wake.take()?;
        ends.unlink(node);
        self.len.store(self.len.load(Relaxed) - 1, Relaxed);
        Some(wake)
    }
}

impl<P: Platform> Default for WaitList<P> {
    fn default() -> Self {
        Self::new()
    }
}

/// A place in a [`WaitList`], given up on drop.
pub struct Waiter<'a, P: Platform> {
    list: &'a WaitList<P>,
    node: Node<P>,
}

// SAFETY: the node holds only `Send` data, and by rule 1 every access to it is under the lock.
unsafe impl<P: Platform> Send for Waiter<'_, P> {}
// SAFETY: as for `Send`.
unsafe impl<P: Platform> Sync for Waiter<'_, P> {}

impl<'a, P: Platform> Waiter<'a, P> {
    pub fn new(list: &'a WaitList<P>) -> Self {
        let node = Node {
            previous: Cell::new(None),
            next: Cell::new(None),
            wake: Cell::new(None),
            _pinned: PhantomPinned,
        };
        Self { list, node }
    }

    /// Joins the end of the list, or keeps its place if it has not been woken since it last did.
    pub fn enlist(self: Pin<&Self>, wake: Wake<P>) {
        let list = self.list;
        let replaced = list.ends.with(|ends| {
            let replaced = self.node.wake.replace(Some(wake));
            if replaced.is_none() {
                ends.link(&self.node);
                list.len.store(list.len.load(Relaxed) + 1, Relaxed);
            }
            replaced
        });
        drop(replaced); // User code, so outside the lock.
    }
}

impl<P: Platform> Drop for Waiter<'_, P> {
    fn drop(&mut self) {
        let unused = self
            .list
            .ends
            .with(|ends| self.list.remove(ends, &self.node));
        drop(unused); // User code, so outside the lock.
    }
}
