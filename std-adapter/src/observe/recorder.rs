//! A pool's live timings and running tasks, kept small: with its queues, an idle worker may hold
//! only 1 MiB.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::stats::PRIORITIES;
use crate::sync::lock;
use crate::task::Task;
use crate::{Instant, Priority, Stats, Timing, WorkerId};

/// More workers than this share their histograms, which bounds the memory taken.
const SHARDS: usize = 16;

/// Buckets for each doubling of the duration. None is as wide as 1% of what it holds.
const BUCKETS: usize = 128;

/// Split so that workers do not contend.
pub(crate) struct Recorder {
    // Not the platform's lock: nothing is called while one is held, so no schedule depends on it.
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
    pub(super) task: Task,
    pub(super) label: Option<&'static str>,
    pub(super) group: Option<Arc<str>>,
    pub(super) started: Instant,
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

    fn shard(&self, worker: Option<WorkerId>) -> MutexGuard<'_, Shard> {
        lock(&self.shards[worker.map_or(0, WorkerId::index) % SHARDS])
    }

    #[inline]
    pub(super) fn start(&self, task: Running) {
        self.shard(Some(task.worker)).running.push(task);
    }

    /// Ends the innermost task of `worker`, the caller, and counts its queue wait and run time.
    pub(super) fn end(
        &self,
        worker: Option<WorkerId>,
        times: Option<(Priority, Duration, Duration)>,
    ) {
        let Shard {
            running,
            histograms,
        } = &mut *self.shard(worker);
        if let Some(index) = running.iter().rposition(|it| Some(it.worker) == worker) {
            running.remove(index);
        }
        if let Some((priority, queue_wait, run_time)) = times {
            let histograms = histograms.get_or_insert_default();
            histograms.queue_wait[priority as usize].record(queue_wait);
            histograms.run_time[priority as usize].record(run_time);
        }
    }

    pub(super) fn running(&self) -> Vec<Running> {
        let shards = self.shards.iter();
        shards.flat_map(|it| lock(it).running.clone()).collect()
    }

    pub(super) fn add_to(&self, all: &mut Stats) {
        // Copied, so that the workers do not wait for the conversion.
        for shard in self
            .shards
            .iter()
            .filter_map(|it| lock(it).histograms.clone())
        {
            for priority in 0..PRIORITIES {
                shard.queue_wait[priority].add_to(&mut all.queue_wait[priority]);
                shard.run_time[priority].add_to(&mut all.run_time[priority]);
            }
        }
    }
}

/// A histogram with the buckets of a [`Timing`], in a fraction of the memory.
#[derive(Clone, Default)]
struct Histogram {
    /// The first counts single nanoseconds from 0, and each of the rest covers one doubling.
    octaves: Vec<Octave>,
    total_nanos: u128,
    max: Duration,
}

impl Histogram {
    fn record(&mut self, duration: Duration) {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let octave = (nanos / BUCKETS as u64)
            .checked_ilog2()
            .map_or(0, |log| log as usize + 1);
        if self.octaves.len() <= octave {
            self.octaves.reserve_exact(octave + 1 - self.octaves.len());
            self.octaves.resize_with(octave + 1, Octave::default);
        }
        self.octaves[octave].count((nanos >> octave.saturating_sub(1)) as usize % BUCKETS);
        self.total_nanos += duration.as_nanos();
        self.max = self.max.max(duration);
    }

    fn add_to(&self, timing: &mut Timing) {
        let counts = self.octaves.iter().enumerate().flat_map(|(index, octave)| {
            let least = move |bucket: usize| match index {
                0 => bucket as u64,
                _ => ((BUCKETS + bucket) as u64) << (index - 1),
            };
            octave.counts().map(move |(at, count)| (least(at), count))
        });
        timing.add(counts, self.total_nanos, self.max);
    }
}

/// Counts in base 256, the lowest digits first, with only as many digits as the largest needs.
#[derive(Clone, Default)]
struct Octave(Vec<[u8; BUCKETS]>);

impl Octave {
    fn count(&mut self, bucket: usize) {
        for digits in &mut self.0 {
            digits[bucket] = digits[bucket].wrapping_add(1);
            if digits[bucket] != 0 {
                return;
            }
        }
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
        durations.for_each(|nanos| histogram.record(Duration::from_nanos(nanos)));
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
