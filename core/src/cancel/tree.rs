//! What a reference-counted source and its tokens share, where there is `std`: a flag, its listeners,
//! and the sources that it listens to itself.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::panic::AssertUnwindSafe;
use core::task::Waker;
use core::{mem, ptr};
use std::panic::catch_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::token::Flag;

/// A server makes one for each request, and most never have a listener or a parent. So both are boxed.
#[derive(Default)]
pub(super) struct Source {
    /// Set under the lock of `listeners`.
    flag: Flag,
    listeners: Mutex<Option<Box<Listeners>>>,
    ancestors: Option<Box<Ancestors>>,
}

#[derive(Default)]
struct Listeners {
    by_key: BTreeMap<u64, OnCancel>,
    last_key: u64,
}

struct Ancestors {
    parents: Vec<Listener>,
    /// A static source has no listeners, so its descendants read its flag.
    statics: Vec<&'static Flag>,
}

/// What a cancellation does for one listener.
pub(super) enum OnCancel {
    Wake(Waker),
    /// `record` is woken under the lock, as the flag is set, so it must run no user code.
    Report {
        record: Waker,
        waker: Waker,
    },
    Cancel(Weak<Source>),
}

/// A registration with a token, to be told of its cancellation. Dropping it unregisters.
pub struct Listener {
    /// `None` only while it is being dropped.
    source: Option<Arc<Source>>,
    key: u64,
}

impl Source {
    /// A source that is cancelled with any of `parents` or `statics`.
    pub(super) fn child_of(parents: &[&Arc<Self>], mut statics: Vec<&'static Flag>) -> Arc<Self> {
        statics.extend(parents.iter().flat_map(|parent| parent.static_ancestors()));
        statics.sort_by_key(|&flag| ptr::from_ref(flag));
        statics.dedup_by_key(|&mut flag| ptr::from_ref(flag));
        let child = Arc::new_cyclic(|child| {
            let listen = |parent: &&Arc<Self>| parent.listen(OnCancel::Cancel(child.clone()));
            let parents = parents.iter().filter_map(listen).collect();
            Self {
                ancestors: Some(Box::new(Ancestors { parents, statics })),
                ..Self::default()
            }
        });
        // A parent that was cancelled just now could not upgrade its `Weak`. With its lock held,
        // either this sees its flag, or its cancellation comes later and finds the child.
        let is_cancelled = |parent: &&Arc<Self>| {
            let _listeners = parent.listeners();
            parent.flag.is_cancelled()
        };
        if parents.iter().any(is_cancelled) {
            child.cancel();
        }
        child
    }

    #[inline]
    pub(super) fn static_ancestors(&self) -> &[&'static Flag] {
        match &self.ancestors {
            Some(ancestors) => &ancestors.statics,
            None => &[],
        }
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        let statics = || self.static_ancestors().iter();
        self.flag.is_cancelled() || statics().any(|flag| flag.is_cancelled())
    }

    /// `None` if it has been cancelled already.
    pub(super) fn listen(self: &Arc<Self>, on_cancel: OnCancel) -> Option<Listener> {
        let mut guard = self.listeners();
        if self.flag.is_cancelled() {
            drop(guard); // Before `on_cancel`, whose drop may be user code.
            return None;
        }
        let listeners = guard.get_or_insert_default();
        listeners.last_key += 1;
        listeners.by_key.insert(listeners.last_key, on_cancel);
        Some(Listener {
            source: Some(Arc::clone(self)),
            key: listeners.last_key,
        })
    }

    /// Every descendant is cancelled, in a loop, before the first waker is called.
    pub(super) fn cancel(&self) {
        let (mut children, mut wakers) = (Vec::new(), Vec::new());
        // Very many paths may lead to a source that has two parents, so those are visited only once.
        let mut visited = BTreeMap::new();
        self.cancel_alone(&mut children, &mut wakers);
        while let Some(child) = children.pop() {
            if let Some(source) = child.upgrade()
                && let Some(ancestors) = &source.ancestors
                && (ancestors.parents.len() < 2 || visited.insert(child.as_ptr(), child).is_none())
            {
                source.cancel_alone(&mut children, &mut wakers);
            }
        }
        // One waker's panic must neither strand the others nor reach the caller.
        for waker in wakers {
            if let Err(payload) = catch_unwind(|| waker.wake()) {
                catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
            }
        }
    }

    /// Children stay registered, so that a second caller too returns only once they are cancelled.
    fn cancel_alone(&self, children: &mut Vec<Weak<Self>>, wakers: &mut Vec<Waker>) {
        let mut guard = self.listeners();
        self.flag.cancel();
        let Some(listeners) = &mut *guard else { return };
        for (key, on_cancel) in mem::take(&mut listeners.by_key) {
            match on_cancel {
                OnCancel::Wake(waker) => wakers.push(waker),
                OnCancel::Report { record, waker } => {
                    record.wake();
                    wakers.push(waker);
                }
                OnCancel::Cancel(ref child) => {
                    children.push(child.clone());
                    listeners.by_key.insert(key, on_cancel);
                }
            }
        }
    }

    fn listeners(&self) -> MutexGuard<'_, Option<Box<Listeners>>> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// In a loop, since each of a long line of ancestors may be kept only by its child.
impl Drop for Ancestors {
    fn drop(&mut self) {
        while let Some(mut listener) = self.parents.pop() {
            if let Some(parent) = listener.unregister().and_then(Arc::into_inner)
                && let Some(mut ancestors) = parent.ancestors
            {
                self.parents.append(&mut ancestors.parents);
            }
        }
    }
}

impl Listener {
    fn unregister(&mut self) -> Option<Arc<Source>> {
        let source = self.source.take()?;
        let on_cancel = source.listeners().as_mut()?.by_key.remove(&self.key);
        drop(on_cancel); // User code, so outside the lock.
        Some(source)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.unregister();
    }
}
