//! The switch points that the stand-ins for std's types are made of.

use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::platform::simulation::{Action, Effect, Member, Object, ObjectId, Operation, Run, Site};

/// A call of the user's, by its name and its line.
#[derive(Clone, Copy)]
pub(super) struct Point {
    name: &'static str,
    pub(super) site: Option<Site>,
}

impl Point {
    #[track_caller]
    pub(super) fn here(name: &'static str) -> Self {
        let site = Some(Location::caller());
        Self { name, site }
    }

    pub(super) fn in_destructor(name: &'static str) -> Self {
        Self { name, site: None }
    }

    pub(super) fn renamed(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Lets the other threads run, and returns when `effect` is to take place.
    pub(super) fn step(self, me: &Member, object: Option<ObjectId>, effect: Effect) {
        me.step(Action::Operation(Operation {
            name: self.name,
            object,
            site: self.site,
            effect,
        }));
    }

    /// As `step`, if the caller belongs to `run`.
    pub(super) fn step_in(self, run: &Run, effect: Effect) {
        if run.current_id().is_some() {
            Member::with(|me| self.step(me, None, effect));
        }
    }
}

/// What lets a run recognise a lock, an atomic or a channel, even one that has moved.
pub(super) struct Identity {
    /// Zero until some run has met it.
    key: AtomicUsize,
    made_at: Site,
}

impl Identity {
    #[track_caller]
    pub(super) const fn new() -> Self {
        Self {
            key: AtomicUsize::new(0),
            made_at: Location::caller(),
        }
    }

    /// `kind` is what reports call it.
    pub(super) fn id(&self, me: &Member, kind: &'static str) -> ObjectId {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);
        if self.key.load(Relaxed) == 0 {
            // Fails only if another run has just given it one.
            _ = (self.key).compare_exchange(0, NEXT_KEY.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        me.world().objects.id_of(Object {
            key: self.key.load(Relaxed),
            kind,
            made_at: self.made_at,
        })
    }

    /// Blocks until the object is signalled, for `limit` at most, and returns whether it was.
    pub(super) fn await_signal(
        &self,
        me: &Member,
        kind: &'static str,
        point: Point,
        limit: Option<Duration>,
    ) -> bool {
        let until = me.world().now() + limit.unwrap_or(Duration::MAX);
        point.step(me, Some(self.id(me, kind)), Effect::Await(until));
        !me.world().timed_out()
    }

    pub(super) fn signal_all(&self, kind: &'static str) {
        Member::with(|me| {
            let id = self.id(me, kind);
            me.world().signal_all(id);
        });
    }

    /// A switch point, if the caller is in a run.
    pub(super) fn touch(&self, kind: &'static str, point: Point, effect: Effect) {
        Member::with(|me| point.step(me, Some(self.id(me, kind)), effect));
    }
}
