//! How a handle or a waker finds its task's pool.
//!
//! Counting a reference to the pool would take two atomic operations for each task, on a cache line that
//! all producers share. So a thread keeps the references of the tasks that it frees, for the next that it
//! makes. Those are references to an [`Anchor`], so that they do not keep the pool alive.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use crate::TaskId;
use crate::group::Node;
use crate::scheduler::Scheduler;
use crate::scheduler::context::Context;

/// Each costs an atomic operation when the thread moves on to another pool.
const MOST_SPARES: usize = 1 << 14;

thread_local! {
    static SPARES: Spares = const { Spares { anchor: Cell::new(ptr::null()), count: Cell::new(0) } };
}

/// The part of a pool that its handles may outlive it with.
pub(crate) struct Anchor {
    pool: Weak<Scheduler>,
    serial: CachePadded<AtomicU64>,
}

impl Anchor {
    pub(crate) fn new(pool: &Weak<Scheduler>) -> Arc<Self> {
        Arc::new(Self {
            pool: Weak::clone(pool),
            serial: Default::default(),
        })
    }

    /// Numbers the pool's tasks, groups and failures from 1, as they ask.
    pub(crate) fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn next_id(&self) -> TaskId {
        TaskId::new(self.next_serial()).expect("serials count from 1")
    }

    /// A thread that drops a pool keeps nothing of it.
    pub(crate) fn release_spares() {
        _ = SPARES.try_with(|spares| spares.switch_to(ptr::null()));
    }
}

/// Owns `count` strong references to `anchor`, which is only compared while that is 0.
struct Spares {
    anchor: Cell<*const Anchor>,
    count: Cell<usize>,
}

impl Spares {
    #[inline]
    fn take(&self, anchor: &Arc<Anchor>) -> Option<Arc<Anchor>> {
        if self.anchor.get() != Arc::as_ptr(anchor) {
            self.switch_to(Arc::as_ptr(anchor));
        }
        self.count.set(self.count.get().checked_sub(1)?);
        // SAFETY: the copy takes over one of the references to the same anchor that `self` owned.
        Some(unsafe { ptr::read(anchor) })
    }

    #[inline]
    fn put(&self, anchor: Arc<Anchor>) {
        if self.anchor.get() == Arc::as_ptr(&anchor) && self.count.get() < MOST_SPARES {
            self.anchor.set(Arc::into_raw(anchor));
            self.count.set(self.count.get() + 1);
        }
    }

    #[cold]
    fn switch_to(&self, anchor: *const Anchor) {
        let earlier = self.anchor.replace(anchor);
        for _ in 0..self.count.take() {
            // SAFETY: `put` gave up that many references, with this pointer.
            unsafe { Arc::decrement_strong_count(earlier) };
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.switch_to(ptr::null());
    }
}

/// The pool and the group of a task that has a handle. Both are there until the task is done: the pool's
/// threads hold the pool, and the pool holds a group that has work.
pub(crate) struct Owner {
    anchor: ManuallyDrop<Arc<Anchor>>,
    group: Option<Weak<Node>>,
}

type Found<'a> = (Cow<'a, Arc<Scheduler>>, Option<Arc<Node>>);

impl Owner {
    #[inline]
    pub(crate) fn new(pool: &Scheduler, group: Option<&Arc<Node>>) -> Self {
        let spare = SPARES.try_with(|spares| spares.take(&pool.anchor));
        let anchor = spare.ok().flatten();
        Self {
            anchor: ManuallyDrop::new(anchor.unwrap_or_else(|| Arc::clone(&pool.anchor))),
            group: group.map(Arc::downgrade),
        }
    }

    pub(crate) fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    #[inline]
    pub(crate) fn is(&self, pool: &Scheduler) -> bool {
        Arc::ptr_eq(&self.anchor, &pool.anchor)
    }

    /// The pool and the group, unless the pool has gone.
    #[inline]
    pub(super) fn find<'a>(&self, context: Context<'a>) -> Option<Found<'a>> {
        let pool = match context.local {
            Some(me) if self.is(&me.pool) => Cow::Borrowed(&me.pool),
            _ => Cow::Owned(self.anchor.pool.upgrade()?),
        };
        Some((pool, self.group.as_ref().and_then(Weak::upgrade)))
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let anchor = unsafe { ManuallyDrop::take(&mut self.anchor) };
        _ = SPARES.try_with(|spares| spares.put(anchor));
    }
}
