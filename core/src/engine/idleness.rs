//! Noticing that nothing is queued or running, which closes a draining pool.

use core::pin::pin;

use super::hooks::Hooks;
use super::parts::{Engine, State};
use crate::backlog::{Backlog, Lanes};
use crate::state::Idleness;
use crate::sync::{Rank, Waiter, Wake};
use crate::{Instant, Platform, WorkerId, WouldDeadlock};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Makes a `change` that may leave the pool idle, and acts on it if so.
    pub(super) fn notice_idleness<R>(&self, change: impl FnOnce(&mut State<B>) -> R) -> R {
        if Self::IS_POLLED {
            // Only the worker knows whether it is in a task, so it must come and look.
            let (result, is_draining) = self
                .state
                .with(|state| (change(state), state.lifecycle.is_draining()));
            if is_draining {
                self.announce_work(WorkerId::from_index(0));
            }
            return result;
        }
        let (result, idleness) = self.state.with(|state| (change(state), self.settle(state)));
        if let Some(idleness) = idleness {
            self.announce_idleness(idleness);
        }
        result
    }

    // This and the next are apart from their generic caller, so that firmware has one copy.
    #[inline(never)]
    fn settle(&self, state: &mut State<B>) -> Option<Idleness> {
        // The look at every queue is spared when nobody cares.
        let matters = state.lifecycle.is_draining() || !self.idle_waiters.is_empty();
        (matters && self.is_quiet(state, self.idle.sleeping()))
            .then(|| state.lifecycle.settle(!state.timers.is_empty()))
    }

    #[inline(never)]
    pub(super) fn announce_idleness(&self, idleness: Idleness) {
        if idleness == Idleness::Closing {
            (0..self.worker_count()).for_each(|index| self.wake(WorkerId::from_index(index)));
            #[cfg(feature = "std")]
            self.change_staff(|state| state.elastic.staff.close());
            self.wake_all_producers();
        }
        self.idle_waiters.wake_threads();
    }

    fn is_quiet(&self, state: &State<B>, sleeping: usize) -> bool {
        #[cfg(feature = "std")]
        let sleeping = sleeping + state.elastic.staff.resting();
        (state.lifecycle).is_quiet(sleeping, || {
            !self.queues().hold(Lanes::ALL)
                && self.pending_in_groups() == 0
                && !self.backlog.has_begun_work(None)
        })
    }

    pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        if self.current_worker().is_some() {
            return Err(WouldDeadlock);
        }
        let me = self.platform.current();
        self.idle_waiters
            .wait_until(&self.platform, Instant::NEVER, || {
                let (quiet, next_due) = self.state.with(|state| {
                    (
                        self.is_quiet(state, self.idle.sleeping()),
                        state.timers.next_due(),
                    )
                });
                // A closure's `Drop` may call this in the middle of a removal, and cannot wait for that.
                quiet
                    && !next_due.has_passed(|| self.now())
                    && !self.removers.holds_only_others(&me)
            });
        Ok(())
    }

    /// Calls `f`, which takes tasks out of turn, so that `wait_idle` waits until they are counted.
    pub fn removing<R>(&self, f: impl FnOnce() -> R) -> R {
        let result = {
            let remover = pin!(Waiter::new(&self.removers, Rank::default()));
            remover
                .as_ref()
                .enlist(Wake::Thread(self.platform.current()));
            f()
        };
        // A worker may have gone to sleep believing that those tasks would still be run.
        self.notice_idleness(|_| ());
        result
    }
}
