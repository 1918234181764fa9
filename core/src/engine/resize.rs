//! Changing the thread count, and the first and last steps of a thread that comes or goes.

use alloc::vec::Vec;
use core::mem;

use super::hooks::Hooks;
use super::parts::{Engine, State};
use crate::backlog::{Backlog, QueueId};
use crate::state::Staff;
use crate::{Platform, WorkerId};

/// Why the thread count is as it was.
pub enum ResizeError<E> {
    /// Its workers do not share work.
    Isolated,
    Stopped,
    Spawn(E),
}

/// Lets the next resize begin when it is dropped.
struct Turn<'a, B: Backlog, H: Hooks<B>>(&'a Engine<B, H>);

impl<B: Backlog, H: Hooks<B>> Drop for Turn<'_, B, H> {
    fn drop(&mut self) {
        let (dismissed, waiting) = self.0.change_staff(|state| {
            let elastic = &mut state.elastic;
            (elastic.staff.dismiss_hired(), elastic.resizers.take())
        });
        dismissed.into_iter().for_each(|id| self.0.unpark(id));
        waiting.iter().flatten().for_each(B::Platform::unpark);
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Lets threads come and go. It must be called before the start.
    pub fn make_elastic(&self, max_spares: usize) {
        let staff = Staff::new(self.seats.as_ref().len(), max_spares);
        self.state.with(|state| state.elastic.staff = staff);
    }

    /// New threads wait until `spawn` has started them all, so that a failure leaves no trace.
    pub(crate) fn resize<E>(
        &self,
        count: usize,
        spawn: impl Fn(WorkerId) -> Result<(), E>,
    ) -> Result<(), ResizeError<E>> {
        if self.policies().isolates_workers() {
            return Err(ResizeError::Isolated);
        }
        let _turn = self.wait_for_turn();
        // It goes round again in case a thread that it had counted on has ended.
        loop {
            let (to_start, to_release) =
                self.change_staff(|state| self.try_resize(state, count))?;
            if to_start.is_empty() {
                to_release.into_iter().for_each(|id| self.unpark(id));
                self.offer_work(QueueId::FIRST.owner());
                return Ok(());
            }
            for (started, &id) in to_start.iter().enumerate() {
                if let Err(error) = spawn(id) {
                    self.never_came(&to_start[started..]);
                    return Err(ResizeError::Spawn(error));
                }
            }
        }
    }

    /// Returns the threads that are still to be started, or else those that may now go ahead.
    fn try_resize<E>(
        &self,
        state: &mut State<B>,
        count: usize,
    ) -> Result<(Vec<WorkerId>, Vec<WorkerId>), ResizeError<E>> {
        if self.is_stopped() {
            return Err(ResizeError::Stopped);
        }
        let to_start = state.elastic.staff.hire(count);
        if !to_start.is_empty() {
            (to_start.iter()).for_each(|&id| self.expect_thread(state, id));
            return Ok((to_start, Vec::new()));
        }
        self.bulletin.set_count(count);
        Ok((to_start, state.elastic.staff.set_count(count)))
    }

    fn wait_for_turn(&self) -> Turn<'_, B, H> {
        let me = self.platform.current();
        let must_wait = |state: &mut State<B>| match &mut state.elastic.resizers {
            Some(waiting) => {
                waiting.push(me.clone());
                true
            }
            free => free.replace(Vec::new()).is_some(),
        };
        while self.state.with(must_wait) {
            self.platform.park(&me, None);
        }
        Turn(self)
    }

    /// The platform has refused these threads.
    pub(crate) fn never_came(&self, ids: &[WorkerId]) {
        self.change_staff(|state| {
            for &id in ids {
                state.elastic.staff.vacate(id);
                state.elastic.errands.remove(&id);
                state.lifecycle.remove_worker();
            }
        });
        self.notice_idleness(|_| ());
    }

    /// The first thing that an added thread does. Returns whether it is to be a worker.
    pub(crate) fn arrive(&self, id: WorkerId) -> bool {
        let me = self.platform.current();
        self.seat(id).thread.with(|it| *it = Some(me.clone()));
        loop {
            let mut verdict = None;
            self.end_early_if(|staff| {
                verdict = staff.arrive(id);
                verdict == Some(false)
            });
            match verdict {
                Some(stays) => return stays,
                None => self.platform.park(&me, None),
            }
        }
    }

    /// The last thing that a worker does if it leaves before the pool closes. Returns false if it is
    /// to start afresh instead.
    pub(crate) fn retire(&self, id: WorkerId) -> bool {
        self.contain(&mut || self.hooks.on_thread_stop(id));
        self.end_early_if(|staff| staff.depart(id))
    }

    /// Returns whether the calling thread `ends`. Each joins the last, so at most one is left unjoined.
    fn end_early_if(&self, ends: impl FnOnce(&mut Staff) -> bool) -> bool {
        let me = Some(self.platform.current());
        let before = self.change_staff(|state| {
            ends(&mut state.elastic.staff).then(|| {
                state.lifecycle.remove_worker();
                mem::replace(&mut state.elastic.last_ended, me)
            })
        });
        let Some(before) = before else {
            return false;
        };
        self.notice_idleness(|_| ());
        before.iter().for_each(|thread| self.platform.join(thread));
        true
    }
}
