//! When, where and in what order a task may run.

use millpond::{QueuePolicy, RejectionPolicy};

use super::{Doing, Moment, Record, Referee, State, ensure};
use crate::program::{Call, Id, Kind, Rules, Setting, Task};

#[derive(Clone, Copy)]
enum First {
    Oldest,
    Newest,
}

impl Referee {
    /// Comes before each run of a closure, and the first poll of a future.
    pub(super) fn check_start(&mut self, id: Id) {
        let (task, record, now) = (&self.program.tasks[id], &self.records[id], self.now.time);
        if task.call == Call::Part {
            return;
        }
        ensure!(self, record.due <= now, "timer {id} ran early");
        let is_late = self.expiry(id).is_some_and(|it| it <= now);
        ensure!(self, !is_late, "task {id} started after its deadline");
        let is_cancelled = self.controls.iter().any(|it| {
            let is_past = |to: Moment| to < record.called || to.time < now;
            it.op.cancels_token_of(task) && it.to.is_some_and(is_past)
        });
        ensure!(
            self,
            !is_cancelled,
            "task {id} started after its token was cancelled"
        );

        use RejectionPolicy::{Block, CallerRuns};
        let may_run_inline = matches!(
            (task.call, self.program.rules(task.place).rejection),
            (Call::Scoped, _) | (Call::Post | Call::Submit, Block | CallerRuns)
        );
        let is_inline = may_run_inline && record.may_be_inline;
        let is_placed = record.worker.is_some() || is_inline || record.is_wanted;
        ensure!(self, is_placed, "task {id} ran on a client's thread");
        if !is_inline {
            self.check_admission(id);
        }
        let is_wanted_here = |it: &Task, record: &Record| {
            let is_unfinished = record.state == State::Waiting || record.returned.is_none();
            task.place.is_some() && it.place == task.place && record.is_wanted && is_unfinished
        };
        let is_in_the_way = self
            .tasks()
            .any(|(_, it, record)| is_wanted_here(it, record));
        self.records[id].is_in_the_way = is_in_the_way;
        self.check_order(id, is_inline);
    }

    /// Comes before each run and each poll.
    pub(super) fn check_entry(&self, id: Id) {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_home = task.pin.is_none() || task.pin == record.worker;
        ensure!(
            self,
            is_home,
            "task {id} ran away from the worker that it is pinned to"
        );
        self.check_exclusion(id);

        // A turn is lent only to futures, and to tasks that another waits for.
        let has_own_turn = |task: &Task, it: &Record| {
            !it.is_wanted
                && !it.is_in_the_way
                && !it.may_be_inline
                && !matches!(task.call, Call::Future | Call::Part)
        };
        for group in self
            .program
            .path(task.place)
            .filter(|_| has_own_turn(task, record))
        {
            let inside = self
                .running()
                .filter(|&(id, ..)| self.is_within(id, Some(group)));
            let turns = inside
                .filter(|(_, task, it)| has_own_turn(task, it))
                .count();
            let cap = self.limits[&Setting::Cap(group)].most;
            ensure!(
                self,
                turns <= cap,
                "group {group} gave task {id} a turn past its cap"
            );
        }
    }

    /// No more tasks compute at once than a cap, or a serial pool, allows.
    pub(super) fn check_exclusion(&self, id: Id) {
        let computing = || {
            self.running()
                .filter(|(.., it)| it.doing == Doing::Computing)
        };
        for group in self.program.path(self.program.tasks[id].place) {
            let count = computing()
                .filter(|&(id, ..)| self.is_within(id, Some(group)))
                .count();
            let cap = self.limits[&Setting::Cap(group)].most;
            ensure!(
                self,
                count <= cap,
                "{count} tasks computed at once in group {group}"
            );
        }
        let count = computing().filter(|(.., it)| it.worker.is_some()).count();
        let may_overlap = !self.is_serial() || self.has_blocked;
        ensure!(
            self,
            count <= 1 || may_overlap,
            "a serial pool ran {count} tasks at once"
        );
    }

    /// The earliest and the latest that a task can have entered its queue.
    fn arrival(&self, id: Id) -> (Moment, Option<Moment>) {
        let record = &self.records[id];
        let at = |tick| Moment {
            time: record.due,
            tick,
        };
        if self.program.tasks[id].call.is_timed() {
            (at(0), Some(at(u64::MAX)))
        } else {
            (record.called, record.returned)
        }
    }

    /// Which of its equals should have started in place of the task, if the referee can tell.
    fn arrival_order(&self, id: Id) -> Option<First> {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let (rules, now) = (self.program.rules(task.place), self.now.time);
        // When a task will have used a quarter of its time to wait, if it was queued at `from`.
        let behind_at = |id, from: Moment| {
            let to_wait = self.expiry(id)?.saturating_sub(from.time);
            Some(from.time + to_wait / 4)
        };
        let mut equals = self.tasks().filter(|&(other_id, other, other_record)| {
            let is_equal = rules.order != QueuePolicy::Priority || other.priority == task.priority;
            // A loop's helpers may stay queued after it, with the priority of its first part.
            let may_be_queued = is_equal && other_record.left.is_none_or(|at| at.time == now);
            other_id != id
                && other.place == task.place
                && (may_be_queued || other.call == Call::Part)
        });
        if rules.order == QueuePolicy::Lifo {
            Some(First::Newest)
        } else if !rules.adaptive_lifo {
            Some(First::Oldest)
        } else if record
            .returned
            .and_then(|at| behind_at(id, at))
            .is_some_and(|at| at < now)
        {
            // The oldest task decides, so nothing that the pool queues may be ahead of this one.
            let is_newer = |(_, other, other_record): (_, &Task, &Record)| {
                other.call.is_bounded() && record.returned < Some(other_record.called)
            };
            equals.all(is_newer).then_some(First::Newest)
        } else {
            let may_be_behind = |(other_id, other, other_record): (_, &Task, &Record)| {
                let behind_at = behind_at(other_id, other_record.called);
                other.call == Call::Part || behind_at.is_some_and(|at| at <= now)
            };
            (!equals.any(may_be_behind)).then_some(First::Oldest)
        }
    }

