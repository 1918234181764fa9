//! Waking the producers that wait for room, as their rooms decide.

use super::hooks::Hooks;
use super::parts::{Engine, RoomDuties};
use crate::Instant;
use crate::backlog::{Backlog, Queue, QueueId, Reach};
use crate::state::Grant;
use crate::sync::Rank;
use crate::sync::atomic::Ordering::Relaxed;

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Comes before a producer waits.
    pub(super) fn expect_room_duties(&self) {
        self.room_duties.set(&RoomDuties {
            hand_out_places: Self::hand_out_places_in,
            pass_turns_on: Self::pass_turns_on,
            wake_all: |engine| {
                let rooms = engine
                    .rooms_for(Reach::All)
                    .map(|reach| engine.queues().room(reach));
                rooms.for_each(|room| room.wake_all(&|waker| engine.wake_task(waker)));
            },
        });
    }

    /// Places may have come free in `queues`.
    #[inline]
    pub(super) fn made_room(&self, queues: Reach) {
        if self.producers.any_waiting()
            && let Some(duties) = self.room_duties.get()
        {
            (duties.hand_out_places)(self, queues);
        }
    }

    fn hand_out_places_in(&self, queues: Reach) {
        self.rooms_for(queues)
            .for_each(|reach| self.hand_out_places(reach, None));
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
    fn pass_turns_on(&self) {
        while self.producers.claim_lapsing() {
            let lapsed = self
                .rooms_for(Reach::All)
                .filter(|&reach| self.queues().room(reach).lapse());
            lapsed.for_each(|reach| self.move_line_up(reach));
        }
    }

    /// A task in `queue` has died, or will sooner than its producers have been told.
    pub fn nudge_producers(&self, queue: QueueId) {
        self.rooms_for(Reach::Only(queue))
            .for_each(|reach| self.nudge(reach));
    }

    fn nudge(&self, reach: Reach) {
        if let Some(wake) = self.queues().room(reach).nudge() {
            wake.wake(&|waker| self.wake_task(waker));
        }
    }

    /// Has every waiting producer see whether the pool still admits it.
    pub(super) fn wake_all_producers(&self) {
        if let Some(duties) = self.room_duties.get() {
            (duties.wake_all)(self);
        }
    }

    pub(super) fn next_deadline(&self, reach: Reach) -> Instant {
        if self.limits_used.load(Relaxed) {
            self.queues().next_deadline(reach)
        } else {
            Instant::NEVER
        }
    }

    /// The rooms whose producers may enter any of `queues`.
    fn rooms_for(&self, queues: Reach) -> impl Iterator<Item = Reach> {
        self.queues()
            .ids(queues)
            .map(Reach::Only)
            .chain([Reach::All])
    }
}
