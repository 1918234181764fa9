//! Which threads a pool has, and which of them may start a task.
//!
//! Workers with ids up to the thread count are *regulars*. The others are *spares*, or have been left
//! over by a resize and must end. The pool is *crowded* while more threads could work than the count
//! allows. Each must then report before every task, and may be told to rest. While fewer could, there
//! is a *vacancy*, which the sleep protocol treats as a sleeper: work that would wake one gets a spare.
//!
//! A worker that waits for a task which is pinned elsewhere must not keep that task from starting. So
//! it makes way for a regular, or for a spare that visits a queue whose worker has gone. The other
//! threads may all be waiting too, for that worker perhaps. So a queue that is *awaited* gets a keeper
//! if fewer than the count are outside joins, and its own worker does not hold it while it visits another.
//!
//! # Why no task is stranded
//!
//! The invariant of [`idle`](super::idle) widens to: while there is work that any worker may do, and a
//! sleeper *or a vacancy*, somebody is searching, or is about to wake or start a searcher. A queue that
//! wants a visit is such work. The staff changes only under the lock, and each new step that could
//! break the invariant writes, executes `fence(SeqCst)`, and reads what the others write:
//!
//! | Step                         | Writes                 | Then reads           | And if need be  |
//! |------------------------------|------------------------|----------------------|-----------------|
//! | a worker blocks or makes way | the vacancy            | searchers, the work  | calls a spare   |
//! | the count changes            | the vacancy            | searchers, the work  | calls a spare   |
//! | a worker rests or leaves     | searchers, the vacancy | sleepers, the work   | wakes a sleeper |
//! | a worker gives up its queue  | that it is ownerless   | its pinned lanes     | calls a visitor |
//! | pinned work appears          | its lane               | whether any is so    | calls a visitor |
//!
//! So of a push and the opening of a vacancy, the later sees the earlier, and likewise of a pinned push
//! and its worker's leaving. A visitor looks at the pinned lanes under the lock as it lets go, and a
//! producer takes that lock after its push, so one of the two asks for the next visit.
//!
//! A thread that is new or recalled begins as a searcher, so the chained wake fills the other vacancies.
//! It counts as live from the moment that it is hired, so the pool cannot close before it has looked.
//! If the platform refuses it, the work is left to the threads that are inside tasks, each of which
//! searches afterwards. A worker rests only while enough others are on duty, and [`Staff::settle`],
//! which follows each one's blocking or falling asleep, recalls a regular as soon as there is room.

mod bulletin;
mod keepers;
mod member;
#[cfg(all(test, not(loom)))]
mod tests;

use alloc::vec::Vec;
use core::mem;

pub(crate) use self::bulletin::Bulletin;
use self::bulletin::Notices;
use self::keepers::Keepers;
pub(crate) use self::member::{Absence, Wait};
use self::member::{Member, Status, Tally};
use crate::WorkerId;

/// No worker's index is as large.
pub const MAX_WORKERS: usize = 8192;

/// What a worker that is between tasks is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    Work,
    /// Only that, and not its own work.
    Visit,
    Errand,
    Rest,
    Leave,
}

