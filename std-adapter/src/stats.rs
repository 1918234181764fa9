//! How long tasks waited and ran.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

use crate::sync::lock;
use crate::{Priority, WorkerId, this_worker};

const PRIORITIES: usize = Priority::Highest as usize + 1;

/// More workers than this share their histograms, which bounds the memory taken.
const MAX_SHARDS: usize = 16;

/// A snapshot of how long a pool's tasks have waited and run, since it was built.
///
/// It covers every task that has returned or panicked, on a worker or on its caller, but not timed
/// work. It is empty unless the pool was built with
/// [`collect_timings`](crate::Builder::collect_timings). Outcomes are counted in
/// [`Metrics`](crate::Metrics).
///
/// ```
/// use millpond::{Priority, ThreadPool};
/// use std::{thread, time::Duration};
///
/// let pool = ThreadPool::builder().collect_timings(true).build()?;
/// pool.submit_with(Priority::High, || thread::sleep(Duration::from_millis(2))).join()?;
///
/// let stats = pool.stats();
/// assert!(stats.run_time(Some(Priority::High)).max() >= Duration::from_millis(2));
/// println!("99% waited at most {:?}", stats.queue_wait(None).percentile(99.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Stats {
    queue_wait: [Timing; PRIORITIES],
    run_time: [Timing; PRIORITIES],
}

impl Stats {
    /// The time from the submitting call to the task's start, any wait for room included, for one
    /// priority or for all.
    pub fn queue_wait(&self, priority: Option<Priority>) -> Timing {
        Timing::select(&self.queue_wait, priority)
    }

    /// The time from the task's start to its end, for one priority or for all. It includes any
    /// task that this one ran while joining it.
    pub fn run_time(&self, priority: Option<Priority>) -> Timing {
        Timing::select(&self.run_time, priority)
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stats")
            .field("queue_wait", &self.queue_wait(None))
            .field("run_time", &self.run_time(None))
            .finish()
    }
}

/// A distribution of durations. With none in it, every figure is zero.
#[derive(Clone, Default)]
pub struct Timing {
    /// In nanoseconds. Allocated on first use.
    histogram: Option<Histogram<u64>>,
    // The histogram rounds, so these two are kept beside it.
    total_nanos: u128,
    max: Duration,
}

impl Timing {
    /// How many tasks were measured.
    pub fn count(&self) -> u64 {
        self.histogram.as_ref().map_or(0, Histogram::len)
    }

    /// The mean, to the nanosecond.
    pub fn mean(&self) -> Duration {
        let nanos = self.total_nanos / u128::from(self.count().max(1));
        Duration::from_nanos(nanos as u64)
    }

    /// The longest, to the nanosecond.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// The duration that `percent` of the tasks did not exceed, rounded up by less than 1%. The
    /// median is `percentile(50.0)`.
    ///
    /// # Panics
    ///
    /// If `percent` is not between 0 and 100.
    #[track_caller]
    pub fn percentile(&self, percent: f64) -> Duration {
        assert!(
            (0.0..=100.0).contains(&percent),
            "a percentile must be between 0 and 100, not {percent}"
        );
        // The histogram rounds the 0th down, and all others up.
        let quantile = (percent / 100.0).max(f64::MIN_POSITIVE);
        let nanos = (self.histogram.as_ref()).map_or(0, |all| all.value_at_quantile(quantile));
        Duration::from_nanos(nanos).min(self.max)
    }

    fn select(by_priority: &[Self; PRIORITIES], priority: Option<Priority>) -> Self {
        match priority {
            Some(priority) => by_priority[priority as usize].clone(),
            None => {
                let mut all = Self::default();
                by_priority.iter().for_each(|one| all.merge(one));
                all
            }
        }
    }

    fn histogram(&mut self) -> &mut Histogram<u64> {
        let new = || Histogram::new(2).expect("two significant digits are supported");
        self.histogram.get_or_insert_with(new)
    }

    fn record(&mut self, duration: Duration) {
        /// 146 years. A histogram cannot grow to the whole range of `u64`.
        const LONGEST: u128 = (1 << 62) - 1;
        let recorded = self
            .histogram()
            .record(duration.as_nanos().min(LONGEST) as u64);
        recorded.expect("the histogram grows to fit");
        self.total_nanos += duration.as_nanos();
        self.max = self.max.max(duration);
    }

    fn merge(&mut self, other: &Self) {
        if let Some(histogram) = &other.histogram {
            let merged = self.histogram().add(histogram);
            merged.expect("the histogram grows to fit");
            self.total_nanos += other.total_nanos;
            self.max = self.max.max(other.max);
        }
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timing")
            .field("count", &self.count())
            .field("mean", &self.mean())
            .field("max", &self.max)
            .finish_non_exhaustive()
    }
}

/// A pool's live timings, split so that workers do not contend.
pub(crate) struct Recorder {
    // Not the platform's lock: nothing is called while one is held, so no schedule depends on it.
    shards: Box<[CachePadded<Mutex<Stats>>]>,
}

impl Recorder {
    pub(crate) fn new(workers: usize) -> Self {
        let shards = (0..workers.min(MAX_SHARDS)).map(|_| CachePadded::default());
        Self {
            shards: shards.collect(),
        }
    }

    pub(crate) fn record(&self, priority: Priority, queue_wait: Duration, run_time: Duration) {
        let worker = this_worker::id().map_or(0, WorkerId::index);
        let mut shard = lock(&self.shards[worker % self.shards.len()]);
        shard.queue_wait[priority as usize].record(queue_wait);
        shard.run_time[priority as usize].record(run_time);
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let mut all = Stats::default();
        for shard in &self.shards {
            let shard = lock(shard);
            for priority in 0..PRIORITIES {
                all.queue_wait[priority].merge(&shard.queue_wait[priority]);
                all.run_time[priority].merge(&shard.run_time[priority]);
            }
        }
        all
    }
}
