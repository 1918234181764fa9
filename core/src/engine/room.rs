//! Waking the producers that wait for room, as their rooms decide.

use super::hooks::Hooks;
use super::inlet::Inlet;
use super::parts::{Engine, RoomDuties};
use crate::backlog::{Backlog, QueueId, Reach};
use crate::state::Grant;
use crate::sync::Rank;

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Comes before a producer waits.
    pub(super) fn expect_room_duties(&self) {
        self.room_duties.set(&RoomDuties {
            hand_out_places: |engine, reach| {
                engine.for_each_inlet(reach, |inlet| engine.hand_out_places(inlet, None))
            },
            pass_turns_on: Self::pass_turns_on,
            wake_all: |engine| {
                let wake_task = |waker| engine.wake_task(waker);
                engine.for_each_inlet(Reach::All, |inlet| engine.room(inlet).wake_all(&wake_task));
            },
        });
    }

    /// Places may have come free within `reach`.
    #[inline]
    pub fn made_room(&self, reach: Reach) {
        if self.producers.any_waiting()
            && let Some(duties) = self.room_duties.get()
        {
            (duties.hand_out_places)(self, reach);
        }
    }

    /// Gives as many sleepers a turn as places are free. The `caller`, if among them, is awake.
    pub(super) fn hand_out_places(&self, inlet: Inlet<'_, B::Platform>, caller: Option<Rank>) {
        let room = self.room(inlet);
        while room.has_sleepers()
            && let Some(Grant { to, wake }) = room.grant(|held| self.has_more_free(inlet, held))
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
    pub(super) fn move_line_up(&self, inlet: Inlet<'_, B::Platform>) {
        self.hand_out_places(inlet, None);
        if self.room(inlet).has_sleepers() && self.needs_watching(inlet) {
            self.nudge(inlet);
        }
    }

    /// Passes on the turns of futures that have not used them.
    fn pass_turns_on(&self) {
        if self.producers.claim_lapsing() {
            self.for_each_inlet(Reach::All, |inlet| {
                if self.room(inlet).lapse() {
                    self.move_line_up(inlet);
                }
            });
        }
    }

    /// A task in `queue` has died, or will sooner than its producers have been told.
    pub fn nudge_producers(&self, queue: QueueId) {
        self.for_each_inlet(Reach::Only(queue), |inlet| self.nudge(inlet));
    }

    fn nudge(&self, inlet: Inlet<'_, B::Platform>) {
        for wake in self.room(inlet).nudge(self.producers.any_threads()) {
            wake.wake(&|waker| self.wake_task(waker));
        }
    }

    /// Has every waiting producer see whether the pool still admits it.
    pub(super) fn wake_all_producers(&self) {
        if let Some(duties) = self.room_duties.get() {
            (duties.wake_all)(self);
        }
    }
}
