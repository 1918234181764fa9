//! Changing the staff, and telling whoever must know.

use alloc::vec::Vec;

use super::hooks::Hooks;
use super::local::Seat;
use super::parts::{Engine, State};
use crate::backlog::{Backlog, Lanes, Queue};
use crate::state::{Duty, Roused};
use crate::{Platform, WorkerId};

/// While it lasts, its worker may run a task that is pinned to one queue.
pub struct Tenure<'a, B: Backlog, H: Hooks<B>> {
    engine: &'a Engine<B, H>,
    /// The worker whose own queue that is, if it could otherwise be made to give it up.
    holder: Option<WorkerId>,
}

impl<B: Backlog, H: Hooks<B>> Drop for Tenure<'_, B, H> {
    #[inline]
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            (self.engine.state).with(|state| state.elastic.staff.release_own_queue(holder));
            self.engine.free_if_awaited(holder);
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Makes a `change` to the staff, and wakes whom it must. If it may open a vacancy, the caller must
    /// then look for work to offer.
    #[inline]
    pub(super) fn change_staff<R>(&self, change: impl FnOnce(&mut State<B>) -> R) -> R {
        let (result, roused) = (self.state).with(|state| (change(state), self.publish(state)));
        if !roused.is_empty() {
            self.unpark_roused(roused);
        }
        result
    }

    #[inline]
    fn publish(&self, state: &mut State<B>) -> Vec<Roused> {
        let mut roused = state.elastic.staff.settle(self.idle.sleeping());
        if !roused.is_empty() {
            roused.retain(|&thread| match thread {
                Roused::FromRest(_) => {
                    self.idle.start_searching();
                    true
                }
                Roused::IfAsleep(id) => self.idle.wake(&mut state.timekeeping, id),
            });
        }
        let staff = &state.elastic.staff;
        let notices = staff.notices();
        (self.bulletin).post(notices, || self.backlog.divert(notices.divert()));
        self.idle.set_vacancy(staff.has_vacancy());
        roused
    }

    #[cold]
    fn unpark_roused(&self, roused: Vec<Roused>) {
        for Roused::FromRest(id) | Roused::IfAsleep(id) in roused {
            if let Some(thread) = self.thread_of(id) {
                B::Platform::unpark(&thread);
            }
        }
    }

    /// Fills a vacancy, if there is one. If the platform refuses, the work waits for a thread that is busy.
    #[cold]
    pub(super) fn call_spare(&self) {
        let hired = self.change_staff(|state| {
            let is_open = !state.lifecycle.is_closed();
            let spare = is_open.then(|| state.elastic.staff.call_spare())??;
            spare.is_new.then(|| self.expect_thread(state, spare.id))?;
            Some(spare.id)
        });
        if let Some(id) = hired {
            self.hooks.spawn_spare(id);
        }
    }

    /// Counts the thread `id`, which is about to be started, and gives it a seat.
    pub(super) fn expect_thread(&self, state: &mut State<B>, id: WorkerId) {
        state.lifecycle.add_worker();
        if let Some(index) = id.index().checked_sub(self.worker_count()) {
            self.added_seats.reach(index, Seat::new);
            self.idle.add_flag(index);
        }
    }

    /// Whether the queue of `owner` has work that only its keeper may run.
    pub(super) fn has_pinned_work(&self, owner: WorkerId) -> bool {
        !(self.queue_of(owner).occupied() & !Lanes::UNPINNED).is_empty()
            || self.backlog.has_begun_work(Some(owner))
    }

    /// Whether `worker`, the caller, may run what is pinned to the queue of `owner`.
    pub(super) fn keeps(&self, worker: WorkerId, owner: WorkerId) -> bool {
        let keeps = |State { elastic, .. }: &mut State<B>| {
            elastic.staff.keeps(elastic.principal_of(worker), owner)
        };
        match self.may_keep_others(worker) {
            true => self.state.with(keeps),
            false => worker == owner,
        }
    }

    fn may_keep_others(&self, worker: WorkerId) -> bool {
        self.bulletin.notices().has_ownerless() || self.is_added(worker)
    }

    /// What `worker`, the caller, must hold to help with a task that is pinned to the queue of `owner`.
    pub fn tenure(&self, worker: WorkerId, owner: WorkerId) -> Option<Tenure<'_, B, H>> {
        let holder = if self.may_keep_others(worker) {
            self.state.with(|State { elastic, .. }| {
                let keeper = elastic.principal_of(worker);
                elastic.staff.keeps(keeper, owner).then(|| {
                    let holder = Some(keeper).filter(|&keeper| keeper == owner);
                    holder.inspect(|&holder| elastic.staff.hold_own_queue(holder))
                })
            })?
        } else {
            (worker == owner).then_some(None)?
        };
        Some(Tenure {
            engine: self,
            holder,
        })
    }

    /// Lets others visit the queue of `owner`, if that is awaited while its worker visits another. The
    /// task that it has taken there may be waiting for the waiter.
    pub(super) fn free_if_awaited(&self, owner: WorkerId) {
        if self.bulletin.notices().has_ownerless()
            && !self.is_added(owner)
            && self.change_staff(|state| state.elastic.staff.free_if_awaited(owner))
            && self.idle.work_for_sleeper(|| self.has_pinned_work(owner))
        {
            self.call_visitor(owner);
        }
    }

    /// Whether `worker`, which is between tasks, may start one without reporting first.
    pub(super) fn may_work(&self, worker: WorkerId) -> bool {
        let duty =
            |state: &mut State<B>| (state.elastic.staff).duty_of(worker, self.idle.sleeping());
        !self.bulletin.notices().must_report() || self.state.with(duty) == Duty::Work
    }

    /// Those to join at the end, beside the ones that now have the built ids.
    pub(crate) fn added_threads(&self) -> impl Iterator<Item = <B::Platform as Platform>::Thread> {
        let seated = (self.added_seats.iter()).filter_map(|seat| seat.thread.with(|it| it.clone()));
        seated.chain(self.state.with(|state| state.elastic.last_ended.clone()))
    }
}
