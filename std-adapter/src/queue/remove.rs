//! Taking entries out of turn, looking at them, and giving memory back.

use std::mem;

use super::entries::Entry;
use super::side::Side;
use super::{Intake, Lane, Lanes, Queue, ShedIndex};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Inline, Job, Task, Terms};
use crate::{Instant, Priority, QueuePolicy};

/// Fewer tombstones than this are not worth a pass over the queue.
const FEWEST_TO_COMPACT: usize = 64;

impl Queue {
    /// Calls `change` with every entry of `lanes` in the outlet, and both locks held.
    fn with_all<R>(
        &self,
        lanes: Lanes,
        change: impl FnOnce(&mut Side, &mut Intake, Lanes) -> R,
    ) -> R {
        let (outlet, intake) = (&mut self.outlet.lock(), &mut self.intake());
        let levels = lanes.fold(lanes, |all, lane| all | Lanes::of(lane.priority()));
        self.move_across(intake, outlet, levels);
        let held = self.occupied() & lanes;
        let result = change(outlet, intake, held);
        held.for_each(|lane| self.mark_outlet(lane, !outlet.lane(lane).is_empty()));
        result
    }

    /// Brings the shed index up to date, and calls `sweep` with it. A post that lies inline
    /// cannot be pointed at, so `to_task` moves it to a block of its own.
    pub(crate) fn sweep<R>(
        &self,
        to_task: impl Fn(Inline, Lane) -> Task,
        sweep: impl FnOnce(&mut ShedIndex) -> R,
    ) -> Option<R> {
        self.with_all(!Lanes::BEGUN, |outlet, intake, held| {
            let shed_index = intake.shed_index.as_deref_mut()?;
            let indexed = mem::replace(&mut shed_index.indexed, intake.sequence);
            for lane in held {
                let entries = outlet.lane(lane);
                let first = entries.partition_point(|entry| entry.sequence <= indexed);
                let new = entries[first..].iter_mut();
                for Entry { job, sequence } in new.filter(|entry| entry.job.can_be_shed()) {
                    if let Job::Inline(post) = job {
                        *job = Job::Task(to_task(mem::replace(post, Inline::new(|| ())), lane));
                    }
                    if let Job::Task(task) = job {
                        shed_index.add(task, *sequence);
                    }
                }
            }
            Some(sweep(shed_index))
        })
    }

    /// Takes every entry of `lanes`, in the order in which they arrived.
    pub(crate) fn take_all(&self, lanes: Lanes) -> Vec<Job> {
        let mut entries = Vec::new();
        self.with_all(lanes, |outlet, _, held| {
            held.for_each(|lane| entries.extend(mem::take(outlet.lane(lane)).drain()));
        });
        entries.sort_by_key(|entry| entry.sequence);
        entries.into_iter().map(|entry| entry.job).collect()
    }

    /// Takes the newest task of `priority`, which may have become a tombstone.
    pub(crate) fn take_newest(&self, priority: Priority) -> Option<Job> {
        self.with_all(Lanes::of(priority) & !Lanes::BEGUN, |outlet, _, held| {
            let lane =
                held.max_by_key(|&lane| outlet.lane(lane).last().map(|entry| entry.sequence))?;
            outlet.lane(lane).pop_back().map(|entry| entry.job)
        })
    }

    /// Takes the entry of `task` from `lane`, if that is quick: if it is the oldest or the newest.
    pub(crate) fn take_from_end(&self, task: &Task, lane: Lane) -> Option<Task> {
        let is_it = |entry: &Entry| entry.job.task().map(Task::address) == Some(task.address());
        let mut outlet = self.outlet.lock();
        if !self.has_batch(lane.into()) {
            self.refill(&mut outlet, Lanes::of(lane.priority()));
        }
        let entries = outlet.lane(lane);
        let mut entry = if is_it(entries.first()?) {
            entries.prefetch_next();
            entries.pop_front()
        } else if is_it(entries.last()?) {
            entries.pop_back()
        } else {
            None
        }?;
        if entries.is_empty() {
            self.mark_outlet(lane, false);
        }
        entry.job.take_task()
    }

    /// Whether `task` is the next to start, in a group's queue.
    pub(crate) fn is_next(&self, task: &Task, order: QueuePolicy) -> bool {
        self.with_all(!Lanes::BEGUN, |outlet, _, mut held| {
            let next = held.find_map(|lane| {
                let entries = outlet.live(lane);
                let next = match order {
                    QueuePolicy::Lifo => entries.last(),
                    _ => entries.first(),
                };
                next.map(|entry| entry.job.task().map(Task::address))
            });
            next == Some(Some(task.address()))
        })
    }

    /// When the task that has waited longest was submitted, if tasks are timed.
    pub(crate) fn oldest_waiting(&self) -> Option<Instant> {
        let since = |entry: &Entry| {
            let terms = entry.job.task().and_then(Task::terms);
            let since = terms.map_or(entry.job.stamp().queued_at, Terms::waiting_since);
            (since != Instant::NEVER).then_some(since)
        };
        self.with_all(Lanes::ALL, |outlet, _, held| {
            // Timed work and chores have no such time, and are looked past.
            let oldest_in = |lane| {
                let entries = outlet.live(lane).iter();
                entries.take(FEWEST_TO_COMPACT).find_map(since)
            };
            held.filter_map(oldest_in).min()
        })
    }

    /// Some tasks have left out of turn. Their entries go once they are a fair part of the queue.
    pub(crate) fn note_tombstones(&self, count: usize) {
        let count = self.tombstones.fetch_add(count as u32, Relaxed) as usize + count;
        if count >= FEWEST_TO_COMPACT && count >= self.len() / 4 {
            self.tombstones.store(0, Relaxed);
            self.with_all(Lanes::ALL, |outlet, intake, held| {
                held.for_each(|lane| outlet.lane(lane).drop_tombstones(lane));
                let len: usize = held.map(|lane| outlet.lane(lane).len()).sum();
                let spare = len / 4 + 4 * FEWEST_TO_COMPACT;
                outlet.shrink(spare);
                intake.side.shrink(spare);
                if let Some(shed_index) = &mut intake.shed_index {
                    shed_index.prune();
                }
            });
        }
    }

    pub(crate) fn drop_outer_tombstones(&self) {
        self.with_all(Lanes::ALL, |outlet, _, held| {
            held.for_each(|lane| _ = outlet.live(lane))
        });
    }

    /// Gives back memory, but for that of `kept` entries. It does nothing to a queue that is in use.
    pub(crate) fn trim(&self, kept: usize) {
        if !self.occupied().is_empty() {
            return;
        }
        let (mut outlet, mut intake) = (self.outlet.lock(), self.intake());
        let is_empty = self.occupied().is_empty();
        // A burst lands in the intake, so that is where the room is of use.
        if is_empty && outlet.capacity() > intake.side.capacity() {
            mem::swap(&mut *outlet, &mut intake.side);
        }
        self.has_grown.store(false, Relaxed);
        outlet.shrink(kept / 8);
        intake.side.shrink(kept.max(1));
        if let Some(shed_index) = intake.shed_index.as_mut().filter(|_| is_empty) {
            shed_index.prune();
            shed_index.shrink();
            let is_used = !shed_index.is_empty();
            self.has_sheddable.store(is_used, Relaxed);
            self.has_deadlines.fetch_and(is_used, Relaxed);
            let _unused = intake.shed_index.take_if(|_| !is_used);
            drop((intake, outlet)); // Before the index, whose alarm takes the timer's lock.
        }
    }
}
