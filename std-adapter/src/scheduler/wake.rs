//! Waking a worker for new work, and handing permits on.
//!
//! The core's `Searchers` argues that no wake is lost. Here a free permit stands for a sleeper, since a
//! thread can always be found or started for one. A pinned task wakes its own worker by the same
//! handshake, on that worker's flag.
//!
//! Only the push that opens a lane announces it. Later pushes need no wake: the first task sent
//! one, and a lane stays visible until it is empty.

use std::sync::Arc;

use super::overtake::Stuck;
use super::permits::{Action, Kind, Permits, Status};
use super::{Home, Local, Scheduler, context};
use crate::platform::Event;
use crate::queue::{Lane, Lanes, Queue};
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::fence;

impl Kind {
    /// What a permit of this kind may start.
    #[inline]
    pub(super) fn lanes(self) -> Lanes {
        match self {
            Self::Lent => Lanes::BEGUN,
            Self::Pinned => !Lanes::UNPINNED,
            Self::Full | Self::Extra => Lanes::ALL,
        }
    }
}

impl Scheduler {
    #[inline(never)]
    pub(super) fn announce_lane(self: &Arc<Self>, home: Home<'_>, lane: Lane) {
        Event::Arrival.note();
        let note_push = |me: &Local| me.has_pushed.set(true);
        let is_worker = context::with(|cx| cx.worker_of(self).map(note_push).is_some());
        match home {
            Home::Worker(owner) if lane.is_pinned() => self.announce_pinned(owner),
            Home::Worker(owner) => {
                self.signal.hint(lane.priority());
                if self.searchers.is_one_needed() && !self.is_taken_in_time(owner, lane, is_worker)
                {
                    self.dispatch(Some(owner));
                }
                self.look_for_stuck_soon();
            }
            Home::Group(group) => self.change_tree(|tree| tree.note_arrival(group, is_worker)),
            Home::Due => {
                self.update_due();
                self.announce(None);
            }
        }
    }

    pub(crate) fn has_free_permit(&self) -> bool {
        self.searchers.idle() > 0
    }

    /// Work may have appeared, or a permit come free.
    #[inline]
    pub(super) fn announce(self: &Arc<Self>, near: Option<usize>) {
        if self.searchers.work_appeared() {
            self.dispatch(near);
        }
        self.look_for_stuck_soon();
    }

    pub(super) fn update_due(&self) {
        let _intake = self.due.intake();
        self.signal.set_due(!self.due.occupied().is_empty());
    }

    /// The owner of a queue that has pinned work takes a permit, or else queues for one.
    pub(super) fn announce_pinned(self: &Arc<Self>, owner: usize) {
        fence(SeqCst);
        if self.queues[owner].is_owner_idle.load(Relaxed) && self.has_pinned(owner, Kind::Full) {
            self.change_permits(|permits| {
                if permits.seats[owner].status == Status::Idle && !permits.queued.contains(&owner) {
                    permits.queued.push_back(owner);
                }
            });
        }
    }

    pub(super) fn has_pinned(&self, owner: usize, kind: Kind) -> bool {
        let lanes = !Lanes::UNPINNED & kind.lanes();
        owner < self.queues.len() && self.queues[owner].holds(lanes)
    }

    /// Whether there is work that any thread with a permit of `kind` could start.
    pub(super) fn has_work(&self, kind: Kind) -> bool {
        let signal = self.signal.read();
        if kind == Kind::Lent {
            let has_begun = |queue: &Queue| queue.holds(Lanes::BEGUN & Lanes::UNPINNED);
            return self.queues.iter().any(|queue| has_begun(queue))
                || has_begun(&self.due)
                || self.tree.has_begun_work();
        }
        let is_held = |hint| self.holder_of(hint, 0).is_some();
        signal.has_tree_work() || signal.has_due_work() || signal.hints_above(None).any(is_held)
    }

    /// Wakes or starts a thread, if there is work, a free permit, and nobody searching.
    #[cold]
    pub(super) fn dispatch(self: &Arc<Self>, near: Option<usize>) {
        let signal = self.signal.read();
        let has_work = |index: usize| {
            self.queues[index].holds(Lanes::UNPINNED) && !self.is_left_to_napper(index)
        };
        if self.searchers.is_one_needed()
            && (signal.has_tree_work()
                || signal.has_due_work()
                || (signal.hints_above(None).next().is_some()
                    && (0..self.queues.len()).any(has_work))
                || self.tree.has_begun_work())
        {
            let action = self.permits.with(|permits| {
                let action = self.find_searcher(permits, near);
                self.publish(permits);
                action
            });
            if let Some(action) = action {
                self.carry_out(action);
            }
        }
    }

