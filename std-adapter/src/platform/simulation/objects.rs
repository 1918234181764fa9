//! Locks, atomics and channels, numbered in the order that a run meets them.

use std::ops::Index;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Effect, Member, Point, Site};

/// The part of an object by which a run recognises it, even after it has moved.
#[derive(Debug)]
pub(crate) struct Identity {
    /// Zero until some run has met the object.
    key: AtomicUsize,
    kind: &'static str,
    made_at: Site,
}

impl Identity {
    /// Reports name the object by its `kind`, and the line of this call.
    #[track_caller]
    pub(crate) const fn new(kind: &'static str) -> Self {
        Self {
            key: AtomicUsize::new(0),
            kind,
            made_at: Location::caller(),
        }
    }

    /// Calls `f` with the object's id in the caller's run, if there is one.
    pub(crate) fn in_run<R>(&self, f: impl FnOnce(&Member, ObjectId) -> R) -> Option<R> {
        Member::with(|me| {
            let id = me.world().objects.id_of(self);
            f(me, id)
        })
    }

    /// A switch point before `effect` on the object. Returns its id, or `None` outside a run.
    pub(crate) fn switch(&self, point: Point, effect: Effect) -> Option<ObjectId> {
        let id = self.in_run(|_, id| id);
        point.switch_on(id, effect).and(id)
    }

    /// In a run, blocks until the object is signalled, and returns false if `limit` passes first.
    pub(crate) fn await_signal(&self, point: Point, limit: Duration) -> bool {
        let timed_out = self.in_run(|me, id| {
            let until = me.world().now + limit;
            point.switch_on(Some(id), Effect::Await(until));
            me.world().threads[me.id].timed_out
        });
        timed_out == Some(false)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectId(usize);

pub(crate) struct Object {
    /// Unique in the process. It depends on other runs, so it must reach no choice or report.
    pub(super) key: usize,
    pub(crate) kind: &'static str,
    /// Counts from 1, among the objects of its kind.
    pub(crate) number: u32,
    pub(crate) made_at: Site,
    /// The same for all objects that were made at one place in the code.
    pub(super) family: u32,
}

#[derive(Default)]
pub(crate) struct Objects {
    all: Vec<Object>,
    by_key: FxHashMap<usize, ObjectId>,
    count_by_kind: FxHashMap<&'static str, u32>,
    families: FxHashMap<Site, u32>,
}

impl Objects {
    fn id_of(&mut self, identity: &Identity) -> ObjectId {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);
        let first_key = |key| (key == 0).then(|| NEXT_KEY.fetch_add(1, Relaxed));
        _ = identity.key.fetch_update(Relaxed, Relaxed, first_key);
        let key = identity.key.load(Relaxed);
        *self.by_key.entry(key).or_insert_with(|| {
            let count = self.count_by_kind.entry(identity.kind).or_default();
            *count += 1;
            let new_family = self.families.len() as u32;
            self.all.push(Object {
                key,
                kind: identity.kind,
                number: *count,
                made_at: identity.made_at,
                family: *self.families.entry(identity.made_at).or_insert(new_family),
            });
            ObjectId(self.all.len() - 1)
        })
    }
}

impl Index<ObjectId> for Objects {
    type Output = Object;

    fn index(&self, id: ObjectId) -> &Object {
        &self.all[id.0]
    }
}
