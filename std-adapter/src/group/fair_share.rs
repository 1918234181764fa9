//! Dividing one parent's time among the shares inside it, in proportion to their weights.
//!
//! Each share has a *virtual time*: the time charged to it, divided by its weight. Of the shares with
//! work, the one with the least goes next. A running task counts as it runs, and a slice more in
//! advance, so that the next worker picks another share.
//!
//! A share that wakes is raised to the least among the busy ones, so idleness earns no credit, and it
//! still pays any debt. One that is running and has nothing more to start, as a serial lane at each
//! task, keeps what it was owed, and earns no more.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use slab::Slab;

use crate::Instant;

/// A worker stays with one group for about this long, if its tasks are short.
pub(crate) const SLICE: Duration = Duration::from_micros(100);

/// The share of the parent's own tasks and of its groups that have no weight.
pub(super) const COMMON: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Weight(u32);

impl Weight {
    pub(crate) const RANGE: RangeInclusive<u32> = 1..=10_000;

    pub(crate) fn new(weight: u32) -> Option<Self> {
        Self::RANGE.contains(&weight).then_some(Self(weight))
    }

    fn scale(self, time: Duration) -> VirtualTime {
        time.as_nanos() * u128::from(u32::MAX / self.0)
    }
}

type VirtualTime = u128;

const MOST_DEBTORS: usize = 128;

/// In the order in which a waking share looks for one to be raised to. Fresh ones come second, or a
/// stream of them would hold virtual time still.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Runnable,
    /// Runnable, and not picked since it woke.
    Fresh,
    /// It has tasks running, and none that may start.
    Running,
}

/// Ties go to the share that has stood longest.
type Key = (Class, VirtualTime, u64);

struct Share<T> {
    weight: Weight,
    time: VirtualTime,
    charged: Duration,
    /// How many threads are being charged to it, and up to when they have been.
    threads: u32,
    since: Instant,
    /// How far behind the others it was when it last had work.
    owed: VirtualTime,
    /// `None` while it is idle.
    key: Option<Key>,
    /// `Some` while it is runnable.
    work: Option<T>,
}

impl<T> Share<T> {
    fn settle(&mut self, now: Instant) {
        self.charge((now - self.since) * self.threads);
        self.since = self.since.max(now);
    }

    fn charge(&mut self, time: Duration) {
        self.charged += time;
        self.time += self.weight.scale(time);
    }
}

/// A `T` is what a runnable share offers.
pub(super) struct FairShare<T> {
    shares: Slab<Share<T>>,
    busy: BTreeMap<Key, usize>,
    /// The most that any share has had. With none busy, nobody is owed anything.
    highest: VirtualTime,
    arrivals: u64,
    /// The keys and virtual times of the last few shares that ended in debt. A group by key ends between
    /// two requests, and would otherwise start afresh for each.
    debtors: VecDeque<([u64; 2], VirtualTime)>,
}

impl<T> FairShare<T> {
    pub(super) fn new() -> Self {
        let mut this = Self {
            shares: Slab::new(),
            busy: BTreeMap::new(),
            highest: 0,
            arrivals: 0,
            debtors: VecDeque::new(),
        };
        this.add(Weight(1), None);
        this
    }

    pub(super) fn add(&mut self, weight: Weight, key: Option<[u64; 2]>) -> usize {
        let debtor = self.debtors.iter().position(|debtor| Some(debtor.0) == key);
        let debtor = debtor.and_then(|at| self.debtors.remove(at));
        self.shares.insert(Share {
            weight,
            time: debtor.map_or(0, |(_, time)| time),
            charged: Duration::ZERO,
            threads: 0,
            since: Instant::ZERO,
            owed: 0,
            key: None,
            work: None,
        })
    }

    /// It is idle.
    pub(super) fn remove(&mut self, id: usize, key: Option<[u64; 2]>, now: Instant) {
        let (time, base) = (self.shares.remove(id).time, self.base(now));
        if let Some(key) = key.filter(|_| time > base) {
            if self.debtors.len() == MOST_DEBTORS {
                self.debtors.pop_front();
            }
            self.debtors.push_back((key, time));
        }
        if self.shares.len().is_power_of_two() && self.shares.len() < self.shares.capacity() / 8 {
            self.shares.shrink_to_fit();
        }
    }

    /// A debt is in time, so what is left of it is reckoned anew.
    pub(super) fn set_weight(&mut self, id: usize, weight: Weight, now: Instant) {
        let base = self.base(now);
        let share = &mut self.shares[id];
        share.settle(now);
        let debt = share.time.saturating_sub(base) * u128::from(share.weight.0);
        share.time = share.time.min(base) + debt / u128::from(weight.0);
        share.weight = weight;
        let class = share.key.map(|key| key.0);
        self.place(id, class);
    }

