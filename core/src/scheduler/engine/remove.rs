//! Ending queued tasks without running them: to cancel, clear or shed them.
//!
//! A task is *dead* if its token is cancelled or its deadline has passed. To *shed* is to end those.
//!
//! Dropping a closure may block, even on another of those tasks. So all are first *doomed*: counted,
//! and taken out of their lanes. Whoever then comes to a doomed task ends it, its own waiter included.

use super::room::RoomEvent;
use super::run::counter_of_refusal;
use super::state::{Queues, State, Task, TaskKey, TaskSlot};
use super::{Cause, Driver, Engine};
use crate::scheduler::storage::{Buffer, Completion, Limits};
use crate::{Instant, RejectReason, TaskError, TaskStatus};

/// Which waiting tasks to doom.
#[derive(Clone, Copy)]
enum Doom {
    /// Those that arrived up to this number.
    Through(u64),
    /// Those whose token is cancelled, or whose deadline is no later than this.
    DeadAt(Instant),
}

impl Doom {
    /// `Cancelled` or `Expired`, if the task in `slot` is one of them.
    fn reason<B: Buffer>(self, slot: &TaskSlot<B>) -> Option<RejectReason> {
        match self {
            Self::Through(last) => (slot.sequence() <= last).then_some(RejectReason::Cancelled),
            Self::DeadAt(now) => slot.item.limits.as_ref()?.check(|| now).err(),
        }
    }
}

/// What became of the task in one slot.
enum Scanned {
    Doomed(Option<&'static dyn Completion>),
    /// The slot's task was left alone, and has this deadline. It is `NEVER` if no task waits there.
    Spared(Instant),
    /// Neither this slot nor any later one has ever been used.
    End,
}

impl<Q: Queues + ?Sized> State<Q> {
    /// Dooms the task that waits in a slot, if `doom` picks it.
    fn doom(&mut self, worker: usize, index: usize, doom: Doom) -> Scanned {
        let queue = self.queues.get(worker);
        if index >= queue.tasks.peak_len() {
            return Scanned::End;
        }
        let Some(slot) = queue.tasks.slot(index).filter(|slot| slot.lane().is_some()) else {
            return Scanned::Spared(Instant::NEVER);
        };
        let Some(reason) = doom.reason(slot) else {
            return Scanned::Spared(Limits::deadline_of(&slot.item.limits));
        };
        slot.has_expired = reason == RejectReason::Expired;
        let completion = slot.item.job.completion();
        queue.doomed += 1;
        queue.count(counter_of_refusal(reason));
        queue.tasks.doom(index);
        Scanned::Doomed(completion)
    }

