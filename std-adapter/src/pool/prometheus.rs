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
use crate::scheduler::{Scheduler, Stat};
use crate::stats::PRIORITIES;
use crate::{Metrics, Priority, Stats, Timing};

/// What is read off the pool, or off one group.
#[derive(Debug)]
struct Reading {
    metrics: Metrics,
    suspended: usize,
}

/// A name, a type, a help text, and where the value is.
type Series = (&'static str, MetricType, &'static str, fn(&Reading) -> u64);

/// What the pool and each of its named groups have alike.
#[rustfmt::skip]
const SERIES: &[Series] = &[
    ("submitted", Counter, "Tasks handed over, whether accepted or not.", |it| it.metrics.submitted),
    ("completed", Counter, "Tasks that ran and returned.", |it| it.metrics.completed),
    ("panicked", Counter, "Tasks that ran and panicked.", |it| it.metrics.panicked),
    ("cancelled", Counter, "Tasks cancelled or cleared before they started.", |it| it.metrics.cancelled),
    ("expired", Counter, "Tasks that waited too long to start.", |it| it.metrics.expired),
    ("evicted", Counter, "Tasks that gave up their place to a more urgent one.", |it| it.metrics.evicted),
    ("discarded", Counter, "Tasks dropped by the discard policy.", |it| it.metrics.discarded),
    ("rejected", Counter, "Tasks refused.", |it| it.metrics.rejected),
    ("caller_runs", Counter, "Tasks run on the submitting thread.", |it| it.metrics.caller_runs),
    ("overran", Counter, "Tasks that ran past their run budget.", |it| it.metrics.overran),
    ("pending", Gauge, "Tasks waiting now.", |it| it.metrics.pending as u64),
    ("suspended", Gauge, "Futures waiting for a wake now.", |it| it.suspended as u64),
    ("active", Gauge, "Tasks running on workers now.", |it| it.metrics.active as u64),
];

type Select = fn(&Stats, Option<Priority>) -> Timing;

const TIMINGS: [(&str, &str, Select); 2] = [
    (
        "queue_wait",
        "Time from a task's submission to its start.",
        Stats::queue_wait,
    ),
    (
        "run_time",
        "Time from a task's start to its end.",
        Stats::run_time,
    ),
];

/// The upper bounds of a histogram's buckets, in microseconds. They are the same in every pool, so
/// that histograms can be added up.
const BUCKETS: [u64; 18] = [
    10, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

#[derive(Debug)]
struct Group {
    name: Arc<str>,
    reading: Reading,
    busy: Duration,
    stats: Stats,
}

/// All is read before any of it is written, so a slow writer holds nothing up.
#[derive(Debug)]
struct Page {
    pool: Reading,
    threads: usize,
    /// Groups that share a name are added up, since two series cannot share their labels.
    groups: Vec<Group>,
    /// With the time so far of the task that has been running longest.
    timings: Option<(Stats, Duration)>,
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
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => name,
        false => format!("pool_{name}"),
    }
}

impl Page {
    fn read(pool: &Scheduler) -> Self {
        let reading = |totals: &Totals| {
            let mut metrics = totals.counts.metrics();
            metrics.submitted += totals.admitted;
            metrics.pending += totals.queued;
            Reading {
                metrics,
                suspended: totals.counts.gauge(Stat::SUSPENDED),
            }
        };
        let group = |(name, totals): (_, Totals)| Group {
            name,
            reading: reading(&totals),
            busy: totals.busy,
            stats: totals.stats,
        };
        let running = pool.monitor.as_ref().map(|monitor| monitor.running(pool));
        let longest = running.iter().flatten().map(|task| task.elapsed).max();
        Self {
            groups: pool.names.totals(pool).into_iter().map(group).collect(),
            pool: Reading {
                metrics: pool.metrics(),
                suspended: pool.suspended(),
            },
            threads: pool.thread_count(),
            timings: pool
                .stats(&pool.root)
                .map(|stats| (stats, longest.unwrap_or_default())),
        }
    }

    fn encode_pool(&self, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
        for &(name, kind, help, read) in SERIES {
            let family = page.encode_descriptor(name, help, None, kind)?;
            encode_count(family, kind, read(&self.pool))?;
        }
        let help = "Tasks that a worker took from another's queue.";
        let family = page.encode_descriptor("stolen", help, None, Counter)?;
        encode_count(family, Counter, self.pool.metrics.stolen)?;
        let help = "Tasks that may run at once.";
        let family = page.encode_descriptor("threads", help, None, Gauge)?;
        encode_count(family, Gauge, self.threads as u64)
    }

    fn encode_groups(&self, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
        for &(name, kind, help, read) in SERIES {
            let name = format!("group_{name}");
            let mut family = page.encode_descriptor(&name, help, None, kind)?;
            for group in &self.groups {
                encode_count(
                    family.encode_family(&[("group", &*group.name)])?,
                    kind,
                    read(&group.reading),
                )?;
            }
        }
        let help = "Worker time charged to a group that has a weight.";
        let mut family = page.encode_descriptor("group_busy", help, SECONDS, Counter)?;
        for group in &self.groups {
            (family.encode_family(&[("group", &*group.name)])?)
                .encode_counter::<NoLabelSet, _, u64>(&group.busy.as_secs_f64(), None)?;
        }
        for (name, help, select) in TIMINGS.iter().filter(|_| self.timings.is_some()) {
            let name = format!("group_{name}");
            let mut family = page.encode_descriptor(&name, help, SECONDS, Histogram)?;
            for group in &self.groups {
                encode_histogram(
                    family.encode_family(&[("group", &*group.name)])?,
                    &select(&group.stats, None),
                )?;
            }
        }
        Ok(())
    }
}

const SECONDS: Option<&Unit> = Some(&Unit::Seconds);

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_pool(&mut page)?;
        if let Some((stats, longest_running)) = &self.timings {
            encode_timings(&mut page, stats, *longest_running)?;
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

fn encode_timings(
    page: &mut DescriptorEncoder<'_>,
    stats: &Stats,
    longest_running: Duration,
) -> fmt::Result {
    let help = "How long the oldest queued task has waited.";
    (page.encode_descriptor("oldest_waiting", help, SECONDS, Gauge)?)
        .encode_gauge(&stats.oldest_waiting().as_secs_f64())?;
    let help = "How long the oldest running task has run.";
    (page.encode_descriptor("longest_running", help, SECONDS, Gauge)?)
        .encode_gauge(&longest_running.as_secs_f64())?;

    for (name, help, select) in TIMINGS {
        let mut family = page.encode_descriptor(name, help, SECONDS, Histogram)?;
        // Priorities that are unused are written too: a rate needs a series to exist before it first moves.
        for priority in (0..PRIORITIES).map(crate::queue::Lane::priority_at) {
            encode_histogram(
                family.encode_family(&[("priority", priority.name())])?,
                &select(stats, Some(priority)),
            )?;
        }
    }
    Ok(())
}

fn encode_histogram(mut series: MetricEncoder<'_>, timing: &Timing) -> fmt::Result {
    let bounds = BUCKETS.iter().map(|&micros| micros as f64 / 1e6);
    let mut buckets: Vec<_> = bounds.chain([f64::INFINITY]).map(|le| (le, 0)).collect();
    for (nanos, count) in timing.counts() {
        buckets[BUCKETS.partition_point(|&micros| micros * 1_000 < nanos)].1 += count;
    }
    series.encode_histogram::<NoLabelSet>(timing.total_seconds(), timing.count(), &buckets, None)
}
