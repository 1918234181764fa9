//! All that is kept of one group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Group, Notice};
use millpond_core::{Instant, Platform};

use super::queue::{GroupQueue, Spares, Task};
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
    pub(super) busy_time: Duration,
    /// Whether it has a task that may start. With no weight, it then has a turn in the rota.
    pub(super) is_runnable: bool,
    pub(super) turn: Option<Turn>,
    /// The deadline that the table lists it under.
    pub(super) listed_deadline: Instant,
    /// Boxed, since few groups have any.
    pub(super) waiters: Option<Box<Waiters<P::Thread>>>,
}

pub(super) struct Waiters<T> {
    /// Workers that wait for a place to help with a task, by its sequence number.
    pub(super) helpers: BTreeMap<u64, Notice>,
    /// Threads that wait for a place, and for the group to be idle.
    pub(super) awaiting_place: Vec<T>,
    pub(super) awaiting_idle: Vec<T>,
}

impl<P: Platform> Record<P> {
    pub(super) fn new(group: Arc<Group<P>>, name: Name, terms: Terms) -> Self {
        Self {
            group,
            name,
            terms,
            queue: GroupQueue::default(),
            index: None,
            leases: 1,
            places: 0,
            active: 0,
            unended: 0,
            accepted: 0,
            busy_time: Duration::ZERO,
            is_runnable: false,
            turn: None,
            listed_deadline: Instant::NEVER,
            waiters: None,
        }
    }

    pub(super) fn waiters(&mut self) -> &mut Waiters<P::Thread> {
        self.waiters.get_or_insert_with(|| {
            Box::new(Waiters {
                helpers: BTreeMap::new(),
                awaiting_place: Vec::new(),
                awaiting_idle: Vec::new(),
            })
        })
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

    pub(super) fn is_idle(&self) -> bool {
        self.queue.len() == 0 && self.places == 0 && self.unended == 0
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

    pub(super) fn pop(&mut self, now: Option<Instant>, spares: &mut Spares) -> Option<Task> {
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
        self.queue.pop(end, spares)
    }
}
