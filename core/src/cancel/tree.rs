//! What a reference-counted source and its tokens share, where there is `std`: a flag, those who
//! listen for it, and the sources that it listens to itself.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::panic::AssertUnwindSafe;
use core::task::Waker;
use core::{mem, ptr};
use std::panic::catch_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::flag::Flag;

#[derive(Default)]
pub(super) struct Source {
    pub(super) flag: Flag,
    audience: Mutex<Audience>,
    parents: Vec<Listener>,
    /// Static ancestors tell nobody, so they are asked.
    pub(super) static_ancestors: Vec<&'static Flag>,
}

#[derive(Default)]
struct Audience {
    members: BTreeMap<u64, Member>,
    joined: u64,
}

pub(super) enum Member {
    Waker(Waker),
    /// The first is woken under the lock, as the flag is set, so it must run no user code.
    Reporter(Waker, Waker),
    Child(Weak<Source>),
}

/// Has somebody told when a token is cancelled, until it is dropped.
pub struct Listener {
    /// `None` only while it is being dropped.
    source: Option<Arc<Source>>,
    key: u64,
}

impl Source {
    /// A source that is cancelled with any of `parents` or `statics`.
    pub(super) fn child_of(parents: &[&Arc<Self>], statics: &[&'static Flag]) -> Arc<Self> {
        let inherited = parents.iter().flat_map(|parent| &parent.static_ancestors);
        let mut static_ancestors: Vec<_> = inherited.chain(statics).copied().collect();
        static_ancestors.sort_by_key(|&flag| ptr::from_ref(flag));
        static_ancestors.dedup_by_key(|&mut flag| ptr::from_ref(flag));
        let child = Arc::new_cyclic(|child| {
            let listen = |parent: &&Arc<Self>| parent.listen(Member::Child(child.clone()));
            let parents = parents.iter().filter_map(listen).collect();
            Self {
                flag: Flag::new(),
                audience: Mutex::default(),
                parents,
                static_ancestors,
            }
        });
        // Until now, a parent could not reach it. The lock orders that against this look.
        let is_cancelled = |parent: &&Arc<Self>| {
            let _audience = parent.audience();
            parent.flag.is_cancelled()
        };
        if parents.iter().any(is_cancelled) {
            child.cancel();
        }
        child
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.flag.is_cancelled() || self.static_ancestors.iter().any(|flag| flag.is_cancelled())
    }

    /// `None` if it has been cancelled already.
    pub(super) fn listen(self: &Arc<Self>, member: Member) -> Option<Listener> {
        let mut audience = self.audience();
        if self.flag.is_cancelled() {
            drop(audience); // Before the member, whose drop may be user code.
            return None;
        }
        audience.joined += 1;
        let key = audience.joined;
        audience.members.insert(key, member);
        Some(Listener {
            source: Some(Arc::clone(self)),
            key,
        })
    }

    /// Every descendant is cancelled, in a loop, before the first waker is called.
    pub(super) fn cancel(&self) {
        let (mut children, mut wakers) = (Vec::new(), Vec::new());
        // A source with two parents may be reached by very many paths.
        let mut joints = BTreeMap::new();
        self.cancel_alone(&mut children, &mut wakers);
        while let Some(child) = children.pop() {
            if let Some(source) = child.upgrade()
                && (source.parents.len() < 2 || joints.insert(child.as_ptr(), child).is_none())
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

    /// Children stay members, so that a second caller too returns only once they are cancelled.
    fn cancel_alone(&self, children: &mut Vec<Weak<Self>>, wakers: &mut Vec<Waker>) {
        let mut audience = self.audience();
        self.flag.cancel();
        for (key, member) in mem::take(&mut audience.members) {
            match member {
                Member::Waker(waker) => wakers.push(waker),
                Member::Reporter(record, waker) => {
                    record.wake();
                    wakers.push(waker);
                }
                Member::Child(ref child) => {
                    children.push(child.clone());
                    audience.members.insert(key, member);
                }
            }
        }
    }

    fn audience(&self) -> MutexGuard<'_, Audience> {
        self.audience.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// In a loop, since each of a long line of ancestors may be kept only by its child.
impl Drop for Source {
    fn drop(&mut self) {
        let mut listeners = mem::take(&mut self.parents);
        while let Some(mut listener) = listeners.pop() {
            if let Some(mut parent) = listener.leave().and_then(Arc::into_inner) {
                listeners.append(&mut parent.parents);
            }
        }
    }
}

impl Listener {
    fn leave(&mut self) -> Option<Arc<Source>> {
        let source = self.source.take()?;
        let member = source.audience().members.remove(&self.key);
        drop(member); // User code, so outside the lock.
        Some(source)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.leave();
    }
}