    fn check_order(&mut self, id: Id, is_inline: bool) {
        let (program, record) = (&self.program, &self.records[id]);
        let (setup, task) = (&program.setup, &program.tasks[id]);
        let Rules {
            order,
            adaptive_lifo,
            ..
        } = program.rules(task.place);
        let is_lane = order == QueuePolicy::Fifo
            && !adaptive_lifo
            && (task.place).is_some_and(|it| self.limits[&Setting::Cap(it)].most == 1);
        if let Some(first) = record.passed_by.filter(|_| is_lane) {
            ensure!(self, false, "task {first} overtook task {id} in a lane");
        }
        let is_out_of_turn = record.is_wanted || is_inline;
        let is_own = self.ancestors(id).any(|it| self.is_within(it, task.place));
        if is_out_of_turn && (!is_lane || is_own) || task.call.is_timed() && !is_lane {
            return;
        }
        // A worker past a lowered count runs only its pinned tasks, in turn with all other work.
        let is_retired = task.place.is_none()
            && record.worker >= Some(self.limits[&Setting::Threads].least)
            && (task.pin.is_some() || !setup.sharing);
        let precedes = |a, b| self.arrival(a).1.is_some_and(|to| to < self.arrival(b).0);
        let arrival_order = self.arrival_order(id);
        let passed = self.queued().filter(|&(other_id, other, it)| {
            if other.place != task.place || other.call.is_timed() && !is_lane {
                return false;
            }
            let is_in_sight =
                it.called.time < self.now.time && it.returned.unwrap().time < self.now.time;
            let has_one_queue = setup.kind == Kind::Cpu || task.place.is_some();
            let is_same_queue = has_one_queue
                || other.pin == task.pin && (setup.workers == 1 || task.pin.is_some());
            let is_in_reach = match other.pin {
                Some(_) => other.pin == record.worker,
                None => setup.sharing && !is_retired || is_same_queue,
            };
            match arrival_order {
                _ if order == QueuePolicy::Priority && other.priority != task.priority => {
                    other.priority > task.priority && is_in_reach && is_in_sight
                }
                Some(First::Oldest) => is_same_queue && precedes(other_id, id),
                Some(First::Newest) => is_same_queue && precedes(id, other_id) && is_in_sight,
                None => false,
            }
        });
        for other in Vec::from_iter(passed.map(|(other, ..)| other)) {
            self.records[other].passed_by = Some(id);
        }
    }

    pub fn pass_checkpoint(&mut self, id: Id, from: Moment, may_go_on: bool) {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        if matches!(task.call, Call::Part | Call::Client) {
            return;
        }
        let is_past = |now: Moment| {
            task.deadline
                .is_some_and(|it| record.called.time + it <= now.time)
        };
        let was_cancelled = self
            .controls
            .iter()
            .any(|it| it.op.cancels_token_of(task) && it.to.is_some_and(|to| to < from));
        let is_spent = |run_time| task.budget.is_some_and(|budget| budget <= run_time);
        let must_stop = is_past(from) || is_spent(record.least_run_time) || was_cancelled;
        let may_stop =
            is_past(self.now) || is_spent(record.most_run_time) || self.may_be_cancelled(id);
        ensure!(
            self,
            !(may_go_on && must_stop),
            "a checkpoint let task {id} go on"
        );
        ensure!(
            self,
            may_go_on || may_stop,
            "a checkpoint stopped task {id} for no reason"
        );

        // One that has been parked may be in a slice that it got regardless.
        let is_first = !record.has_passed_checkpoint;
        let is_plain = !record.is_wanted && !record.may_be_inline && record.blocking_depth == 0;
        let setup = &self.program.setup;
        let has_pins = !setup.sharing || self.tasks().any(|(_, it, _)| it.pin.is_some());
        let is_ranked = task.place.is_none() && setup.rules.order == QueuePolicy::Priority;
        let must_give_way = is_ranked && is_plain && is_first && !has_pins && self.has_spares();
        if must_give_way && may_go_on && from.time == self.now.time && !task.call.is_timed() {
            let urgent = self.queued().filter(|(_, other, it)| {
                let is_in_sight = it.returned.unwrap().time < from.time && !other.call.is_timed();
                other.place.is_none() && other.priority > task.priority && is_in_sight
            });
            for other in Vec::from_iter(urgent.map(|(other, ..)| other)) {
                self.records[other].passed_by = Some(id);
            }
        }
        self.records[id].has_passed_checkpoint = true;
    }
}