    /// Frees a slot that is in use, if its task is doomed, and says why it is.
    fn take_doomed(
        &mut self,
        worker: usize,
        index: usize,
        into: &mut Task<Q::Buffer>,
    ) -> Option<TaskError> {
        let queue = self.queues.get(worker);
        let error = match queue.tasks.slot(index)? {
            slot if slot.lane().is_some() => return None,
            slot if slot.has_expired => TaskError::Expired,
            _ => TaskError::Cancelled,
        };
        queue.doomed -= 1;
        self.remove(worker, index, into);
        Some(error)
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    const EXPIRE: fn(&Engine<'_, D>, Instant) = |engine, now| engine.expire(now);
    const SHED: fn(&Engine<'_, D>) = |engine| {
        engine.doom_dead();
        engine.end_doomed(&mut || ());
    };

    /// Must be called before a task that has limits is submitted.
    #[inline(always)]
    pub(super) fn link_limits(&self) {
        if self.shared.linked.expire.get().is_none() {
            self.link_limits_once();
        }
    }

    #[cold]
    fn link_limits_once(self) {
        self.link_context();
        self.link_timed();
        self.shared.linked.shed.set(const { &Self::SHED });
        // Set last: `link_limits` checks only this pointer, and assumes that the others are set.
        self.shared.linked.expire.set(const { &Self::EXPIRE });
    }

    /// Ends the tasks that are dead or doomed. Returns false if there can have been none.
    pub(crate) fn shed(&self) -> bool {
        let shed = self.shared.linked.shed.get();
        shed.map(|shed| shed(self)).is_some()
    }

    /// As [`clear`](Self::clear), and the tasks that have started are asked to stop.
    pub(crate) fn cancel_all(&self) -> usize {
        self.cancel_through(self.lock(|state| {
            state.cancelled_through = state.sequence;
            state.sequence
        }))
    }

    /// Cancels every queued task, and returns how many.
    pub(crate) fn clear(&self) -> usize {
        self.cancel_through(self.lock(|state| state.sequence))
    }

    fn cancel_through(&self, last: u64) -> usize {
        self.shared.linked.shed.set(const { &Self::SHED });
        let (count, _) = self.doom_all(Doom::Through(last));
        self.tell_producers(RoomEvent::TaskMayDie);
        self.end_doomed(&mut || ());
        count
    }

    /// Ends a task if it is still queued. Returns whether that was as cancelled: it may have expired first.
    pub(crate) fn cancel(&self, key: TaskKey) -> bool {
        self.end_one(key, Doom::Through(u64::MAX)) == Some(TaskStatus::Cancelled)
    }

    /// Ends a queued task if it is dead or doomed, and returns whether it did.
    pub(crate) fn end_if_dead(&self, key: TaskKey, deadline: Instant) -> bool {
        let now = match deadline {
            Instant::NEVER => Instant::ZERO,
            _ => self.driver.now(),
        };
        self.end_one(key, Doom::DeadAt(now)).is_some()
    }

    /// What a worker does once the earliest deadline has passed.
    fn expire(&self, now: Instant) {
        self.lock(|state| state.expiry.begin_scan());
        let (_, earliest) = self.doom_all(Doom::DeadAt(now));
        self.lock(|state| state.expiry.end_scan(earliest));
        D::notify(self, Cause::Busy);
        self.end_doomed(&mut || ());
    }

    /// Dooms the tasks that are dead. Returns a time before which no other expires.
    pub(super) fn doom_dead(&self) -> Instant {
        let live_until = self.lock(|state| state.expiry.all_live_until());
        if live_until == Instant::NEVER {
            return live_until;
        }
        let now = self.driver.now();
        if now < live_until {
            return live_until;
        }
        let (_, earliest) = self.doom_all(Doom::DeadAt(now));
        earliest
    }

    /// Looks at one slot in each critical section. Returns how many tasks it doomed, and the earliest
    /// deadline of the rest.
    fn doom_all(&self, doom: Doom) -> (usize, Instant) {
        let (mut count, mut earliest) = (0, Instant::NEVER);
        for worker in 0..D::Queues::COUNT {
            for slot in 0.. {
                match self.lock(|state| state.doom(worker, slot, doom)) {
                    Scanned::End => break,
                    Scanned::Spared(deadline) => earliest = earliest.min(deadline),
                    Scanned::Doomed(completion) => {
                        count += 1;
                        if let Some(completion) = completion {
                            completion.wake(self);
                        }
                    }
                }
            }
        }
        (count, earliest)
    }

    /// Ends every doomed task. `before_drop` is called each time, once the slot is free.
    pub(super) fn end_doomed(&self, before_drop: &mut dyn FnMut()) {
        let mut task = Task::vacant();
        while let Some(error) = self.lock(|state| {
            let (worker, slot) = (0..D::Queues::COUNT).find_map(|worker| {
                Some((worker, state.queues.get(worker).tasks.first_doomed()?))
            })?;
            state.take_doomed(worker, slot, &mut task)
        }) {
            self.tell_producers(RoomEvent::SlotFreed);
            D::notify(self, Cause::Removal);
            before_drop();
            self.end_unstarted(&mut task, error);
        }
    }

    /// Ends one task, if it is doomed or `doom` picks it, and says how it ended.
    fn end_one(&self, key: TaskKey, doom: Doom) -> Option<TaskStatus> {
        let mut task = Task::vacant();
        let error = self.lock(|state| {
            state.find(key)?;
            state.doom(key.worker, key.slot, doom);
            state.take_doomed(key.worker, key.slot, &mut task)
        })?;
        let status = error.status();
        self.tell_producers(RoomEvent::SlotFreed);
        D::notify(self, Cause::Removal);
        self.end_unstarted(&mut task, error);
        Some(status)
    }
}