    pub(super) fn charged(&self, id: usize, now: Instant) -> Duration {
        let share = &self.shares[id];
        share.charged + (now - share.since) * share.threads
    }

    pub(super) fn work(&self, id: usize) -> Option<&T> {
        self.shares[id].work.as_ref()
    }

    /// Says whether the share has work that may start. Returns whether it has just come to.
    pub(super) fn set_work(&mut self, id: usize, work: Option<T>, now: Instant) -> bool {
        let (was_runnable, is_runnable) = (self.work(id).is_some(), work.is_some());
        let class = match (was_runnable, is_runnable) {
            (false, true) => Some(self.wake(id, now)),
            (true, false) => {
                self.place(id, None);
                let first = self.first(Class::Runnable, now);
                let others = first.map_or(0, |(_, first)| self.shares[first].time);
                let share = &mut self.shares[id];
                share.owed = others.saturating_sub(share.time);
                (share.threads > 0).then_some(Class::Running)
            }
            _ => None,
        };
        self.shares[id].work = work;
        if was_runnable != is_runnable {
            self.place(id, class);
        }
        is_runnable && !was_runnable
    }

    fn wake(&mut self, id: usize, now: Instant) -> Class {
        let was_idle = self.shares[id].key.is_none();
        self.place(id, None);
        let base = self.base(now);
        let share = &mut self.shares[id];
        share.settle(now);
        let owed = if was_idle { 0 } else { share.owed };
        let is_fresh = was_idle && share.time <= base;
        share.time = share.time.max(base.saturating_sub(owed));
        if is_fresh {
            Class::Fresh
        } else {
            Class::Runnable
        }
    }

    /// Starts or stops charging some threads to the share, and charges it `extra` too.
    pub(super) fn add_threads(&mut self, id: usize, threads: i32, extra: Duration, now: Instant) {
        if self.shares[id].key.is_none() {
            self.wake(id, now);
        }
        let share = &mut self.shares[id];
        share.settle(now);
        share.charge(extra);
        share.threads = share.threads.saturating_add_signed(threads);
        let class = match share.work {
            Some(_) => Some(Class::Runnable),
            None => (share.threads > 0).then_some(Class::Running),
        };
        self.place(id, class);
    }

    /// The share whose turn it is.
    pub(super) fn next(&mut self, now: Instant) -> Option<usize> {
        let firsts = [Class::Runnable, Class::Fresh].map(|class| self.first(class, now));
        let firsts = firsts.into_iter().flatten();
        Some(firsts.min_by_key(|(key, _)| (key.1, key.2))?.1)
    }

    /// The runnable share that is owed the most, apart from `id`: whether it is owed more than `id`,
    /// and whether it has only just woken.
    pub(super) fn rival(&mut self, id: usize, now: Instant) -> Option<(bool, bool)> {
        let class = self.shares[id].key.map(|key| key.0);
        self.place(id, None);
        let rival = self.next(now).map(|rival| self.shares[rival].key);
        self.shares[id].settle(now);
        self.place(id, class);
        let (class, theirs, _) = rival??;
        // Work in no group may have been running with no charge, since it had no competition.
        let own = self.shares[id].key;
        let is_owed = own.is_none_or(|(_, ours, _)| theirs <= ours);
        Some((is_owed, class == Class::Fresh))
    }

    /// What a waking share is raised to.
    fn base(&mut self, now: Instant) -> VirtualTime {
        let classes = [Class::Runnable, Class::Fresh, Class::Running];
        let least = classes.into_iter().find_map(|class| self.first(class, now));
        least.map_or(self.highest, |(_, id)| self.shares[id].time)
    }

    /// A running share's key only ever falls behind its true time. So the first is the least once its
    /// own key is up to date.
    fn first(&mut self, class: Class, now: Instant) -> Option<(Key, usize)> {
        loop {
            let first = self.busy.range((class, 0, 0)..).next();
            let (&key, &id) = first.filter(|(key, _)| key.0 == class)?;
            let share = &mut self.shares[id];
            if share.threads == 0 || share.since >= now {
                return Some((key, id));
            }
            share.settle(now);
            self.place(id, Some(class));
        }
    }

    fn place(&mut self, id: usize, class: Option<Class>) {
        let share = &mut self.shares[id];
        if let Some(key) = share.key.take() {
            self.busy.remove(&key);
        }
        self.highest = self.highest.max(share.time);
        if let Some(class) = class {
            self.arrivals += 1;
            let advance = share.weight.scale(SLICE * share.threads);
            let key = (class, share.time + advance, self.arrivals);
            share.key = Some(key);
            self.busy.insert(key, id);
        }
    }
}
