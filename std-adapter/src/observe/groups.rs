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
        self.live
            .range((Arc::clone(name), 0)..=(Arc::clone(name), u64::MAX))
            .map(|it| it.1)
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
        node.record
            .iter()
            .flat_map(|it| &it.recorder)
            .for_each(|it| it.add_to(&mut self.stats));
    }
}

impl GroupRecord {
    pub(crate) fn new(pool: &Scheduler, name: &str, serial: u64, node: &Weak<Node>) -> Box<Self> {
        let (name, names) = (Arc::<str>::from(name), pool.names.clone());
        (names.0).with(|all| all.live.insert((Arc::clone(&name), serial), node.clone()));
        let is_timed = pool
            .monitor
            .as_ref()
            .is_some_and(|it| it.collects_timings());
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
        self.names.0.with(|all| {
            all.live.remove(&(Arc::clone(&self.name), node.serial));
            match all.live_with_name(&self.name).next().is_some()
                || all.last_scrape.contains(&self.name)
            {
                true => all
                    .ended
                    .entry(Arc::clone(&self.name))
                    .or_default()
                    .add(node, busy),
                false => drop(all.ended.remove(&self.name)),
            }
        });
    }
}

#[cfg(feature = "prometheus")]
impl Names {
    /// Each name, with the sums of its groups.
    pub(crate) fn totals(&self, pool: &Scheduler) -> Vec<(Arc<str>, Totals)> {
        let names = self.0.with(
            |Registry {
                 live,
                 ended,
                 last_scrape,
             }| {
                *last_scrape = live.keys().map(|it| Arc::clone(&it.0)).collect();
                ended.retain(|name, _| last_scrape.contains(name));
                last_scrape.clone()
            },
        );
        let totals_of = |name: Arc<str>| loop {
            let (live, mut totals) = self.0.with(|all| {
                let mut totals = Totals::default();
                if let Some(ended) = all.ended.get(&name) {
                    totals.counts.absorb(&ended.counts);
                    (totals.admitted, totals.busy, totals.stats) =
                        (ended.admitted, ended.busy, ended.stats.clone());
                }
                (
                    Vec::from_iter(all.live_with_name(&name).map(Weak::upgrade)),
                    totals,
                )
            });
            if live.iter().all(Option::is_some) {
                live.iter()
                    .flatten()
                    .for_each(|node| totals.add(node, pool.tree.busy_time(node, || pool.now())));
                return (name, totals);
            }
            // A group is being built or dropped, so it is in neither sum. Try again.
            pool.os().yield_now();
        };
        names.into_iter().map(totals_of).collect()
    }
}
