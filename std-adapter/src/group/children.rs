//! The groups inside a group, by key.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, RandomState};
use std::ptr;
use std::sync::{Arc, LazyLock, Weak};

use rustc_hash::FxHashMap;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::Node;
use crate::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// A group that was built with no key.
    Serial(u64),
    Group([u64; 2]),
    Lane([u64; 2]),
}

impl Key {
    /// `None` if no later group can have it.
    pub(super) fn digest(self) -> Option<[u64; 2]> {
        match self {
            Self::Serial(_) => None,
            Self::Group(digest) | Self::Lane(digest) => Some(digest),
        }
    }
}

/// 128 bits of SipHash under a secret of this process. Nobody can choose two keys that collide, and
/// chance will not find them.
pub(super) fn digest(key: impl Hash) -> [u64; 2] {
    static SECRET: LazyLock<[u64; 2]> =
        LazyLock::new(|| [0, 1].map(|half| RandomState::new().hash_one(half)));
    let mut hasher = SipHasher13::new_with_keys(SECRET[0], SECRET[1]);
    key.hash(&mut hasher);
    hasher.finish128().as_u64().into()
}

#[derive(Default)]
pub(super) struct Children(Mutex<FxHashMap<Key, Weak<Node>>>);

impl Children {
    /// A group that nothing holds is as good as gone, since its work would hold it. So its successor
    /// may take its key before its destructor has come here.
    pub(super) fn remove(&self, child: &Node) {
        self.0.with(|all| {
            if let Entry::Occupied(known) = all.entry(child.key)
                && ptr::eq(known.get().as_ptr(), child)
            {
                known.remove();
            }
            if all.capacity() > 64 && all.len() < all.capacity() / 8 {
                all.shrink_to(2 * all.len());
            }
        });
    }
}

impl Node {
    /// The child that has `key`, or else the one that `build` makes, which runs under a lock.
    #[inline]
    pub(super) fn child_or(&self, key: Key, build: impl FnOnce(&Weak<Self>) -> Self) -> Arc<Self> {
        self.children.get_or_init(Box::default).0.with(|all| {
            let known = all.entry(key).or_default();
            known.upgrade().unwrap_or_else(|| {
                let child = Arc::new_cyclic(build);
                *known = Arc::downgrade(&child);
                child
            })
        })
    }

    /// The groups directly inside it, in no order.
    pub(crate) fn children(&self) -> Vec<Arc<Self>> {
        // Taking the lock even if there are none orders this against a first child's being built.
        let children = self.children.get_or_init(Box::default);
        (children.0).with(|all| all.values().filter_map(Weak::upgrade).collect())
    }

    /// Every group inside it, at any depth, in the order in which they were built.
    pub(crate) fn descendants(&self) -> Vec<Arc<Self>> {
        let (mut all, mut visited) = (self.children(), 0);
        while let Some(node) = all.get(visited) {
            if node.children.get().is_some() {
                all.extend(node.children());
            }
            visited += 1;
        }
        all.sort_unstable_by_key(|node| node.serial);
        all
    }

    /// Whether a group has ever been built inside it.
    pub(crate) fn has_children(&self) -> bool {
        self.children.get().is_some()
    }
}
