//! Waking the producers that wait for room, as their rooms decide.

use super::hooks::Hooks;
use super::parts::Engine;
use crate::Instant;
use crate::backlog::{Backlog, Queue, QueueId, Reach};
use crate::state::Grant;
use crate::sync::Rank;
use crate::sync::atomic::Ordering::Relaxed;

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Places have come free in `queue`.
    #[inline]
    pub(super) fn made_room(&self, queue: QueueId) {
        if self.producers.any_waiting() {
            self.hand_out_places_in(queue);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn hand_out_places_in(&self, queue: QueueId) {
        for reach in [Reach::Only(queue), Reach::All] {
            self.hand_out_places(reach, None);
        }
    }

    /// Gives as many sleepers a turn as places are free. The `caller`, if among them, is awake.
    pub(super) fn hand_out_places(&self, reach: Reach, caller: Option<Rank>) {
        let queues = self.queues();
        let room = queues.room(reach);
        while room.has_sleepers()
            && let Some(Grant { to, wake }) = room.grant(|held| queues.has_more_free(reach, held))
        {
            if Some(to) == caller {
                continue;
            }
            if let Some(wake) = wake {
                wake.wake(&|waker| self.wake_task(waker));
            }
            if to.is_future {
                self.producers.future_got_turn();
                self.announce_work(QueueId::FIRST.owner());
            }
        }
    }

    /// A producer has given up its turn or its place, which may have been the first.
    pub(super) fn move_line_up(&self, reach: Reach) {
        self.hand_out_places(reach, None);
        let queues = self.queues();
        let needs_watching = || {
            queues
                .ids(reach)
                .any(|queue| queues.get(queue).needs_watching())
        };
        if queues.room(reach).has_sleepers() && self.limits_used.load(Relaxed) && needs_watching() {
            self.nudge(reach);
        }
    }

    /// Passes on the turns of futures that have not used them.
    pub(super) fn pass_turns_on(&self) {
        for reach in self.every_reach() {
            if self.queues().room(reach).lapse() {
                self.move_line_up(reach);
            }
        }
    }

    /// A task in `queue` has died, or will sooner than its producers have been told.
    pub fn nudge_producers(&self, queue: QueueId) {
        [Reach::Only(queue), Reach::All]
            .into_iter()
            .for_each(|reach| self.nudge(reach));
    }

    fn nudge(&self, reach: Reach) {
        if let Some(wake) = self.queues().room(reach).nudge() {
            wake.wake(&|waker| self.wake_task(waker));
        }
    }

    /// Has every waiting producer see whether the pool still admits it.
    pub(super) fn wake_all_producers(&self) {
        for reach in self.every_reach() {
            self.queues()
                .room(reach)
                .wake_all(&|waker| self.wake_task(waker));
        }
    }

    pub(super) fn next_deadline(&self, reach: Reach) -> Instant {
        if self.limits_used.load(Relaxed) {
            self.queues().next_deadline(reach)
        } else {
            Instant::NEVER
        }
    }

    pub(super) fn every_reach(&self) -> impl Iterator<Item = Reach> {
        self.queues()
            .ids(Reach::All)
            .map(Reach::Only)
            .chain([Reach::All])
    }
}
