//! The timings of named groups, and the sums by name that Prometheus reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::recorder::Recorder;
use crate::group::Node;
use crate::scheduler::{Counts, Scheduler};
use crate::sync::Mutex;
use crate::{Instant, Stats};

pub(crate) struct GroupRecord {
    pub(crate) name: Arc<str>,
    /// It covers the groups inside this one too.
    pub(super) recorder: Option<Recorder>,
    names: Names,
}

/// A pool's named groups. Those that share a name are one series of its metrics, whose counters
/// must never fall. So a series keeps the counts of dropped groups until a scrape finds no group
/// with that name.
#[derive(Clone, Default)]
pub(crate) struct Names(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// By name and serial.
    live: BTreeMap<(Arc<str>, u64), Weak<Node>>,
    /// For each name that was in the last scrape or has a live group.
    ended: BTreeMap<Arc<str>, Box<Totals>>,
    last_scrape: BTreeSet<Arc<str>>,
}

impl Registry {
    fn live_with_name(&self, name: &Arc<str>) -> impl Iterator<Item = &Weak<Node>> {
        let keys = (Arc::clone(name), 0)..=(Arc::clone(name), u64::MAX);
        self.live.range(keys).map(|(_, node)| node)
    }

    /// Returns the names that live groups have, and forgets all others.
    #[cfg(feature = "prometheus")]
    fn begin_scrape(&mut self) -> BTreeSet<Arc<str>> {
        self.last_scrape = self.live.keys().map(|(name, _)| Arc::clone(name)).collect();
        self.ended.retain(|name, _| self.last_scrape.contains(name));
        self.last_scrape.clone()
    }
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) counts: Counts,
    pub(crate) admitted: u64,
    pub(crate) queued: usize,
    pub(crate) busy: Duration,
    pub(crate) stats: Stats,
}

impl Totals {
    fn add(&mut self, node: &Node, busy: Duration) {
        self.counts.absorb(&node.counts);
        self.queued += node.queue.len();
        self.admitted += node.queue.admitted();
        self.busy += busy;
        if let Some(recorder) = node.record.as_ref().and_then(|own| own.recorder.as_ref()) {
            recorder.add_to(&mut self.stats);
        }
    }
}

impl GroupRecord {
    pub(crate) fn new(pool: &Scheduler, name: &str, serial: u64, node: &Weak<Node>) -> Box<Self> {
        let (name, names) = (Arc::<str>::from(name), pool.names.clone());
        let key = (Arc::clone(&name), serial);
        names.0.with(|all| all.live.insert(key, node.clone()));
        let is_timed = matches!(&pool.monitor, Some(monitor) if monitor.collects_timings());
        let recorder = is_timed.then(Recorder::for_group);
        Box::new(Self {
            name,
            recorder,
            names,
        })
    }

    /// Its group is being dropped.
    pub(crate) fn retire(&self, node: &Node) {
        let busy = node.tree().busy_time(node, || Instant::ZERO);
        let name = &self.name;
        self.names.0.with(|all| {
            all.live.remove(&(Arc::clone(name), node.serial));
            if all.live_with_name(name).next().is_some() || all.last_scrape.contains(name) {
                let ended = all.ended.entry(Arc::clone(name)).or_default();
                ended.add(node, busy);
            } else {
                all.ended.remove(name);
            }
        });
    }
}

#[cfg(feature = "prometheus")]
impl Names {
    /// Each name, with the sums of its groups.
    pub(crate) fn totals(&self, pool: &Scheduler) -> Vec<(Arc<str>, Totals)> {
        let totals_of = |name: Arc<str>| loop {
            let mut totals = Totals::default();
            // Upgraded groups must be dropped outside the lock, since a group's last drop takes it.
            let live: Vec<_> = self.0.with(|all| {
                if let Some(ended) = all.ended.get(&name) {
                    totals.counts.absorb(&ended.counts);
                    totals.admitted = ended.admitted;
                    totals.busy = ended.busy;
                    totals.stats = ended.stats.clone();
                }
                all.live_with_name(&name).map(Weak::upgrade).collect()
            });
            if live.iter().all(Option::is_some) {
                for node in live.iter().flatten() {
                    totals.add(node, pool.tree.busy_time(node, || pool.now()));
                }
                return (name, totals);
            }
            // A group is being built or dropped, so it is in neither sum. Try again.
            pool.os().yield_now();
        };
        let names = self.0.with(Registry::begin_scrape);
        names.into_iter().map(totals_of).collect()
    }
}
