//! Queues keep their bounds and their order.

use std::time::Duration;

use millpond::{QueuePolicy, RejectReason};

use crate::journal::{Journal, Record, Verdict, ensure};
use crate::program::{Call, Op, Program, Task};

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    let queues = Queues { program, journal };
    for time in journal.times() {
        queues.check_bounds(time)?;
    }
    for (id, ..) in queues.tasks() {
        queues.check_was_full(id)?;
        queues.check_order(id)?;
    }
    Ok(())
}

/// What the journal says of the places in the pool.
pub struct Queues<'a> {
    pub program: &'a Program,
    pub journal: &'a Journal,
}

impl Queues<'_> {
    pub fn tasks(&self) -> impl Iterator<Item = (usize, &Task, &Record)> {
        let pairs = self.program.tasks.iter().zip(&self.journal.tasks);
        pairs
            .enumerate()
            .map(|(id, (task, record))| (id, task, record))
    }

    /// The tasks that were queued when every thread had gone to sleep at `time`.
    pub fn waiting(&self, time: Duration) -> impl Iterator<Item = (usize, &Task)> {
        self.tasks().filter_map(move |(id, task, record)| {
            record.wait()?.outlasts(time).then_some((id, task))
        })
    }

    /// Every size that `queue` has had up to `time`.
    fn rooms(&self, queue: usize, time: Duration) -> impl Iterator<Item = usize> {
        let setup = self.program.setup;
        let steps = self.journal.steps.iter();
        let resizes = steps.filter_map(move |step| match step.op {
            Op::Resize { worker, bound } if worker == queue && step.span.from.time <= time => {
                Some(bound)
            }
            _ => None,
        });
        let bounds = resizes.chain([setup.max_queue_size]);
        bounds.map(move |bound| setup.room(bound))
    }

    fn check_bounds(&self, time: Duration) -> Verdict {
        let setup = &self.program.setup;
        let mut total = 0_usize;
        for queue in 0..setup.queues() {
            let room = self.rooms(queue, time).max().unwrap();
            let waiting = self.waiting(time);
            let held = waiting.filter(|(_, task)| setup.queue_of(task) == Some(queue));
            ensure!(
                held.count() <= room,
                "queue {queue} was overfull at {time:?}"
            );
            total = total.saturating_add(room);
        }
        ensure!(
            self.waiting(time).count() <= total,
            "the pool was overfull at {time:?}"
        );
        Ok(())
    }

    /// The fewest waiting tasks that can have left no room for `task`, at any point up to `time`.
    pub fn crowd(&self, task: &Task, time: Duration) -> usize {
        let setup = &self.program.setup;
        let least_room = |queue| self.rooms(queue, time).min().unwrap();
        let rooms = (0..setup.queues()).map(least_room);
        match setup.queue_of(task) {
            Some(queue) => least_room(queue),
            None if setup.sharing => rooms.fold(0, usize::saturating_add),
            None => rooms.min().unwrap(),
        }
    }

    /// A refusal as full needs enough live tasks that might have been queued during the call.
    fn check_was_full(&self, id: usize) -> Verdict {
        let (task, record) = (&self.program.tasks[id], &self.journal.tasks[id]);
        let (Some(call), Some(RejectReason::QueueFull)) = (record.call, record.reason) else {
            return Ok(());
        };
        let mut cancels = self.journal.spans(|op| op == Op::CancelToken);
        let token_cancelled = cancels.any(|cancel| cancel.to < call.from);
        let rivals = self.tasks().filter(|(_, other, record)| {
            let Some(other_call) = record.call.filter(|_| record.reason.is_none()) else {
                return false;
            };
            let expired = |limit| other_call.from.time + limit <= call.from.time;
            let dead = other.token && token_cancelled || other.deadline_in.is_some_and(expired);
            let shed = dead && other_call.to < call.from && task.call != Call::TryPost;
            !shed && other_call.from < call.to && record.left() > Some(call.from)
        });
        ensure!(
            rivals.count() >= self.crowd(task, call.to.time),
            "task {id} was refused as full, though there was room"
        );
        Ok(())
    }

    /// If a worker took task `id` from a queue, no task that stayed behind should have gone first.
    fn check_order(&self, id: usize) -> Verdict {
        let (setup, task) = (&self.program.setup, &self.program.tasks[id]);
        let record = &self.journal.tasks[id];
        let (Some(call), Some(taken)) = (record.call, record.execution()) else {
            return Ok(());
        };
        if taken.nested || taken.inline {
            return Ok(());
        }
        let start = taken.span.from;
        let on_this_worker = self
            .journal
            .executions()
            .filter(|e| e.worker == taken.worker);
        let ends = on_this_worker.map(|execution| execution.span.to);
        let free_since = ends.filter(|&end| end < start).max();

        for (other_id, other, record) in self.tasks() {
            let (Some(other_call), Some(later)) = (record.call, record.execution()) else {
                continue;
            };
            // Another worker may have taken it first, and been slow to start it.
            let stayed = later.span.from.time > start.time
                || later.worker == taken.worker && later.span.from > start;
            if !stayed || later.inline {
                continue;
            }
            let in_sight = other_call.to.time < start.time || Some(other_call.to) < free_since;
            let queue = setup.queue_of(other);
            let same_queue = queue.is_some() && queue == setup.queue_of(task);
            let in_reach = match setup.pin(other) {
                Some(worker) => taken.worker == Some(worker),
                None => setup.sharing || same_queue,
            };
            let (older, newer) = (other_call.to < call.from, call.to < other_call.from);
            let overtaken = match setup.queue {
                QueuePolicy::Fifo => same_queue && older,
                QueuePolicy::Lifo => same_queue && newer && in_sight,
                _ if other.priority > task.priority => in_reach && in_sight,
                _ => other.priority == task.priority && same_queue && older,
            };
            ensure!(!overtaken, "task {id} overtook task {other_id}");
        }
        Ok(())
    }
}
