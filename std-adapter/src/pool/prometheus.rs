//! A pool in the OpenMetrics text format.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::{Registry, Unit};

use crate::observe::Totals;
use crate::queue::Lane;
use crate::scheduler::{Scheduler, Stat};
use crate::stats::PRIORITIES;
use crate::{Metrics, Priority, Stats, Timing};

/// What is read off the pool, or off one group.
#[derive(Debug)]
struct Reading {
    metrics: Metrics,
    suspended: usize,
    /// Empty unless the pool collects timings.
    stats: Stats,
    /// Only a group has any.
    busy: Duration,
}

/// A name, a type, a help text, and where the value is.
type Series = (&'static str, MetricType, &'static str, fn(&Reading) -> u64);

/// What the pool and each of its named groups have alike.
#[rustfmt::skip]
const SERIES: &[Series] = &[
    ("submitted", Counter, "Tasks handed over, whether accepted or not.", |of| of.metrics.submitted),
    ("completed", Counter, "Tasks that ran and returned.", |of| of.metrics.completed),
    ("panicked", Counter, "Tasks that ran and panicked.", |of| of.metrics.panicked),
    ("cancelled", Counter, "Tasks cancelled or cleared before they started.", |of| of.metrics.cancelled),
    ("expired", Counter, "Tasks that waited too long to start.", |of| of.metrics.expired),
    ("evicted", Counter, "Tasks that gave up their place to a more urgent one.", |of| of.metrics.evicted),
    ("discarded", Counter, "Tasks dropped by the discard policy.", |of| of.metrics.discarded),
    ("rejected", Counter, "Tasks refused.", |of| of.metrics.rejected),
    ("caller_runs", Counter, "Tasks run on the submitting thread.", |of| of.metrics.caller_runs),
    ("overran", Counter, "Tasks that ran past their run budget.", |of| of.metrics.overran),
    ("pending", Gauge, "Tasks waiting now.", |of| of.metrics.pending as u64),
    ("suspended", Gauge, "Futures waiting for a wake now.", |of| of.suspended as u64),
    ("active", Gauge, "Tasks running on workers now.", |of| of.metrics.active as u64),
];

type Select = fn(&Stats, Option<Priority>) -> Timing;

const QUEUE_WAIT: &str = "Time from a task's submission to its start.";
const RUN_TIME: &str = "Time from a task's start to its end.";
const TIMINGS: [(&str, &str, Select); 2] = [
    ("queue_wait", QUEUE_WAIT, Stats::queue_wait),
    ("run_time", RUN_TIME, Stats::run_time),
];

const SECONDS: Option<&Unit> = Some(&Unit::Seconds);

/// The upper bounds of a histogram's buckets, in microseconds. They are the same in every pool, so
/// that histograms can be added up.
const BUCKETS: [u64; 18] = [
    10, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

/// All is read before any of it is written, so a slow writer holds nothing up.
#[derive(Debug)]
struct Page {
    pool: Reading,
    threads: usize,
    /// Groups that share a name are added up, since two series cannot share their labels.
    groups: Vec<(Arc<str>, Reading)>,
    has_timings: bool,
    /// The time so far of the task that has been running longest.
    longest_running: Duration,
}

pub(super) fn write(pool: &Scheduler, prefix: &str, mut out: impl fmt::Write) -> fmt::Result {
    let mut registry = match prefix.strip_suffix('_').unwrap_or(prefix) {
        "" => Registry::default(),
        prefix => Registry::with_prefix(metric_name(prefix)),
    };
    registry.register_collector(Box::new(Page::read(pool)));
    encode_registry(&mut out, &registry)
}

/// `text`, with `_` for each character that a metric's name cannot have. A name cannot start with a
/// digit, and those that start with `_` are reserved.
fn metric_name(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return name;
    }
    format!("pool_{name}")
}

impl From<Totals> for Reading {
    fn from(totals: Totals) -> Self {
        let mut metrics = totals.counts.metrics();
        metrics.submitted += totals.admitted;
        metrics.pending += totals.queued;
        Self {
            metrics,
            suspended: totals.counts.gauge(Stat::SUSPENDED),
            stats: totals.stats,
            busy: totals.busy,
        }
    }
}