    fn find_searcher(&self, permits: &mut Permits, near: Option<usize>) -> Option<Action> {
        let kind = permits.next_kind();
        if permits.free() == 0 || self.searchers.searching() > 0 || !self.has_work(kind) {
            return None;
        }
        match permits.idle_thread(near) {
            Some(index) => Some(self.grant(permits, index, kind, None)),
            // A thread that is starting looks for work before it first parks.
            None if permits.starting >= permits.free() => None,
            None => permits.reserve(None).map(Action::Start),
        }
    }

    pub(super) fn grant(
        &self,
        permits: &mut Permits,
        index: usize,
        kind: Kind,
        stuck: Option<Stuck>,
    ) -> Action {
        self.searchers.start();
        self.set_idle(index, false);
        permits.grant(index, kind, stuck)
    }

    pub(super) fn set_idle(&self, index: usize, is_idle: bool) {
        if let Some(queue) = self.queues.get(index) {
            queue.is_owner_idle.store(is_idle, Relaxed);
        }
    }

    /// Calls `change`, and hands any permit that is then free to a thread that is waiting for one. A
    /// caller that may have freed one must [`announce`](Self::announce) that afterwards.
    pub(super) fn change_permits<R>(self: &Arc<Self>, change: impl FnOnce(&mut Permits) -> R) -> R {
        let mut actions = Vec::new();
        let result = self.permits.with(|permits| {
            let result = change(permits);
            while permits.free() > 0
                && let Some(action) = self.serve_queued(permits)
            {
                actions.push(action);
            }
            self.publish(permits);
            result
        });
        actions
            .into_iter()
            .for_each(|action| self.carry_out(action));
        result
    }

    fn serve_queued(&self, permits: &mut Permits) -> Option<Action> {
        if let Some(handover) = permits.returning.pop_front() {
            let permit = permits.acquire(permits.next_kind());
            return Some(Action::Return(handover, permit));
        }
        let kind = permits.next_kind();
        let queued = &mut permits.queued;
        queued.retain(|&owner| self.has_pinned(owner, Kind::Full));
        let owner = *queued.iter().find(|&&owner| self.has_pinned(owner, kind))?;
        let is_turn_of_others = permits.served_queued && owner >= permits.count;
        let other = permits.idle_thread(None);
        let other = other.filter(|_| is_turn_of_others && self.has_work(kind));
        permits.served_queued = other.is_none();
        let index = other.unwrap_or(owner);
        let kind = permits.kind_for(index);
        Some(self.grant(permits, index, kind, None))
    }

    fn publish(&self, permits: &Permits) {
        self.searchers.set_idle(permits.free());
        self.signal.set_permits(permits.is_one_wanted());
    }

    pub(super) fn carry_out(self: &Arc<Self>, action: Action) {
        match action {
            Action::Wake(index, thread) => {
                let is_caller = |me: &Local| me.worker.id.index() == index;
                if let Some(thread) = thread
                    && !context::with(|cx| cx.worker_of(self).is_some_and(is_caller))
                {
                    thread.unpark();
                }
            }
            Action::Return(handover, permit) => handover.give(permit),
            // If the system refuses it, the work waits for a thread that the pool already has.
            Action::Start(worker) => {
                let is_refused = self.start_worker(worker).is_err();
                if is_refused && self.tree.is_in_use() && self.has_free_permit() {
                    self.resume_for_lack_of_threads();
                }
            }
        }
    }

    /// Between two tasks, gives the caller's permit back and takes one again, unless another thread
    /// should have it. Returns whether the caller still has one.
    pub(super) fn renew_permit(self: &Arc<Self>, me: &Local) -> bool {
        self.change_permits(|permits| {
            let Some(permit) = me.permit.take() else {
                return false;
            };
            permits.release(permit);
            me.overtime.set(None);
            let kind = permits.kind_for(me.worker.id.index());
            let has_pinned = |&owner: &usize| self.has_pinned(owner, kind);
            let must_yield = permits.free() == 0
                || (kind == Kind::Pinned && permits.free() == 1 && self.has_work(Kind::Full))
                || permit.kind == Kind::Extra
                || permits.seats[me.worker.id.index()].retires
                || !permits.returning.is_empty()
                || permits.queued.iter().any(has_pinned);
            me.permit.set((!must_yield).then(|| permits.acquire(kind)));
            !must_yield
        })
    }
}
