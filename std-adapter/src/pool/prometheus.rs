//! A pool in the OpenMetrics text format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use millpond_core::internal::Group;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::{Registry, Unit};

use crate::host::{Engine, Host};
use crate::observe::MonitoredPool;
use crate::stats::PRIORITIES;
use crate::{Metrics, Platform, Priority, Stats, Timing};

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
    groups: Vec<(Arc<str>, Tally)>,
    /// With the time so far of the task that has been running longest.
    timings: Option<(Stats, Duration)>,
}

pub(super) fn write<P: Platform>(
    engine: &Engine<P>,
    last_page: &LastPage<P>,
    threads: usize,
    prefix: &str,
    mut out: impl fmt::Write,
) -> fmt::Result {
    let mut registry = match prefix.strip_suffix('_').unwrap_or(prefix) {
        "" => Registry::default(),
        prefix => Registry::with_prefix(metric_name(prefix)),
    };
    registry.register_collector(Box::new(Page::read(engine, last_page, threads)));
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

/// The values of the series of one group, or of several.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// In the order of `SERIES`.
    counts: [u64; SERIES.len()],
    busy: Duration,
}

impl Tally {
    fn new(reading: &Reading, busy: Duration) -> Self {
        let counts = std::array::from_fn(|at| SERIES[at].3(reading));
        Self { counts, busy }
    }

    /// Of a group that has gone. Its submissions went with its queue, but each has an outcome now.
    fn at_end<P: Platform>(group: &Group<P>) -> Self {
        let (mut metrics, suspended) = (group.metrics(), 0);
        let m = metrics;
        let unrun = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
        metrics.submitted = m.completed + m.panicked + unrun;
        (metrics.pending, metrics.active) = (0, 0);
        Self::new(&Reading { metrics, suspended }, Duration::ZERO)
    }

    /// Adds to each counter what it has gained `now` since it was read `before`, and adds the gauges.
    fn advance(&mut self, before: &Self, now: &Self) {
        for (at, series) in SERIES.iter().enumerate() {
            self.counts[at] += match series.1 {
                Counter => now.counts[at].saturating_sub(before.counts[at]),
                _ => now.counts[at],
            };
        }
        self.busy += now.busy.saturating_sub(before.busy);
    }

    fn without_gauges(mut self) -> Self {
        let series = self.counts.iter_mut().zip(SERIES);
        (series.filter(|(_, it)| matches!(it.1, Gauge))).for_each(|(count, _)| *count = 0);
        self
    }
}

/// The groups that share a name, by address, each as it was read, and what was written for them all.
struct Namesakes<P: Platform> {
    groups: BTreeMap<usize, (Arc<Group<P>>, Tally)>,
    total: Tally,
}

type Names<P> = BTreeMap<Arc<str>, Namesakes<P>>;

/// The groups on the last page. A plain sum would fall when one of them went, which Prometheus takes
/// for a restart, so each page adds to the last what its groups have done since.
pub(super) struct LastPage<P: Platform>(Mutex<Arc<Names<P>>>);

impl<P: Platform> Default for LastPage<P> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<P: Platform> LastPage<P> {
    /// The lock is not held while the pool is read, since the mock may switch threads there.
    fn turn(&self, engine: &Engine<P>) -> Arc<Names<P>> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let last = Arc::clone(&lock());
            let next = Arc::new(read_groups(engine, &last));
            let mut latest = lock();
            if Arc::ptr_eq(&latest, &last) {
                *latest = Arc::clone(&next);
                return next;
            }
        }
    }
}