/// A thread to unpark, once it has been made a searcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Roused {
    FromRest(WorkerId),
    IfAsleep(WorkerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spare {
    pub(crate) id: WorkerId,
    /// Whether the caller must start its thread.
    pub(crate) is_new: bool,
}

pub(crate) struct Staff {
    /// By index. It is empty in a pool that is not elastic.
    members: Vec<Member>,
    tally: Tally,
    keepers: Keepers,
    count: usize,
    max_spares: usize,
    is_closed: bool,
    roused: Vec<Roused>,
}

impl Staff {
    /// Of a pool whose threads are fixed.
    pub(crate) const NONE: Self = Self {
        members: Vec::new(),
        tally: Tally::ZERO,
        keepers: Keepers::NONE,
        count: 0,
        max_spares: 0,
        is_closed: false,
        roused: Vec::new(),
    };

    pub(crate) fn new(workers: usize, max_spares: usize) -> Self {
        let mut staff = Self {
            keepers: Keepers::new(workers),
            count: workers,
            max_spares,
            ..Self::NONE
        };
        ids(0..workers).for_each(|id| staff.set_status(id, Status::OnDuty));
        staff
    }

    #[inline]
    pub(crate) fn notices(&self) -> Notices {
        let is_crowded = self.claims() > self.quota();
        Notices::new(
            !self.is_closed && (is_crowded || self.tally.must_report > 0 || self.owes_visit()),
            self.keepers.any_wanted(),
            self.keepers.ownerless() > 0,
        )
    }

    #[inline]
    pub(crate) fn has_vacancy(&self) -> bool {
        // Those that the pool needs so as not to deadlock are not limited.
        let needed = self.tally.too_deep + self.tally.awaiting_pinned.min(self.shortfall());
        let may_hire =
            self.tally.spares < self.max_spares.saturating_add(needed) || self.lacks_visitor();
        let has_room = self.claims() < self.quota() && (may_hire || self.tally.resting_spares > 0);
        let may_summon = || self.tally.summoned == 0 && self.unhindered(0) < self.count;
        !self.is_closed && (has_room || (self.owes_visit() && may_summon()))
    }

    /// Whether a queue that wants a visit is awaited.
    #[inline]
    fn owes_visit(&self) -> bool {
        self.tally.awaiting_pinned > 0 && self.keepers.first_awaited_call().is_some()
    }

    /// Whether a queue wants a visit, and every thread that could pay one is in a join. A scope may
    /// need any number of queues, and names only one.
    #[inline]
    fn lacks_visitor(&self) -> bool {
        self.tally.awaiting_pinned > 0 && self.keepers.any_wanted() && self.unhindered(0) == 0
    }

    /// Follows every change, and every worker's falling asleep. Returns whom to wake.
    #[inline]
    pub(crate) fn settle(&mut self, sleeping: usize) -> Vec<Roused> {
        if self.tally.resting_regulars > 0 {
            self.recall_regulars(sleeping);
        }
        mem::take(&mut self.roused)
    }

    fn recall_regulars(&mut self, sleeping: usize) {
        for id in ids(0..self.count) {
            if self.unhindered(sleeping) >= self.count {
                return;
            }
            if self.awake(sleeping) < self.count + self.tally.held_up || self.keepers.is_awaited(id)
            {
                self.recall(id);
            }
        }
    }

    /// Ends the rest of `id`, if it is resting.
    fn recall(&mut self, id: WorkerId) {
        if self.is_resting(id) {
            self.set_status(id, Status::OnDuty);
            self.roused.push(Roused::FromRest(id));
        }
    }

    /// For a worker that is awake and on duty.
    pub(crate) fn duty_of(&self, id: WorkerId, sleeping: usize) -> Duty {
        let may_unblock = self.unhindered(sleeping) <= self.count;
        // A sleeper reports when it wakes, so a regular need not leave room for one.
        let has_room = match self.is_regular(id) {
            true if self.keepers.is_awaited(id) => may_unblock,
            true => self.awake(sleeping) <= self.count + self.tally.held_up,
            false => self.claims() <= self.quota(),
        };
        match self.member(id).must_end {
            _ if self.is_closed => Duty::Work,
            _ if self.member(id).has_errand => Duty::Errand,
            true => Duty::Leave,
            false if has_room && self.is_regular(id) => Duty::Work,
            false if may_unblock && self.owes_visit() => Duty::Visit,
            false if has_room => Duty::Work,
            false => Duty::Rest,
        }
    }

    /// Gives a worker its [duty](Self::duty_of), and tells it whether it keeps its own queue.
    pub(crate) fn report(&mut self, id: WorkerId, sleeping: usize) -> (Duty, bool) {
        let duty = self.duty_of(id, sleeping);
        self.update(id, |it| {
            (it.has_news, it.has_errand, it.is_summoned) = (false, false, false)
        });
        // Only now: inside a task it may have begun to wait for a visitor to run something there.
        if self.is_regular(id) {
            self.keepers.restore(id);
        }
        match duty {
            Duty::Work | Duty::Visit | Duty::Errand => {}
            Duty::Rest => self.set_status(id, Status::Resting),
            Duty::Leave => {
                self.set_status(id, Status::Leaving);
                self.keepers.give_up(id);
            }
        }
        (duty, self.keeps(id, id))
    }

    /// Whether `id` must report before it sleeps.
    pub(crate) fn is_expected(&self, id: WorkerId) -> bool {
        !self.is_closed && self.member(id).must_report()
    }

    pub(crate) fn absence_of(&self, id: WorkerId) -> Absence {
        self.member(id).absence
    }

    /// Returns how it was before.
    #[inline]
    pub(crate) fn change_absence(
        &mut self,
        id: WorkerId,
        change: impl FnOnce(&mut Absence),
    ) -> Absence {
        let before = self.absence_of(id);
        self.update(id, |member| change(&mut member.absence));
        before
    }

    /// Fills a vacancy, if there is one.
    pub(crate) fn call_spare(&mut self) -> Option<Spare> {
        let spare = self.has_vacancy().then(|| self.any_spare())??;
        if self.owes_visit() {
            self.update(spare.id, |member| member.is_summoned = true);
        }
        Some(spare)
    }

    /// Finds a spare to take the place of `joiner`, whatever the limit.
    pub(crate) fn send_on_errand(&mut self, joiner: WorkerId) -> Option<Spare> {
        let spare = self.any_spare()?;
        self.update(spare.id, |member| member.has_errand = true);
        self.update(joiner, |member| member.absence.wait = Some(Wait::TooDeep));
        Some(spare)
    }

    /// The lowest ids are used first, so that the others are left idle and end.
    fn any_spare(&mut self) -> Option<Spare> {
        let is_new = self.tally.resting_spares == 0;
        let id = match is_new {
            true => ids(self.count.max(self.keepers.len())..MAX_WORKERS)
                .find(|&id| self.member(id).status == Status::Vacant),
            false => ids(self.count..self.members.len()).find(|&id| self.is_resting(id)),
        }?;
        self.recall(id);
        self.set_status(id, Status::OnDuty);
        Some(Spare { id, is_new })
    }

    /// A spare has been idle for long enough.
    pub(crate) fn lay_off(&mut self, id: WorkerId) {
        if !self.is_regular(id) && self.member(id).is_present() {
            self.update(id, |member| member.must_end = true);
            self.rouse(id);
        }
    }

    /// Reserves the ids below `count` that have no thread, and returns those for the caller to start.
    pub(crate) fn hire(&mut self, count: usize) -> Vec<WorkerId> {
        let mut hired = Vec::new();
        for id in ids(0..count) {
            match self.member(id).status {
                Status::Vacant => hired.push(id),
                Status::Dismissed => {}
                _ => continue,
            }
            self.set_status(id, Status::Hired);
        }
        hired
    }

    /// Undoes [`hire`](Self::hire). Returns the threads to unpark.
    pub(crate) fn dismiss_hired(&mut self) -> Vec<WorkerId> {
        let hired = self.with_status(Status::Hired);
        (hired.iter()).for_each(|&id| self.set_status(id, Status::Dismissed));
        hired
    }

    /// Every id below `count` must have a thread. Returns the hired threads, to be unparked.
    pub(crate) fn set_count(&mut self, count: usize) -> Vec<WorkerId> {
        let hired = self.with_status(Status::Hired);
        let before = mem::replace(&mut self.count, count);
        self.tally = Tally::ZERO;
        for (index, member) in self.members.iter().enumerate() {
            self.tally.add(member, index < count, 1);
        }
        for &id in &hired {
            self.set_status(id, Status::OnDuty);
            self.keepers.restore(id);
        }
        ids(count..before).for_each(|id| self.lay_off(id));
        ids(before..count).for_each(|id| self.reinstate(id));
        hired
    }

    /// `id` is a regular again, or for the first time. It gets its queue when it next reports.
    fn reinstate(&mut self, id: WorkerId) {
        self.update(id, |member| member.must_end = false);
        if self.member(id).is_present() && id.index() < self.keepers.len() {
            self.update(id, |member| member.has_news = true);
            self.roused.push(Roused::IfAsleep(id));
        }
    }

    /// Has a member that is present come to report.
    fn rouse(&mut self, id: WorkerId) {
        match self.member(id).status {
            Status::Resting => self.recall(id),
            Status::OnDuty => self.roused.push(Roused::IfAsleep(id)),
            _ => {}
        }
    }

    /// For a thread that has just started: `None` until its resize is decided, and then whether it
    /// stays. If not, its id is free again.
    pub(crate) fn arrive(&mut self, id: WorkerId) -> Option<bool> {
        match self.member(id).status {
            Status::Hired => None,
            Status::Dismissed => {
                self.vacate(id);
                Some(false)
            }
            _ => Some(true),
        }
    }

    /// For a thread that has run its stop hook. Returns whether it has ended: a resize may have come
    /// to want its id again meanwhile, and it must then start afresh.
    pub(crate) fn depart(&mut self, id: WorkerId) -> bool {
        let ends = !self.is_regular(id);
        if ends {
            self.vacate(id);
        } else {
            self.set_status(id, Status::OnDuty);
            self.reinstate(id);
        }
        ends
    }

    /// `id` has no thread any more, or its thread never started.
    pub(crate) fn vacate(&mut self, id: WorkerId) {
        self.update(id, |member| *member = Member::default());
    }

    /// From now on nobody rests, and nobody is hired.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        ids(0..self.members.len()).for_each(|id| self.rouse(id));
    }

    pub(crate) fn keeps(&self, worker: WorkerId, queue: WorkerId) -> bool {
        self.keepers.keeper_of(queue) == Some(worker)
    }

    /// `queue` has pinned work. Returns whether that makes new work for any worker.
    pub(crate) fn call_visitor(&mut self, queue: WorkerId) -> bool {
        self.keepers.call(queue)
    }

    /// `duty` is what the visitor was last told.
    pub(crate) fn begin_visit(&mut self, visitor: WorkerId, duty: Duty) -> Option<WorkerId> {
        let queue = self.keepers.begin_visit(visitor, duty == Duty::Visit)?;
        self.update(visitor, |member| member.is_visiting = true);
        Some(queue)
    }

    /// A worker begins to wait for a task that is pinned to `queue`.
    pub(crate) fn await_queue(&mut self, queue: WorkerId) {
        self.keepers.count_waiter(queue, 1);
    }

    pub(crate) fn stop_awaiting(&mut self, queue: WorkerId) {
        self.keepers.count_waiter(queue, -1);
    }

    /// `id` begins to help with a task that is pinned to its own queue.
    pub(crate) fn hold_own_queue(&mut self, id: WorkerId) {
        self.update(id, |member| member.own_queue_holds += 1);
    }

    pub(crate) fn release_own_queue(&mut self, id: WorkerId) {
        self.update(id, |member| member.own_queue_holds -= 1);
    }

    /// Has a visitor give up its own queue if that is awaited, unless it is inside a task from there.
    /// Returns whether it has.
    pub(crate) fn free_if_awaited(&mut self, id: WorkerId) -> bool {
        let member = self.member(id);
        let is_free = member.is_visiting
            && member.own_queue_holds == 0
            && self.keepers.is_awaited(id)
            && self.keeps(id, id);
        if is_free {
            self.keepers.give_up(id);
        }
        is_free
    }

    /// Returns whether `queue`, if it `has_more` pinned work, now wants another visit.
    pub(crate) fn end_visit(&mut self, queue: WorkerId, has_more: bool) -> bool {
        let visitor = self.keepers.end_visit(queue);
        self.update(visitor, |member| member.is_visiting = false);
        if self.is_regular(visitor) && !self.keeps(visitor, visitor) {
            self.reinstate(visitor);
        }
        if self.is_regular(queue) {
            self.reinstate(queue);
        }
        has_more && self.keepers.call(queue)
    }

    pub(crate) fn is_resting(&self, id: WorkerId) -> bool {
        self.member(id).status == Status::Resting
    }

    /// One that must end has been recalled, so each is a regular or a spare.
    #[inline]
    pub(crate) fn resting(&self) -> usize {
        self.tally.resting_regulars + self.tally.resting_spares
    }

    #[inline]
    fn is_regular(&self, id: WorkerId) -> bool {
        id.index() < self.count
    }

    /// The threads that could work, or that are owed the next place.
    #[inline]
    fn claims(&self) -> usize {
        self.tally.available + self.tally.resting_regulars
    }

    #[inline]
    fn quota(&self) -> usize {
        let quota = self.count + self.tally.held_up.min(self.shortfall());
        match self.tally.awaiting_pinned > 0 && self.keepers.any_wanted() {
            true => quota.max(self.tally.held_up + self.tally.standing_by + 1),
            false => quota,
        }
    }

    /// How many queues rely on visitors, or soon will.
    #[inline]
    fn shortfall(&self) -> usize {
        (self.keepers.len().saturating_sub(self.count)).max(self.keepers.ownerless())
    }

    fn awake(&self, sleeping: usize) -> usize {
        self.tally.available - sleeping
    }

    /// The threads that are awake, and are in no join.
    #[inline]
    fn unhindered(&self, sleeping: usize) -> usize {
        self.awake(sleeping) - self.tally.held_up - self.tally.standing_by
    }

    fn with_status(&self, status: Status) -> Vec<WorkerId> {
        let all = ids(0..self.members.len());
        all.filter(|&id| self.member(id).status == status).collect()
    }

    #[inline]
    fn member(&self, id: WorkerId) -> Member {
        self.members.get(id.index()).copied().unwrap_or_default()
    }

    fn set_status(&mut self, id: WorkerId, status: Status) {
        if self.members.len() <= id.index() {
            self.members.resize(id.index() + 1, Member::default());
        }
        self.update(id, |member| member.status = status);
    }

    #[inline]
    fn update(&mut self, id: WorkerId, change: impl FnOnce(&mut Member)) {
        let is_regular = self.is_regular(id);
        if let Some(member) = self.members.get_mut(id.index()) {
            self.tally.add(member, is_regular, -1);
            change(member);
            self.tally.add(member, is_regular, 1);
        }
    }
}

fn ids(indices: core::ops::Range<usize>) -> impl Iterator<Item = WorkerId> {
    indices.map(WorkerId::from_index)
}