impl Page {
    fn read(pool: &Scheduler) -> Self {
        let running = pool.monitor.iter().flat_map(|all| all.running(pool));
        let longest_running = running.map(|task| task.elapsed).max().unwrap_or_default();
        let groups = pool.names.totals(pool).into_iter();
        let stats = pool.stats(&pool.root);
        Self {
            groups: groups.map(|(name, totals)| (name, totals.into())).collect(),
            has_timings: stats.is_some(),
            pool: Reading {
                metrics: pool.metrics(),
                suspended: pool.suspended(),
                stats: stats.unwrap_or_default(),
                busy: Duration::ZERO,
            },
            threads: pool.thread_count(),
            longest_running,
        }
    }

    fn encode_pool(&self, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut encode = |name, kind, help, count| {
            encode_count(page.encode_descriptor(name, help, None, kind)?, kind, count)
        };
        for &(name, kind, help, read) in SERIES {
            encode(name, kind, help, read(&self.pool))?;
        }
        let help = "Tasks that a worker took from another's queue.";
        encode("stolen", Counter, help, self.pool.metrics.stolen)?;
        let help = "Tasks that may run at once.";
        encode("threads", Gauge, help, self.threads as u64)
    }

    fn encode_timings(&self, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "How long the oldest queued task has waited.";
        page.encode_descriptor("oldest_waiting", help, SECONDS, Gauge)?
            .encode_gauge(&self.pool.stats.oldest_waiting().as_secs_f64())?;
        let help = "How long the oldest running task has run.";
        page.encode_descriptor("longest_running", help, SECONDS, Gauge)?
            .encode_gauge(&self.longest_running.as_secs_f64())?;

        for (name, help, select) in TIMINGS {
            let mut family = page.encode_descriptor(name, help, SECONDS, Histogram)?;
            // Unused priorities are written too: a rate needs a series to exist before it moves.
            for priority in (0..PRIORITIES).map(Lane::priority_at) {
                let timing = select(&self.pool.stats, Some(priority));
                let labels = [("priority", priority.name())];
                encode_histogram(family.encode_family(&labels)?, &timing)?;
            }
        }
        Ok(())
    }

    fn encode_groups(&self, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
        type Encode<'a> = &'a dyn Fn(MetricEncoder<'_>, &Reading) -> fmt::Result;
        let mut for_each_group = |name, help, unit, kind, encode: Encode<'_>| {
            let name = format!("group_{name}");
            let mut family = page.encode_descriptor(&name, help, unit, kind)?;
            self.groups.iter().try_for_each(|(group, reading)| {
                encode(family.encode_family(&[("group", &**group)])?, reading)
            })
        };
        for &(name, kind, help, read) in SERIES {
            for_each_group(name, help, None, kind, &|series, group| {
                encode_count(series, kind, read(group))
            })?;
        }
        let help = "Worker time charged to a group that has a weight.";
        for_each_group("busy", help, SECONDS, Counter, &|mut series, group| {
            series.encode_counter::<NoLabelSet, _, u64>(&group.busy.as_secs_f64(), None)
        })?;
        if self.has_timings {
            for (name, help, select) in TIMINGS {
                for_each_group(name, help, SECONDS, Histogram, &|series, group| {
                    encode_histogram(series, &select(&group.stats, None))
                })?;
            }
        }
        Ok(())
    }
}

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_pool(&mut page)?;
        if self.has_timings {
            self.encode_timings(&mut page)?;
        }
        if !self.groups.is_empty() {
            self.encode_groups(&mut page)?;
        }
        Ok(())
    }
}

fn encode_count(mut series: MetricEncoder<'_>, kind: MetricType, count: u64) -> fmt::Result {
    match kind {
        Counter => series.encode_counter::<NoLabelSet, _, u64>(&count, None),
        _ => series.encode_gauge(&count),
    }
}

fn encode_histogram(mut series: MetricEncoder<'_>, timing: &Timing) -> fmt::Result {
    let bounds = BUCKETS.iter().map(|&micros| micros as f64 / 1e6);
    let mut buckets: Vec<_> = bounds.chain([f64::INFINITY]).map(|le| (le, 0)).collect();
    for (nanos, count) in timing.counts() {
        buckets[BUCKETS.partition_point(|&micros| micros * 1_000 < nanos)].1 += count;
    }
    series.encode_histogram::<NoLabelSet>(timing.total_seconds(), timing.count(), &buckets, None)
}
