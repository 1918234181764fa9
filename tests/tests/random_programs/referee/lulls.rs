//! Nobody is left waiting while what they wait for is possible.
//!
//! The clock moves only when every thread sleeps, so whoever is still waiting then needs an excuse.
//! A lost wake shows here even if a later event happens to mend it.

use std::time::Duration;

use millpond::RejectionPolicy::EvictLowest;

use super::{Doing, Ending, Record, Referee, State, Wait, ensure};
use crate::program::{Call, Id, Kind, Op, Setting, Task};

impl Referee {
    /// Nothing has happened since the last event, and it is now `end`.
    pub(super) fn check_lull(&self, end: Duration) {
        self.check_queues();
        self.check_permits(end);
        // With no thread to keep time, a deadline waits until a worker is between tasks.
        if !self.program.setup.refused_threads.is_empty() {
            return;
        }
        for (id, record) in self.records.iter().enumerate() {
            let task = &self.program.tasks[id];
            // Any other waiter may have to wait for its permit or its turn too.
            let is_free =
                task.place.is_none() && self.has_spares() && record.state == State::Running;
            if record.state != State::Ended && (task.call == Call::Client || is_free) {
                self.check_waiter(id, end);
            }
        }
    }

    /// Whether the task is waiting, and lost its last chance to run before `end`.
    fn is_dead(&self, id: Id, end: Duration) -> bool {
        let is_watched = self.program.setup.kind != Kind::Static;
        let is_late = self.expiry(id).is_some_and(|it| it < end);
        matches!(self.records[id].state, State::Waiting | State::Suspended)
            && (is_late || is_watched && self.is_token_cancelled(id))
    }

    fn check_queues(&self) {
        for (id, _, record) in self.queued() {
            ensure!(
                self,
                !record.is_doomed,
                "task {id} survived a cancel or a clear"
            );
            if let Some(other) = record
                .passed_by
                .filter(|_| !self.is_dead(id, self.now.time))
            {
                ensure!(self, false, "task {other} went ahead of task {id}");
            }
            for bound in self.bounds(id) {
                let held = self.queued().filter(|&(other, it, _)| {
                    let is_covered = bound.place.is_some() || it.place.is_none();
                    let is_here = bound.pin.is_none() || it.pin == bound.pin;
                    it.call.is_bounded()
                        && is_covered
                        && is_here
                        && self.is_within(other, bound.place)
                });
                // Whoever evicts a task that entered past the bound takes its place.
                let evicted = self.tasks().filter(|(_, task, it)| {
                    let is_unseen = matches!(task.call, Call::Part | Call::Every(_));
                    let evicts = |it: &Task| self.program.rules(it.place).rejection == EvictLowest;
                    let may_have_been = is_unseen && self.tasks().any(|(_, it, _)| evicts(it));
                    !task.call.is_bounded()
                        && (it.causes.contains(&Ending::Evicted) || may_have_been)
                });
                let room = bound
                    .limit
                    .most
                    .saturating_mul(bound.queues)
                    .saturating_add(evicted.count());
                ensure!(
                    self,
                    held.count() <= room,
                    "the queue of task {id} is past its bound"
                );
            }
        }
    }

    fn check_permits(&self, end: Duration) {
        let (setup, threads) = (&self.program.setup, self.limits[&Setting::Threads]);
        let on_workers = || self.running().filter(|(.., it)| it.worker.is_some());
        let fresh = on_workers().filter(|(_, task, it)| {
            !it.has_paused
                && !it.is_wanted
                && !it.is_in_the_way
                && !it.may_be_inline
                && task.call != Call::Future
        });
        let most = threads.most * (1 + usize::from(setup.overtake_after.is_some()));
        ensure!(
            self,
            fresh.count() <= most,
            "more tasks ran than there are permits"
        );

        let is_computing = |it: &Record| it.doing == Doing::Computing && it.blocking_depth == 0;
        let busy = on_workers().filter(|(.., it)| is_computing(it)).count();
        // The thread that runs a split may be waiting for its other parts, unseen.
        let is_split = self
            .tasks()
            .any(|(_, task, it)| task.call == Call::Part && it.returned.is_none());
        let keeps_permits = !self.has_spares() && (is_split || busy < on_workers().count());
        if busy >= threads.current || keeps_permits {
            return;
        }
        for (id, task, record) in self.tasks() {
            let is_ready = match (record.state, &record.doing) {
                (State::Running, Doing::Yielding) => {
                    ensure!(self, false, "task {id} stayed parked beside a free permit");
                    continue;
                }
                (State::Waiting, _) if task.call.is_timed() => {
                    record.due < end && !record.is_doomed && !self.is_stopping()
                }
                (State::Waiting, _) => record.returned.is_some(),
                (State::Suspended, Doing::Computing) => true,
                (State::Suspended, Doing::Sleeping(due)) => *due < end && !self.is_stopping(),
                (State::Suspended, Doing::Waiting(ids, _)) => {
                    ids.iter().any(|&it| self.records[it].drops > 0)
                }
                _ => false,
            };
            let has_turn = self.program.path(task.place).all(|group| {
                // A loop holds a turn while its caller is between items.
                let holders = self.tasks().filter(|&(id, task, it)| {
                    let is_part = task.call == Call::Part && it.returned.is_none();
                    (it.state == State::Running || is_part) && self.is_within(id, Some(group))
                });
                holders.count() < self.limits[&Setting::Cap(group)].current
            });
            let has_thread = match task.pin {
                Some(_) => !is_split && on_workers().all(|(.., it)| it.worker != task.pin),
                None => {
                    setup.sharing || task.place.is_some() || !is_split && on_workers().count() == 0
                }
            };
            let can_start = is_ready && has_turn && has_thread && !self.is_dead(id, end);
            ensure!(self, !can_start, "task {id} waited beside a free permit");
        }
    }

    fn check_waiter(&self, me: Id, end: Duration) {
        match self.records[me].doing {
            Doing::Waiting(ref ids, wait) => {
                let is_over = |&id: &Id| self.records[id].drops > 0 || self.is_dead(id, end);
                let is_client = self.program.tasks[me].call == Call::Client;
                let is_late = match wait {
                    Wait::Join => is_over(&ids[0]),
                    Wait::Until(limit) => is_over(&ids[0]) || limit < end,
                    Wait::Next => is_client && ids.iter().any(is_over),
                    Wait::Scope => is_client && ids.iter().all(is_over),
                    Wait::Split => false,
                };
                // Nothing watches the clock for a task that is awaited on a static scheduler.
                let is_static = self.program.setup.kind == Kind::Static;
                let is_awaited = self.program.tasks[me].body.contains(&Op::Await(ids[0]));
                let is_excused = is_static && is_awaited && self.records[ids[0]].drops == 0;
                ensure!(
                    self,
                    !is_late || is_excused,
                    "the wait of task {me} for {ids:?} ended late"
                );
            }
            Doing::Calling(id) if self.records[id].state == State::Waiting => {
                let task = &self.program.tasks[id];
                ensure!(
                    self,
                    !self.is_dead(id, end),
                    "dead task {id} waited for room"
                );
                // In a group, it may be waiting for a turn to run on its caller.
                if task.place.is_none() || task.call == Call::WhenReady {
                    let is_welcome = task.allow_after_stop || self.is_follow_up(id);
                    ensure!(
                        self,
                        is_welcome || !self.is_stopping(),
                        "task {id} waited for room in a stopped pool"
                    );
                    let is_full = self.may_be_full(id, |it| it.state == State::Waiting);
                    ensure!(self, is_full, "task {id} waited for room that was there");
                }
            }
            _ => {}
        }
    }
}
