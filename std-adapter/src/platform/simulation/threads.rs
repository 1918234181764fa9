//! What each thread waits for and which locks it holds, and so which threads can go on.

use std::ops::{Index, IndexMut, Range};

use crossbeam_utils::sync::Unparker;
use millpond_core::Instant;

use super::{Access, ActorId, ObjectId, Operation, Site};

/// What a thread needs before it can go on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Nothing,
    Lock(ObjectId, Access),
    Token { until: Instant, spurious: bool },
    Signal { of: ObjectId, until: Instant },
    Time(Instant),
    EndOf(usize),
}

impl Need {
    /// When the wait ends by itself, which may be never.
    fn timeout(self) -> Instant {
        match self {
            Self::Token { until, .. } | Self::Signal { until, .. } | Self::Time(until) => until,
            _ => Instant::NEVER,
        }
    }
}

pub(crate) struct Thread {
    pub(crate) name: String,
    /// The thread's own actor.
    pub(crate) owner: ActorId,
    /// The innermost task on its stack, or else `owner`.
    pub(crate) actor: ActorId,
    /// `None` once it has ended.
    pub(crate) need: Option<Need>,
    /// `None` if its next step is a platform's.
    pub(crate) operation: Option<Operation>,
    /// Whether its task, or else the thread, has yet to do anything that the mock can see.
    pub(super) is_fresh: bool,
    /// For how many choices in a row it has been passed over.
    pub(super) waited: u32,
    /// A pool's parks and the user's have a token each, so that neither takes the other's.
    pub(crate) token: bool,
    pub(crate) user_token: bool,
    /// The address of the scope that has yet to wait for it.
    pub(crate) scope: Option<usize>,
    pub(crate) unwinding: bool,
    /// Whether its last park, or wait for a signal, ended at its timeout.
    pub(super) timed_out: bool,
    /// Gives the real thread its turn.
    pub(super) unparker: Unparker,
}

impl Thread {
    pub(crate) fn has_ended(&self) -> bool {
        self.need.is_none()
    }

    /// Whether the park that it has come to would find a token.
    pub(crate) fn has_token(&self) -> bool {
        self.operation.map_or(self.token, |_| self.user_token)
    }
}

/// One thread's hold on one lock.
pub(crate) struct Hold {
    pub(super) lock: ObjectId,
    pub(crate) access: Access,
    pub(crate) thread: usize,
    pub(crate) actor: ActorId,
    /// Where the user's code took it. `None` for a platform's lock.
    pub(crate) site: Option<Site>,
}

#[derive(Default)]
pub(crate) struct Threads {
    pub(crate) all: Vec<Thread>,
    pub(super) holds: Vec<Hold>,
}

impl Threads {
    pub(crate) fn ids(&self) -> Range<usize> {
        0..self.all.len()
    }

    pub(super) fn add(&mut self, name: &str, actor: ActorId, unparker: Unparker) {
        self.all.push(Thread {
            name: name.to_owned(),
            owner: actor,
            actor,
            need: Some(Need::Nothing),
            operation: None,
            is_fresh: true,
            waited: 0,
            token: false,
            user_token: false,
            scope: None,
            unwinding: false,
            timed_out: false,
            unparker,
        });
    }

    /// The thread that acts for `actor` now, if any does.
    pub(crate) fn acting_for(&self, actor: ActorId) -> Option<usize> {
        self.all.iter().position(|thread| thread.actor == actor)
    }

    /// The threads that wait for a signal to `object`.
    pub(super) fn awaiting(&self, object: ObjectId) -> Vec<usize> {
        let awaits = |need| matches!(need, Some(Need::Signal { of, .. }) if of == object);
        self.ids().filter(|&id| awaits(self[id].need)).collect()
    }

    pub(crate) fn is_ready(&self, id: usize, now: Instant) -> bool {
        self[id].need.is_some_and(|need| match need {
            Need::Nothing => true,
            Need::Lock(lock, access) => self.blockers(lock, access).next().is_none(),
            Need::Token { until, spurious } => self[id].has_token() || spurious || now >= until,
            Need::Signal { until, .. } | Need::Time(until) => now >= until,
            Need::EndOf(other) => self[other].has_ended(),
        })
    }

    /// The earliest timeout that is still to come.
    pub(super) fn next_timeout(&self, now: Instant) -> Option<Instant> {
        let needs = self.all.iter().filter_map(|thread| thread.need);
        let earliest = needs.map(Need::timeout).filter(|&at| at > now).min();
        earliest.filter(|&at| at != Instant::NEVER)
    }

    pub(crate) fn holds_on(&self, lock: ObjectId) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| hold.lock == lock)
    }

    pub(crate) fn acquire(&mut self, id: usize, lock: ObjectId, access: Access, at: Option<Site>) {
        self.holds.push(Hold {
            lock,
            access,
            thread: id,
            actor: self.all[id].actor,
            site: at,
        });
    }

    pub(crate) fn release(&mut self, id: usize, lock: ObjectId) {
        let is_released = |hold: &Hold| hold.lock == lock && hold.thread == id;
        if let Some(index) = self.holds.iter().rposition(is_released) {
            self.holds.remove(index);
        }
    }

    /// The threads that keep a lock from being taken. As with std's on Linux, a writer that waits
    /// for readers keeps new ones out.
    pub(crate) fn blockers(&self, lock: ObjectId, access: Access) -> impl Iterator<Item = usize> {
        let conflicts = move |hold: &&Hold| access.conflicts_with(hold.access);
        let holders = self.holds_on(lock).filter(conflicts);
        let joins_readers = self.holds_on(lock).any(|hold| !conflicts(&hold));
        let writing = Some(Need::Lock(lock, Access::Exclusive));
        let is_ahead = move |&id: &usize| joins_readers && self[id].need == writing;
        let writers = self.ids().filter(is_ahead);
        holders.map(|hold| hold.thread).chain(writers)
    }

    /// Threads, from `first` on, that each wait for one of the user's locks because of the next, and
    /// the last because of `first`.
    pub(super) fn cycle_from(&self, first: usize) -> Option<Vec<usize>> {
        self.path(first, first, &mut Vec::new())
    }

    /// The waiters that lead `from` one thread to `goal`, found depth first.
    fn path(&self, from: usize, goal: usize, seen: &mut Vec<usize>) -> Option<Vec<usize>> {
        let (Some(Need::Lock(lock, access)), Some(_)) = (self[from].need, self[from].operation)
        else {
            return None;
        };
        seen.push(from);
        let mut path = self.blockers(lock, access).find_map(|next| match next {
            _ if next == goal => Some(Vec::new()),
            _ if seen.contains(&next) => None,
            _ => self.path(next, goal, seen),
        })?;
        path.insert(0, from);
        Some(path)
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