fn read_groups<P: Platform>(engine: &Engine<P>, last: &Names<P>) -> Names<P> {
    let (layer, platform) = (engine.backlog().group_layer(), engine.platform());
    let mut live = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, group) in layer.named(platform) {
        let (metrics, busy) = (layer.metrics(&group), layer.busy_time(group.id(), platform));
        let suspended = group.suspended.load(Relaxed);
        // One that has gone meanwhile was read only in part.
        if layer.name(group.id()).is_some() {
            let tally = Tally::new(&Reading { metrics, suspended }, busy);
            let address = Arc::as_ptr(&group).addr();
            live.entry(name)
                .or_default()
                .insert(address, (group, tally));
        }
    }
    let names = live.into_iter().map(|(name, groups)| {
        let namesakes = Namesakes::after(last.get(&name), groups);
        (name, namesakes)
    });
    names.collect()
}

impl<P: Platform> Namesakes<P> {
    fn after(last: Option<&Self>, groups: BTreeMap<usize, (Arc<Group<P>>, Tally)>) -> Self {
        let mut total = last.map_or_else(Tally::default, |it| it.total.without_gauges());
        for (address, (_, now)) in &groups {
            let before = last.and_then(|it| it.groups.get(address));
            total.advance(&before.map_or_else(Tally::default, |it| it.1), now);
        }
        for (address, (group, before)) in last.iter().flat_map(|it| &it.groups) {
            if !groups.contains_key(address) {
                total.advance(before, &Tally::at_end(group));
            }
        }
        Self { groups, total }
    }
}

impl Page {
    fn read<P: Platform>(engine: &Engine<P>, last_page: &LastPage<P>, threads: usize) -> Self {
        let names = last_page.turn(engine);
        let groups = Vec::from_iter(names.iter().map(|(name, it)| (Arc::clone(name), it.total)));
        let running = engine.monitor().map(|monitor| monitor.running(engine));
        let longest = running.iter().flatten().map(|task| task.elapsed).max();
        Self {
            pool: Reading {
                metrics: engine.metrics(),
                suspended: engine.hooks().futures.suspended(),
            },
            threads,
            groups,
            timings: Host::stats(engine).map(|stats| (stats, longest.unwrap_or_default())),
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
        for (at, &(name, kind, help, _)) in SERIES.iter().enumerate() {
            let name = format!("group_{name}");
            let mut family = page.encode_descriptor(&name, help, None, kind)?;
            for (group, tally) in &self.groups {
                let sum = tally.counts[at];
                encode_count(family.encode_family(&[("group", &**group)])?, kind, sum)?;
            }
        }
        let help = "Worker time charged to a group that has a weight.";
        let mut family = page.encode_descriptor("group_busy", help, SECONDS, Counter)?;
        for (group, tally) in &self.groups {
            let busy = tally.busy.as_secs_f64();
            (family.encode_family(&[("group", &**group)])?)
                .encode_counter::<NoLabelSet, _, u64>(&busy, None)?;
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

    let help = "Time from a task's submission to its start.";
    let family = page.encode_descriptor("queue_wait", help, SECONDS, Histogram)?;
    encode_histograms(family, &stats.queue_wait)?;
    let help = "Time from a task's start to its end.";
    let family = page.encode_descriptor("run_time", help, SECONDS, Histogram)?;
    encode_histograms(family, &stats.run_time)
}

/// Priorities that are unused are written too: a rate needs a series to exist before it first moves.
fn encode_histograms(mut family: MetricEncoder<'_>, timings: &[Timing; PRIORITIES]) -> fmt::Result {
    use Priority::{High, Highest, Low, Lowest, Normal};

    for priority in [Lowest, Low, Normal, High, Highest] {
        let timing = &timings[priority as usize];
        let bounds = BUCKETS.iter().map(|&micros| micros as f64 / 1e6);
        let mut buckets: Vec<_> = bounds.chain([f64::INFINITY]).map(|le| (le, 0)).collect();
        for (nanos, count) in timing.counts() {
            buckets[BUCKETS.partition_point(|&micros| micros * 1_000 < nanos)].1 += count;
        }
        let (sum, count) = (timing.total_seconds(), timing.count());
        (family.encode_family(&[("priority", priority.name())])?)
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }
    Ok(())
}
