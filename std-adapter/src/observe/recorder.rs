//! A pool's live timings and running tasks, kept small: with its queues, an idle worker may hold
//! only 1 MiB.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::stats::PRIORITIES;
use crate::sync::{Guard, Mutex};
use crate::task::{Anchor, Task};
use crate::{Instant, Priority, Stats, TaskId, Timing, WorkerId};

/// More workers than this share their histograms, which bounds the memory taken.
const SHARDS: usize = 16;

/// Buckets for each doubling of the duration. None is as wide as 1% of what it holds.
const BUCKETS: usize = 128;

/// Split so that workers do not contend.
pub(crate) struct Recorder {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
}

#[derive(Default)]
struct Shard {
    /// Each worker's are in the order in which they started.
    running: Vec<Running>,
    /// Allocated on first use.
    histograms: Option<Box<Histograms>>,
}

#[derive(Clone, Default)]
struct Histograms {
    queue_wait: [Histogram; PRIORITIES],
    run_time: [Histogram; PRIORITIES],
}

#[derive(Clone)]
pub(super) struct Running {
    pub(super) worker: WorkerId,
    pub(super) task: Option<Task>,
    /// `None` until somebody asks.
    pub(super) id: Option<TaskId>,
    pub(super) label: Option<&'static str>,
    pub(super) group: Option<Arc<str>>,
    pub(super) started: Instant,
}

/// In nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub(super) priority: Priority,
    pub(super) queue_wait: u64,
    pub(super) run_time: u64,
}

impl Recorder {
    pub(super) fn for_pool() -> Self {
        let shards = Box::<[_; SHARDS]>::default();
        Self { shards }
    }

    /// It is never told which worker calls.
    pub(super) fn for_group() -> Self {
        let shards = Box::<[_; 1]>::default();
        Self { shards }
    }

    #[inline]
    fn shard(&self, worker: Option<WorkerId>) -> Guard<'_, Shard> {
        self.shards[worker.map_or(0, WorkerId::index) % SHARDS].lock()
    }

    #[inline(always)]
    pub(super) fn start(&self, task: Running) {
        self.shard(Some(task.worker)).running.push(task);
    }

    /// Ends the innermost task of `worker`, the caller, and counts its times.
    #[inline(always)]
    pub(super) fn end(&self, worker: WorkerId, times: Option<Times>) {
        let mut shard = self.shard(Some(worker));
        let running = &mut shard.running;
        if running.last().is_none_or(|task| task.worker != worker) {
            move_last(running, worker);
        }
        running.truncate(running.len() - 1);
        if let Some(times) = times {
            shard.record(times);
        }
    }

    /// For a task that no worker has run, or for a group.
    pub(super) fn record(&self, times: Times) {
        self.shard(None).record(times);
    }

    pub(super) fn running(&self, anchor: &Anchor) -> Vec<Running> {
        let mut all = Vec::new();
        for shard in &self.shards {
            for running in &mut shard.lock().running {
                let id = running.task.as_ref().map(|task| task.id(anchor));
                running.id = id.or(running.id).or_else(|| Some(anchor.next_id()));
                all.push(running.clone());
            }
        }
        all
    }

    pub(super) fn add_to(&self, all: &mut Stats) {
        // Copied, so that the workers do not wait for the conversion.
        let copy = |shard: &CachePadded<Mutex<Shard>>| shard.lock().histograms.clone();
        for shard in self.shards.iter().filter_map(copy) {
            for priority in 0..PRIORITIES {
                shard.queue_wait[priority].add_to(&mut all.queue_wait[priority]);
                shard.run_time[priority].add_to(&mut all.run_time[priority]);
            }
        }
    }
}

/// Moves the innermost task of `worker` behind those of the other workers that share its shard.
#[cold]
fn move_last(running: &mut [Running], worker: WorkerId) {
    let index = running.iter().rposition(|task| task.worker == worker);
    running[index.expect("the task has been started")..].rotate_left(1);
}

