//! How long tasks waited and ran.

use std::time::Duration;
use std::{array, fmt};

use hdrhistogram::Histogram;

use crate::Priority;

pub(crate) const PRIORITIES: usize = Priority::Highest as usize + 1;

/// A snapshot of how long a pool's or a group's tasks have waited and run, since it was built.
///
/// It covers every task that has returned or panicked, on a worker or on its caller, but not timed
/// work. Each poll of a future counts as a task. It is empty unless the pool was built with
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
    pub(crate) queue_wait: [Timing; PRIORITIES],
    pub(crate) run_time: [Timing; PRIORITIES],
    pub(crate) oldest_waiting: Duration,
}

impl Stats {
    /// The time from the submitting call to the task's start, any wait for a slot included, for one
    /// priority or for all.
    pub fn queue_wait(&self, priority: Option<Priority>) -> Timing {
        Timing::select(&self.queue_wait, priority)
    }

    /// The time from the task's start to its end, for one priority or for all. It includes any
    /// task that this one ran while joining it.
    pub fn run_time(&self, priority: Option<Priority>) -> Timing {
        Timing::select(&self.run_time, priority)
    }

    /// How long the oldest queued task, in a group or not, had waited when the snapshot was taken.
    /// It is zero if there was none.
    ///
    /// The other figures count a task when it ends, so this is the one that moves while every worker
    /// is stuck. Only the oldest tasks of each queue and priority are looked at, and timed work is
    /// left out.
    pub fn oldest_waiting(&self) -> Duration {
        self.oldest_waiting
    }

    /// The figures of the tasks that ended between an `earlier` snapshot of the same pool and this one.
    ///
    /// Counts and means are exact. Each [`max`](Timing::max) is rounded up as percentiles are, and
    /// [`oldest_waiting`](Self::oldest_waiting) is this snapshot's. If `earlier` is in fact the later,
    /// no task is counted.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::builder().collect_timings(true).build()?;
    /// pool.submit(|| "warming up").join()?;
    /// let before = pool.stats();
    /// pool.submit(|| "measured").join()?;
    /// assert_eq!(pool.stats().since(&before).run_time(None).count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            queue_wait: array::from_fn(|at| self.queue_wait[at].since(&earlier.queue_wait[at])),
            run_time: array::from_fn(|at| self.run_time[at].since(&earlier.run_time[at])),
            oldest_waiting: self.oldest_waiting,
        }
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stats")
            .field("queue_wait", &self.queue_wait(None))
            .field("run_time", &self.run_time(None))
            .field("oldest_waiting", &self.oldest_waiting)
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

    /// The longest: to the nanosecond, or in the result of [`Stats::since`] rounded up by less than 1%.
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
        let mut left = rank(percent, self.count());
        let mut buckets = self.histogram.iter().flat_map(Histogram::iter_recorded);
        let reached = buckets.find(|bucket| {
            left = left.saturating_sub(bucket.count_at_value());
            left == 0
        });
        let nanos = reached.map_or(0, |bucket| bucket.value_iterated_to());
        Duration::from_nanos(nanos).min(self.max)
    }

    /// Durations in nanoseconds, rounded down by less than 1%, each with how often it occurred.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.histogram.iter().flat_map(|histogram| {
            histogram.iter_recorded().map(|bucket| {
                let least = histogram.lowest_equivalent(bucket.value_iterated_to());
                (least, bucket.count_at_value())
            })
        })
    }

    #[cfg(feature = "prometheus")]
    pub(crate) fn total_seconds(&self) -> f64 {
        self.total_nanos as f64 / 1e9
    }

    fn select(by_priority: &[Self; PRIORITIES], priority: Option<Priority>) -> Self {
        if let Some(priority) = priority {
            return by_priority[priority as usize].clone();
        }
        let mut all = Self::default();
        for one in by_priority {
            all.add(one.counts(), one.total_nanos, one.max);
        }
        all
    }

    fn since(&self, earlier: &Self) -> Self {
        let mut between = self.clone();
        if let Some(histogram) = &earlier.histogram
            && between.histogram().subtract(histogram).is_err()
        {
            // `earlier` has tasks that this lacks, so it is the later of the two.
            return Self::default();
        }
        between.total_nanos = self.total_nanos.saturating_sub(earlier.total_nanos);
        // If the longest of all has grown, it is among these, and may be past the histogram's range.
        if self.max <= earlier.max {
            between.max = between.percentile(100.0);
        }
        between
    }

    fn histogram(&mut self) -> &mut Histogram<u64> {
        let new = || Histogram::new(2).expect("two significant digits are supported");
        self.histogram.get_or_insert_with(new)
    }

    /// Adds durations that are given as nanoseconds, rounded, each with how often it occurred.
    pub(crate) fn add(
        &mut self,
        counts: impl Iterator<Item = (u64, u64)>,
        total_nanos: u128,
        max: Duration,
    ) {
        /// 146 years. A histogram cannot grow to the whole range of `u64`.
        const LONGEST: u64 = (1 << 62) - 1;
        for (nanos, count) in counts {
            let recorded = self.histogram().record_n(nanos.min(LONGEST), count);
            recorded.expect("the histogram grows to fit");
        }
        self.total_nanos += total_nanos;
        self.max = self.max.max(max);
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

/// The least rank, from 1, that has `percent` of `count` values at or below it.
///
/// An `f64` only comes near what its writer meant, and a hair too much is a whole rank too high.
fn rank(percent: f64, count: u64) -> u64 {
    const MILLION: f64 = 1e6;
    let millionths = (percent * MILLION).round();
    let rank = if millionths / MILLION == percent {
        // A decimal, such as 99.9.
        (millionths as u128 * u128::from(count)).div_ceil(100 * MILLION as u128) as u64
    } else {
        // A result, such as 100.0 / 3.0. This allows for its rounding errors and for ours.
        (percent / 100.0 * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64
    };
    rank.min(count).max(1)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::rank;

    #[test]
    fn a_decimal_percent_has_its_exact_rank_at_any_count() {
        let large = [1_000, 100_000, 10_u64.pow(15), (1 << 53) + 1, u64::MAX];
        for thousandths in 0..=100_000_u32 {
            for count in (1..20).chain(large) {
                let exact = (u128::from(thousandths) * u128::from(count)).div_ceil(100_000);
                let found = rank(f64::from(thousandths) / 1e3, count);
                assert_eq!(u128::from(found), exact.max(1), "{thousandths}, {count}");
            }
        }
    }

    #[test]
    fn a_percent_that_is_computed_from_a_rank_gives_it_back() {
        for count in (1..500).chain([999_983]) {
            for wanted in 1..=count {
                let (part, all) = (wanted as f64, count as f64);
                for percent in [100.0 * part / all, part / all * 100.0] {
                    assert_eq!(rank(percent, count), wanted, "{percent} of {count}");
                }
            }
        }
    }
}
