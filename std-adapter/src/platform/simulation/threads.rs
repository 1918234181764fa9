//! What each thread waits for, and so which can go on.

use std::ops::{Index, IndexMut, Range};

use crossbeam_utils::sync::Unparker;
use millpond_core::Instant;

use super::action::{Access, Operation};
use super::cast::ActorId;
use super::locks::{LockId, Locks};
use super::objects::ObjectId;

/// What a thread needs before it can go on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Nothing,
    Lock(LockId, Access),
    Token { until: Instant, spurious: bool },
    Signal { of: ObjectId, until: Instant },
    Time(Instant),
    EndOf(usize),
}

pub(crate) struct Thread {
    pub(crate) name: String,
    /// Whom it acts for when it is in no task, and whom it acts for now.
    pub(crate) owner: ActorId,
    pub(crate) actor: ActorId,
    /// `None` once it has ended.
    pub(crate) need: Option<Need>,
    /// `None` if its next step is a platform's.
    pub(crate) operation: Option<Operation>,
    /// Whether its task, or else the thread, has yet to do anything that the mock can see.
    pub(super) is_fresh: bool,
    /// A pool's parks and the user's have a token each, so that neither takes the other's.
    pub(super) token: bool,
    pub(crate) user_token: bool,
    /// The address of the scope that has yet to wait for it.
    pub(crate) scope: Option<usize>,
    pub(crate) unwinding: bool,
    /// Whether its last wait for a signal got none.
    pub(super) timed_out: bool,
    pub(super) baton: Unparker,
}

impl Thread {
    /// Whether the park that it has come to would find a token.
    pub(crate) fn has_token(&self) -> bool {
        self.operation.map_or(self.token, |_| self.user_token)
    }
}

#[derive(Default)]
pub(crate) struct Threads {
    all: Vec<Thread>,
    pub(crate) locks: Locks,
}

impl Threads {
    pub(crate) fn ids(&self) -> Range<usize> {
        0..self.all.len()
    }

    pub(super) fn add(&mut self, name: String, actor: ActorId, baton: Unparker) {
        self.all.push(Thread {
            name,
            owner: actor,
            actor,
            need: Some(Need::Nothing),
            operation: None,
            is_fresh: true,
            token: false,
            user_token: false,
            scope: None,
            unwinding: false,
            timed_out: false,
            baton,
        });
    }

    pub(crate) fn take_from_scope(&mut self, scope: usize) -> Option<usize> {
        (self.all.iter_mut()).position(|thread| thread.scope.take_if(|it| *it == scope).is_some())
    }

    pub(crate) fn is_ready(&self, id: usize, now: Instant) -> bool {
        self[id].need.is_some_and(|need| match need {
            Need::Nothing => true,
            Need::Lock(lock, access) => self.blockers(lock, access).next().is_none(),
            Need::Token { until, spurious } => self[id].has_token() || spurious || now >= until,
            Need::Signal { until, .. } | Need::Time(until) => now >= until,
            Need::EndOf(other) => self[other].need.is_none(),
        })
    }

    /// The earliest timeout that is still to come.
    pub(crate) fn next_alarm(&self, now: Instant) -> Option<Instant> {
        let alarms = self.all.iter().filter_map(|thread| match thread.need? {
            Need::Token { until, .. } | Need::Signal { until, .. } | Need::Time(until) => {
                Some(until)
            }
            _ => None,
        });
        let to_come = alarms.filter(|&alarm| alarm > now && alarm != Instant::NEVER);
        to_come.min()
    }

    pub(super) fn awaiting(&self, object: ObjectId) -> impl Iterator<Item = usize> {
        self.ids().filter(
            move |&id| matches!(self[id].need, Some(Need::Signal { of, .. }) if of == object),
        )
    }

    /// The threads that keep a lock from being taken. As with std's on Linux, a writer that waits
    /// for readers keeps new ones out.
    pub(crate) fn blockers(&self, lock: LockId, access: Access) -> impl Iterator<Item = usize> {
        let holders = (self.locks.holds(lock))
            .filter(move |hold| access == Access::Exclusive || hold.access == Access::Exclusive)
            .map(|hold| hold.thread);
        let behind_writers = access == Access::Shared
            && (self.locks.holds(lock)).any(|hold| hold.access == Access::Shared);
        let writer = Some(Need::Lock(lock, Access::Exclusive));
        let waiters = if behind_writers { self.ids() } else { 0..0 };
        holders.chain(waiters.filter(move |&id| self[id].need == writer))
    }

    /// Threads, from `first` on, that each wait for a lock because of the next, the last because of
    /// `first`.
    pub(super) fn cycle_from(&self, first: usize) -> Option<Vec<usize>> {
        let (mut path, mut seen) = (Vec::new(), Vec::new());
        self.leads_to(first, first, &mut path, &mut seen)
            .then_some(path)
    }

    fn leads_to(
        &self,
        from: usize,
        goal: usize,
        path: &mut Vec<usize>,
        seen: &mut Vec<usize>,
    ) -> bool {
        let Some(Need::Lock(lock @ LockId::User(_), access)) = self[from].need else {
            return false;
        };
        path.push(from);
        seen.push(from);
        let found = self.blockers(lock, access).any(|next| {
            next == goal || (!seen.contains(&next) && self.leads_to(next, goal, path, seen))
        });
        if !found {
            path.pop();
        }
        found
    }
}

impl Index<usize> for Threads {
    type Output = Thread;

    fn index(&self, id: usize) -> &Thread {
        &self.all[id]
    }
}

impl IndexMut<usize> for Threads {
    fn index_mut(&mut self, id: usize) -> &mut Thread {
        &mut self.all[id]
    }
}
