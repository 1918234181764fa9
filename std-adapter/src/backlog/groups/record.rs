//! All that is kept of one group.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use millpond_core::internal::{Group, Notice, QueueId};
use millpond_core::{Instant, Platform, Priority, QueuePolicy};

use super::queue::{GroupQueue, SeldomQueue, Spares, Task};
use super::rota::Turn;
use super::shares::Weight;
use crate::backlog::chunks::End;
use crate::backlog::mortals::{Deaths, Mortals};

pub(crate) type Name = Option<Arc<str>>;

/// What can change in a group's life.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) weight: Option<Weight>,
    /// 0 for none, as is `bound`.
    pub(crate) cap: usize,
    pub(crate) bound: usize,
    /// Whether it has `adaptive_lifo` only because its pool does, and so not while it is serial.
    pub(crate) inherits_lifo: bool,
}

pub(super) struct Record<P: Platform> {
    pub(super) group: Arc<Group<P>>,
    pub(super) name: Name,
    pub(super) terms: Terms,
    pub(super) queue: GroupQueue,
    /// Work that has begun, which takes no place. Its sequence numbers are the queue's.
    pub(super) begun: SeldomQueue,
    /// Only while tasks with limits are waiting.
    pub(super) index: Option<Box<(Mortals, Deaths)>>,
    /// Its handles and timers, which keep it alive when it is idle.
    pub(super) leases: usize,
    /// The places under its cap that are taken. A task that runs another inside it lends it its own.
    pub(super) places: usize,
    /// Its tasks that are running on workers.
    pub(super) active: usize,
    /// Its tasks that have left the queue unrun, and have yet to be ended.
    pub(super) unended: usize,
    pub(super) accepted: u64,
    /// Whether it has a task that may start. With no weight, it then has a turn in the rota.
    pub(super) is_runnable: bool,
    pub(super) turn: Option<Turn>,
    /// The deadline that the table lists it under.
    listed_deadline: Instant,
    /// Only while it has any.
    pub(super) waiters: Option<Box<Waiters<P>>>,
}

pub(super) struct Waiters<P: Platform> {
    /// Workers that wait for a place to help with a task, by its sequence number.
    pub(super) helpers: BTreeMap<u64, Notice>,
    pub(super) for_place: Vec<P::Thread>,
    pub(super) for_idleness: Vec<P::Thread>,
}

/// Who must be woken, once the lock is released.
pub(super) struct ToWake<P: Platform> {
    pub(super) threads: Vec<P::Thread>,
    pub(super) helpers: Vec<Notice>,
}

impl<P: Platform> Record<P> {
    pub(super) fn new(group: Arc<Group<P>>, name: Name, terms: Terms) -> Self {
        Self {
            group,
            name,
            terms,
            queue: GroupQueue::default(),
            begun: SeldomQueue::default(),
            index: None,
            leases: 1,
            places: 0,
            active: 0,
            unended: 0,
            accepted: 0,
            is_runnable: false,
            turn: None,
            listed_deadline: Instant::NEVER,
            waiters: None,
        }
    }

    pub(super) fn waiters(&mut self) -> &mut Waiters<P> {
        let none = || Waiters {
            helpers: BTreeMap::new(),
            for_place: Vec::new(),
            for_idleness: Vec::new(),
        };
        self.waiters.get_or_insert_with(|| Box::new(none()))
    }

    /// Moves those whose wait is over into `to_wake`.
    #[cold]
    pub(super) fn release_waiters(&mut self, to_wake: &mut Option<Box<ToWake<P>>>) {
        let is_idle = self.is_idle();
        if !self.has_place() {
            return;
        }
        let Waiters {
            helpers,
            for_place,
            for_idleness,
        } = self.waiters();
        if is_idle || !helpers.is_empty() || !for_place.is_empty() {
            let none = || {
                Box::new(ToWake {
                    threads: Vec::new(),
                    helpers: Vec::new(),
                })
            };
            let to_wake = to_wake.get_or_insert_with(none);
            to_wake.helpers.extend(mem::take(helpers).into_values());
            to_wake.threads.append(for_place);
            if is_idle {
                to_wake.threads.append(for_idleness);
            }
        }
        if for_idleness.is_empty() {
            self.waiters = None;
        }
    }

    /// Keeps its entry in `list` true.
    #[inline(never)]
    pub(super) fn list_deadline(&mut self, list: &mut BTreeSet<(Instant, QueueId)>) {
        if self.queue.len() == 0 {
            self.index = None;
        }
        let (id, deadline) = (self.group.id(), self.next_deadline());
        if deadline != self.listed_deadline {
            list.remove(&(mem::replace(&mut self.listed_deadline, deadline), id));
            list.extend((deadline != Instant::NEVER).then_some((deadline, id)));
        }
    }

    pub(super) fn has_place(&self) -> bool {
        self.terms.cap == 0 || self.places < self.terms.cap
    }

    pub(super) fn free_places(&self) -> usize {
        match self.terms.bound {
            0 => usize::MAX,
            bound => bound.saturating_sub(self.queue.len()),
        }
    }

    /// Its waiting tasks and polls.
    #[inline]
    pub(super) fn pending(&self) -> usize {
        let polls = |begun: &GroupQueue| begun.len() - begun.invitations();
        self.queue.len() + self.begun.get().map_or(0, polls)
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.queue.len() > 0 || self.begun.get().is_some()
    }

    /// The priority of what [`pop`](Self::pop) would take.
    #[inline]
    pub(super) fn next_priority(&self) -> Option<Priority> {
        match self.begun_if_next() {
            Some(begun) => begun.next_priority(QueuePolicy::Fifo),
            None => self.queue.next_priority(self.group.policies().order),
        }
    }

    #[inline]
    fn begun_if_next(&self) -> Option<&GroupQueue> {
        self.begun.get().filter(|begun| begun.precedes(&self.queue))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pending() == 0 && self.places == 0 && self.unended == 0
    }

    pub(super) fn next_deadline(&self) -> Instant {
        self.index
            .as_ref()
            .map_or(Instant::NEVER, |index| index.1.next_deadline())
    }

    /// Whether [`pop`](Self::pop) needs the time.
    pub(super) fn may_fall_behind(&self) -> bool {
        self.group.policies().adaptive_lifo
            && !(self.terms.inherits_lifo && self.terms.cap == 1)
            && self.next_deadline() != Instant::NEVER
    }

    /// Moves the next task into the vacant `into`, and returns whether there was one.
    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        now: Option<Instant>,
        spares: &mut Spares,
        into: &mut Option<Task>,
    ) -> bool {
        if self.begun_if_next().is_some() {
            *into = (self.begun).change(spares, |begun, spares| begun.pop(End::Oldest, spares));
            return true;
        }
        let is_behind = self.may_fall_behind()
            && self
                .queue
                .oldest()
                .is_some_and(|job| Some(job.behind_at()) <= now);
        let end = if is_behind {
            End::Newest
        } else {
            End::of(self.group.policies().order)
        };
        debug_assert!(into.is_none());
        mem::forget(mem::replace(into, self.queue.pop(end, spares)));
        into.is_some()
    }
}