impl Shard {
    #[inline(always)]
    fn record(&mut self, times: Times) {
        let histograms = self.histograms.get_or_insert_default();
        histograms.queue_wait[times.priority as usize].record(times.queue_wait);
        histograms.run_time[times.priority as usize].record(times.run_time);
    }
}

/// A histogram with the buckets of a [`Timing`], in a fraction of the memory.
#[derive(Clone, Default)]
struct Histogram {
    /// The first counts single nanoseconds from 0, and each of the rest covers one doubling.
    octaves: Vec<Octave>,
    total_nanos: u128,
    max_nanos: u64,
}

impl Histogram {
    #[inline]
    fn record(&mut self, nanos: u64) {
        let octave = (u64::BITS - (nanos / BUCKETS as u64).leading_zeros()) as usize;
        if self.octaves.len() <= octave {
            self.extend_to(octave);
        }
        self.octaves[octave].count((nanos >> octave.saturating_sub(1)) as usize % BUCKETS);
        self.total_nanos += u128::from(nanos);
        self.max_nanos = self.max_nanos.max(nanos);
    }

    #[cold]
    fn extend_to(&mut self, octave: usize) {
        self.octaves.reserve_exact(octave + 1 - self.octaves.len());
        self.octaves.resize_with(octave + 1, Octave::default);
    }

    fn add_to(&self, timing: &mut Timing) {
        let counts = self.octaves.iter().enumerate().flat_map(|(index, octave)| {
            let least = move |bucket: usize| match index {
                0 => bucket as u64,
                _ => ((BUCKETS + bucket) as u64) << (index - 1),
            };
            octave.counts().map(move |(at, count)| (least(at), count))
        });
        let max = Duration::from_nanos(self.max_nanos);
        timing.add(counts, self.total_nanos, max);
    }
}

/// Counts in base 256, the lowest digits first, with only as many digits as the largest needs.
#[derive(Clone, Default)]
struct Octave(Vec<[u8; BUCKETS]>);

impl Octave {
    #[inline]
    fn count(&mut self, bucket: usize) {
        for digits in &mut self.0 {
            digits[bucket] = digits[bucket].wrapping_add(1);
            if digits[bucket] != 0 {
                return;
            }
        }
        self.add_digit(bucket);
    }

    #[cold]
    fn add_digit(&mut self, bucket: usize) {
        let mut digits = [0; BUCKETS];
        digits[bucket] = 1;
        self.0.reserve_exact(1);
        self.0.push(digits);
    }

    /// Each bucket that is not empty, and its count.
    fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let count = |bucket: usize| {
            let digits = self.0.iter().rev().map(|digits| u64::from(digits[bucket]));
            (bucket, digits.fold(0, |high, low| high << 8 | low))
        };
        let buckets = if self.0.is_empty() { 0 } else { BUCKETS };
        (0..buckets).map(count).filter(|&(_, count)| count > 0)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn timing(durations: impl Iterator<Item = u64>) -> Timing {
        let (mut histogram, mut timing) = (Histogram::default(), Timing::default());
        durations.for_each(|nanos| histogram.record(nanos));
        histogram.add_to(&mut timing);
        timing
    }

    #[test]
    fn a_duration_of_any_magnitude_is_rounded_up_by_less_than_one_percent() {
        let edges = (9..62).flat_map(|log| [(1 << log) - 1, 1 << log, (3 << log) / 2 + 1]);
        for nanos in (0..512).chain(edges) {
            let least = timing([nanos, u64::MAX].into_iter()).percentile(0.0);
            let allowed = u128::from(nanos)..=u128::from(nanos + nanos / 128);
            assert!(allowed.contains(&least.as_nanos()), "{nanos}: {least:?}");
        }
    }

    #[test]
    fn counts_carry_without_disturbing_their_neighbours() {
        for count in [255, 256, 257, 65_536, 70_000] {
            let timing = timing((0..count).map(|_| 5).chain([4, 6]));
            let ends = [0.0, 50.0, 100.0].map(|percent| timing.percentile(percent).as_nanos());
            assert_eq!((timing.count(), ends), (count + 2, [4, 5, 6]));
        }
    }
}
