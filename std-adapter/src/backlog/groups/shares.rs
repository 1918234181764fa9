//! Dividing the workers' time among shares, in proportion to their weights.
//!
//! Each share has a *virtual time*: the time charged to it, divided by its weight. Of the shares with
//! work, the one with the least goes next. A share that wakes is raised to the least among those that
//! have been running, so idleness earns no credit, and it still pays any debt.
//!
//! A share that has a task running and none that may start, as a serial lane does at each task, is not
//! idle. It keeps what it was owed, and earns no more.

use std::collections::BTreeSet;
use std::mem;
use std::ops::RangeInclusive;
use std::time::Duration;

use millpond_core::internal::QueueId;
use rustc_hash::FxHashMap;

/// A share keeps its turn until it has been charged this much, or for `SLICE_TASKS` tasks.
pub(super) const SLICE: Duration = Duration::from_micros(100);
const SLICE_TASKS: u32 = 16;

/// A share is named after its group. No group has this id.
pub(super) const COMMON: QueueId = QueueId::FIRST;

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

/// Ties go to the share that has stood longest.
type Key = (VirtualTime, u64, QueueId);

struct Share {
    weight: Weight,
    time: VirtualTime,
    standing: Standing,
    /// What it has been charged since `time` last moved.
    slice: (Duration, u32),
    /// And before that.
    charged: Duration,
    /// How far behind the others it was when it paused.
    owed: VirtualTime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Idle,
    /// It has work, and will be given its place at the next choice, when the time is known.
    Waking,
    /// It has been raised, and not charged since.
    Fresh(u64),
    Running(u64),
}

pub(super) struct Shares {
    /// Boxed, since more than half of a map's places may be empty.
    all: FxHashMap<QueueId, Box<Share>>,
    waking: Vec<QueueId>,
    fresh: BTreeSet<Key>,
    running: BTreeSet<Key>,
    /// The paused shares that are owed time, by how much.
    creditors: BTreeSet<(VirtualTime, QueueId)>,
    /// What a waking share is raised to. It never falls.
    floor: VirtualTime,
    highest: VirtualTime,
    places_given: u64,
    is_common_runnable: bool,
}

impl Shares {
    pub(super) fn new() -> Self {
        let mut shares = Self {
            all: FxHashMap::default(),
            waking: Vec::new(),
            fresh: BTreeSet::new(),
            running: BTreeSet::new(),
            creditors: BTreeSet::new(),
            floor: 0,
            highest: 0,
            places_given: 0,
            is_common_runnable: false,
        };
        shares.set_weight(COMMON, Weight(1));
        shares
    }

    /// Adds the share, if it is new.
    pub(super) fn set_weight(&mut self, id: QueueId, weight: Weight) {
        self.raise_floor();
        let new = Share {
            weight,
            time: 0,
            standing: Standing::Idle,
            slice: (Duration::ZERO, 0),
            charged: Duration::ZERO,
            owed: 0,
        };
        let share = self.all.entry(id).or_insert_with(|| Box::new(new));
        // A debt is in time, so what is left of it is reckoned anew.
        let debt = share.time.saturating_sub(self.floor) * u128::from(share.weight.0);
        share.weight = weight;
        let time = share.time.min(self.floor) + debt / u128::from(weight.0);
        self.move_to(id, time);
    }

    pub(super) fn remove(&mut self, id: QueueId) {
        self.set_runnable(id, false);
        self.forfeit(id);
        self.all.remove(&id);
        if self.all.len() < self.all.capacity() / 8 {
            self.all.shrink_to_fit();
            self.waking.shrink_to_fit();
        }
    }

    pub(super) fn set_runnable(&mut self, id: QueueId, is_runnable: bool) {
        let Some(share) = self.all.get_mut(&id) else {
            return;
        };
        match (share.standing, is_runnable) {
            (Standing::Idle, true) => {
                share.standing = Standing::Waking;
                self.waking.push(id);
            }
            (_, true) => {}
            (standing, false) => {
                let time = share.time;
                share.standing = Standing::Idle;
                self.unplace(id, standing, time);
            }
        }
    }

    #[inline]
    pub(super) fn set_common_runnable(&mut self, is_runnable: bool) {
        if mem::replace(&mut self.is_common_runnable, is_runnable) != is_runnable {
            self.set_runnable(COMMON, is_runnable);
        }
    }

    pub(super) fn charged(&self, id: QueueId) -> Duration {
        self.all
            .get(&id)
            .map_or(Duration::ZERO, |share| share.charged + share.slice.0)
    }

    /// Notes what a share is owed, which has just ceased to be runnable but has a task running.
    pub(super) fn pause(&mut self, id: QueueId) {
        if let Some((share, least)) = self.all.get_mut(&id).zip(self.running.first())
            && share.owed == 0
            && share.time < least.0
        {
            share.owed = least.0 - share.time;
            self.creditors.insert((share.owed, id));
        }
    }

    /// A paused share has gone idle.
    pub(super) fn forfeit(&mut self, id: QueueId) {
        if !self.creditors.is_empty()
            && let Some(share) = self.all.get_mut(&id)
        {
            self.creditors.remove(&(mem::take(&mut share.owed), id));
        }
    }

