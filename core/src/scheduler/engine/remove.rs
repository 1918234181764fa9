//! Ending queued tasks without running them: to cancel, clear or shed them.
//!
//! Dropping a closure may block, even on another of those tasks. So all are first *doomed*: counted,
//! and taken out of their lanes. Whoever then comes to a doomed task ends it, its own waiter included.

use super::room::RoomEvent;
use super::run::counter_of_refusal;
use super::state::{Queues, State, Task, TaskSlot, Ticket};
use super::{Cause, Driver, Engine};
use crate::scheduler::storage::{Limits, Receipt};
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
    fn verdict<D: Driver + ?Sized>(self, slot: &TaskSlot<D::Buffer>) -> Option<RejectReason> {
        match self {
            Self::Through(last) => (slot.sequence() <= last).then_some(RejectReason::Cancelled),
            Self::DeadAt(now) => slot.item.limits.as_ref()?.check(|| now).err(),
        }
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    const EXPIRE: fn(&Engine<'_, D>, Instant) = |engine, now| engine.expire(now);
    const SHED: fn(&Engine<'_, D>) = |engine| {
        engine.doom_dead();
        engine.end_doomed(&mut || ());
    };

    /// Comes before a task that has limits is submitted.
    #[inline(always)]
    pub(super) fn link_limits(&self) {
        #[cold]
        fn link<D: Driver + ?Sized>(engine: Engine<'_, D>) {
            engine.link_context();
            engine.link_timed();
            engine.shared.linked.shed.set(const { &Engine::<D>::SHED });
            // Last, since it stands for them all.
            engine
                .shared
                .linked
                .expire
                .set(const { &Engine::<D>::EXPIRE });
        }
        if self.shared.linked.expire.get().is_none() {
            link(*self);
        }
    }

    /// Ends the tasks that are dead or doomed. Returns false if there can have been none.
    pub(crate) fn shed(&self) -> bool {
        let shed = self.shared.linked.shed.get();
        shed.map(|shed| shed(self)).is_some()
    }

    /// Cancels every queued task, and returns how many. If `flag_running`, those that have started
    /// are asked to stop.
    pub(crate) fn clear(&self, flag_running: bool) -> usize {
        self.shared.linked.shed.set(const { &Self::SHED });
        let last = self.lock(|state| {
            if flag_running {
                state.cancelled_through = state.last_sequence();
            }
            state.last_sequence()
        });
        let (count, _) = self.doom_all(Doom::Through(last));
        self.tell_producers(RoomEvent::TaskMayDie);
        self.end_doomed(&mut || ());
        count
    }

    /// Ends a task if it is still queued. Returns whether that was as cancelled: it may have expired first.
    pub(crate) fn cancel(&self, ticket: Ticket) -> bool {
        self.end_one(ticket, Doom::Through(u64::MAX)) == Some(TaskStatus::Cancelled)
    }

    /// Ends a queued task if it is dead or doomed, and returns whether it did.
    pub(crate) fn end_if_dead(&self, ticket: Ticket, deadline: Instant) -> bool {
        let now = match deadline {
            Instant::NEVER => Instant::ZERO,
            _ => self.driver.now(),
        };
        self.end_one(ticket, Doom::DeadAt(now)).is_some()
    }

    /// What a worker does once the earliest deadline has passed.
    fn expire(&self, now: Instant) {
        self.lock(|state| state.expiry.begin_recount());
        let (_, earliest) = self.doom_all(Doom::DeadAt(now));
        self.lock(|state| state.expiry.end_recount(earliest));
        D::notify(self, Cause::Busy);
        self.end_doomed(&mut || ());
    }

    /// Dooms the tasks that are dead. Returns a time before which no other expires.
    pub(super) fn doom_dead(&self) -> Instant {
        let live_until = self.lock(|state| state.expiry.all_live_until());
        if live_until == Instant::NEVER {
            return live_until;
        }
        match self.driver.now() {
            now if now < live_until => live_until,
            now => self.doom_all(Doom::DeadAt(now)).1,
        }
    }

    /// Looks at one slot in each critical section. Returns how many tasks it doomed, and the earliest
    /// deadline of the rest.
    fn doom_all(&self, doom: Doom) -> (usize, Instant) {
        let (mut count, mut earliest) = (0, Instant::NEVER);
        let (mut worker, mut slot) = (0, 0);
        let mut look = |state: &mut State<D::Queues>| {
            if slot == state.queues.get(worker).tasks.peak_len() {
                (worker, slot) = (worker + 1, 0);
                return (worker < state.queues.count()).then_some(None);
            }
            slot += 1;
            Some(Self::doom(state, worker, slot - 1, doom, &mut earliest))
        };
        while let Some(doomed) = self.lock(&mut look) {
            count += usize::from(doomed.is_some());
            doomed.flatten().inspect(|receipt| receipt.wake(self));
        }
        (count, earliest)
    }

    /// Dooms the task in a slot, and gives its receipt. If it is spared, `earliest` takes its deadline.
    fn doom(
        state: &mut State<D::Queues>,
        worker: usize,
        index: usize,
        doom: Doom,
        earliest: &mut Instant,
    ) -> Option<Option<&'static dyn Receipt>> {
        let queue = state.queues.get(worker);
        let slot = queue.tasks.slot(index).filter(|it| it.lane().is_some())?;
        let Some(reason) = doom.verdict::<D>(slot) else {
            let deadline = slot.item.limits.as_ref().map(Limits::deadline);
            *earliest = deadline?.min(*earliest);
            return None;
        };
        slot.has_expired = reason == RejectReason::Expired;
        queue.doomed += 1;
        queue.count(counter_of_refusal(reason));
        Some(queue.tasks.doom(index)?.job.receipt())
    }

    /// Ends every doomed task. `before_drop` is called each time, once the slot is free.
    pub(super) fn end_doomed(&self, before_drop: &mut dyn FnMut()) {
        let mut task = Task::vacant();
        while let Some(error) = self.lock(|state| {
            let (worker, slot) = (0..state.queues.count())
                .find_map(|at| Some((at, state.queues.get(at).tasks.first_doomed()?)))?;
            Self::take_doomed(state, worker, slot, &mut task)
        }) {
            self.tell_producers(RoomEvent::SlotFreed);
            D::notify(self, Cause::Removal);
            before_drop();
            self.dismiss(&mut task, error);
        }
    }

    /// Ends one task, if it is doomed or `doom` picks it, and says how it ended.
    fn end_one(&self, ticket: Ticket, doom: Doom) -> Option<TaskStatus> {
        let (mut task, mut unused) = (Task::vacant(), Instant::NEVER);
        let error = self.lock(|state| {
            state.find(ticket)?;
            Self::doom(state, ticket.worker, ticket.slot, doom, &mut unused);
            Self::take_doomed(state, ticket.worker, ticket.slot, &mut task)
        })?;
        let status = error.status();
        self.tell_producers(RoomEvent::SlotFreed);
        D::notify(self, Cause::Removal);
        self.dismiss(&mut task, error);
        Some(status)
    }

    /// Frees a slot that is in use, if its task is doomed, and says why it is.
    fn take_doomed(
        state: &mut State<D::Queues>,
        worker: usize,
        index: usize,
        into: &mut Task<D::Buffer>,
    ) -> Option<TaskError> {
        let queue = state.queues.get(worker);
        let slot = queue.tasks.slot(index).filter(|it| it.lane().is_none())?;
        let error = match slot.has_expired {
            true => TaskError::Expired,
            false => TaskError::Cancelled,
        };
        queue.doomed -= 1;
        state.remove(worker, index, into);
        Some(error)
    }
}