    /// The share whose turn it is.
    #[inline]
    pub(super) fn next(&mut self) -> Option<QueueId> {
        if !self.waking.is_empty() {
            self.place_waking();
        }
        let firsts = self.fresh.first().into_iter().chain(self.running.first());
        firsts.min().map(|&(.., id)| id)
    }

    pub(super) fn charge(&mut self, id: QueueId, time: Duration, tasks: u32) {
        let Some(share) = self.all.get_mut(&id) else {
            return;
        };
        share.slice = (share.slice.0 + time, share.slice.1 + tasks);
        if share.slice.0 >= SLICE || share.slice.1 >= SLICE_TASKS {
            share.charged += share.slice.0;
            let time = share.time + share.weight.scale(mem::take(&mut share.slice).0);
            self.move_to(id, time);
        }
    }

    fn raise_floor(&mut self) {
        // Fresh shares count only if there are no others, or a stream of them would hold time still.
        // With nobody waiting at all, nobody is owed anything.
        let least = self.running.first().or(self.fresh.first());
        let owed = self.creditors.last().map_or(0, |&(owed, _)| owed);
        let floor = least.map_or(self.highest, |&(time, ..)| time.saturating_sub(owed));
        self.floor = self.floor.max(floor);
    }

    fn place_waking(&mut self) {
        self.raise_floor();
        for id in self.waking.drain(..) {
            let Some(share) = self
                .all
                .get_mut(&id)
                .filter(|it| it.standing == Standing::Waking)
            else {
                continue;
            };
            if share.owed > 0 {
                self.creditors.remove(&(mem::take(&mut share.owed), id));
            }
            self.places_given += 1;
            let set = if share.time > self.floor {
                share.standing = Standing::Running(self.places_given);
                &mut self.running
            } else {
                (share.time, share.standing) = (self.floor, Standing::Fresh(self.places_given));
                &mut self.fresh
            };
            set.insert((share.time, self.places_given, id));
        }
        self.waking.shrink_to(1024);
    }

    fn move_to(&mut self, id: QueueId, time: VirtualTime) {
        let Some(share) = self.all.get_mut(&id) else {
            return;
        };
        self.highest = self.highest.max(time);
        let (standing, before) = (share.standing, mem::replace(&mut share.time, time));
        if let Standing::Fresh(_) | Standing::Running(_) = standing {
            self.places_given += 1;
            share.standing = Standing::Running(self.places_given);
            self.unplace(id, standing, before);
            self.running.insert((time, self.places_given, id));
        }
    }

    fn unplace(&mut self, id: QueueId, standing: Standing, time: VirtualTime) {
        let was_placed = match standing {
            Standing::Idle => true,
            // Any other stays listed until the next choice, which passes over it.
            Standing::Waking => {
                self.waking.pop_if(|last| *last == id);
                true
            }
            Standing::Fresh(place) => self.fresh.remove(&(time, place, id)),
            Standing::Running(place) => self.running.remove(&(time, place, id)),
        };
        debug_assert!(was_placed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: Duration = Duration::from_millis(1);

    fn wake(shares: &mut Shares, id: usize, weight: u32) {
        shares.set_weight(QueueId::new(id), Weight(weight));
        shares.set_runnable(QueueId::new(id), true);
    }

    fn run_one(shares: &mut Shares) -> usize {
        let id = shares.next().unwrap();
        shares.charge(id, TASK, 1);
        id.index()
    }

    fn turns_of(id: usize, shares: &mut Shares, among: usize) -> usize {
        (0..among).filter(|_| run_one(shares) == id).count()
    }

    #[test]
    fn turns_follow_weights_and_idleness_earns_no_credit() {
        let mut shares = Shares::new();
        wake(&mut shares, 1, 3);
        assert_eq!(turns_of(1, &mut shares, 1_000), 1_000);
        wake(&mut shares, 2, 1);
        assert_eq!(turns_of(2, &mut shares, 2), 1);
        assert_eq!(turns_of(2, &mut shares, 400), 100);
    }

    #[test]
    fn a_debt_outlasts_a_nap() {
        let mut shares = Shares::new();
        [1, 2].into_iter().for_each(|id| wake(&mut shares, id, 1));
        assert_eq!(shares.next(), Some(QueueId::new(1)));
        shares.charge(QueueId::new(1), 10 * TASK, 1);
        [false, true]
            .into_iter()
            .for_each(|is_runnable| shares.set_runnable(QueueId::new(1), is_runnable));
        assert_eq!(turns_of(2, &mut shares, 10), 10);
    }

    #[test]
    fn a_stream_of_new_shares_starves_no_old_one() {
        let mut shares = Shares::new();
        wake(&mut shares, 1, 1);
        run_one(&mut shares);
        let turns = (2..1_000).filter(|&newcomer| {
            wake(&mut shares, newcomer, 1);
            let chosen = run_one(&mut shares);
            if chosen != 1 {
                shares.remove(QueueId::new(chosen));
            }
            chosen == 1
        });
        assert!(turns.count() > 30);
    }
}
