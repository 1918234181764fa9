//! Which group runs next: caps, turns and charges, for all of a pool's groups under one lock.
//!
//! A group is *runnable* if it has work and room under its cap, and is then listed in its parent's
//! [`Level`]. A worker walks down from the root to pick one, takes a *turn* under each cap on the way,
//! and runs a slice of its tasks. So the lock is taken once for a slice, and by a post only when it
//! finds its lane empty.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use slab::Slab;

use super::Node;
use super::fair_share::{COMMON, FairShare, Weight};
use super::level::{Level, Offer, Rank};
use super::lines::{Lines, Ticket};
use super::parked::Parked;
use crate::queue::Lanes;
use crate::scheduler::Signal;
use crate::sync::Mutex;
use crate::{Instant, Priority};

/// A count that is written only under the tree's lock, and so needs no read-modify-write.
#[derive(Default)]
pub(super) struct Count(AtomicCell<i32>);

impl Count {
    pub(super) fn load(&self) -> i32 {
        self.0.load()
    }

    pub(super) fn add(&self, amount: i32) {
        self.0.store(self.load() + amount);
    }
}

/// A group as a scheduling entity: its part of the tree's state. It is written only under the tree's lock.
#[derive(Default)]
#[repr(C)]
pub(super) struct Entity {
    /// The turns that are held in it, and how many of their holders have lent them while they wait.
    pub(super) turns: Count,
    pub(super) lent: Count,
    /// How many lenders are waiting to have their turns back.
    pub(super) reclaimers: Count,
    /// The threads that are being charged to it.
    threads: Count,
    /// Its share in its parent's level, which is the common one unless it has a weight.
    pub(super) share: AtomicCell<u32>,
    /// The key of its own level, plus one, once it has one.
    level: AtomicCell<u32>,
    /// While it is listed, its rank, and its ticket if it has no weight.
    rank: AtomicCell<Option<Priority>>,
    has_begun: AtomicCell<bool>,
    ticket: AtomicCell<Option<Ticket>>,
    /// While it has begun work, its ticket in `with_begun`.
    begun_ticket: AtomicCell<Option<Ticket>>,
    /// It is last, to lie beside the group's other settings.
    pub(super) cap: AtomicCell<usize>,
}

impl Entity {
    pub(super) fn has_room(&self) -> bool {
        self.cap.load() == 0 || (self.turns.load() as usize) < self.cap.load()
    }

    /// Whether there is room if the lent turns are counted as free.
    pub(super) fn has_lent_room(&self) -> bool {
        self.cap.load() == 0 || self.turns_in_use() < self.cap.load()
    }

    pub(super) fn turns_in_use(&self) -> usize {
        (self.turns.load() - self.lent.load()).max(0) as usize
    }

    pub(super) fn is_known_to_tree(&self) -> bool {
        self.share.load() != 0 || self.level.load() != 0
    }

    pub(super) fn listed(&self) -> Option<Rank> {
        Some(Rank::new(self.rank.load()?, self.has_begun.load()))
    }
}

#[derive(Default)]
pub(crate) struct Tree {
    state: Mutex<State>,
    /// Whether any group has ever had work, and a weight. Until then, nothing needs the clock.
    is_in_use: AtomicBool,
    has_weights: AtomicBool,
}

pub(crate) struct State {
    levels: Slab<Level>,
    /// The groups that have begun work, whether they are runnable or not, in the order to serve them.
    pub(super) with_begun: Lines<1>,
    pub(super) parked: Vec<Parked>,
    pub(super) lent_turns: i32,
    /// Picks alternate between lent turns and the rest.
    pub(super) borrowed_last: bool,
    /// The running tasks are told of any work above this, and of any at all if it is `None`.
    pub(super) bar: Option<Priority>,
    pub(super) has_news: bool,
    pub(super) now: Instant,
    /// Counts the lanes that threads other than workers have opened.
    pub(crate) arrivals: u32,
}

/// The level of the root.
pub(super) const TOP: usize = 0;

impl Default for State {
    fn default() -> Self {
        Self {
            levels: Slab::from_iter([(TOP, Level::default())]),
            with_begun: Lines::default(),
            parked: Vec::new(),
            lent_turns: 0,
            borrowed_last: false,
            bar: None,
            has_news: false,
            now: Instant::ZERO,
            arrivals: 0,
        }
    }
}

impl Tree {
    pub(crate) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.has_weights.load(Relaxed)
    }

    pub(crate) fn expect_weights(&self) {
        self.has_weights.store(true, Relaxed);
    }

    /// Calls `change`, and then tells `signal` what has changed. The caller must still wake a worker,
    /// if there is work. No group may be dropped under the lock, so the caller holds any that it names.
    #[inline]
    pub(crate) fn change<R>(
        &self,
        signal: &Signal,
        now: Instant,
        change: impl FnOnce(&mut State) -> R,
    ) -> R {
        self.state.with(|state| {
            if !self.is_in_use() {
                self.is_in_use.store(true, Relaxed);
            }
            state.now = state.now.max(now);
            let result = change(state);
            let has_work = state.levels[TOP].best().is_some() || state.has_other_work();
            let has_news = std::mem::take(&mut state.has_news);
            if has_news {
                state.bar = Some(Priority::Highest);
            }
            signal.set_tree(has_work, has_news);
            result
        })
    }

    pub(crate) fn look<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        self.state.with(|state| look(state))
    }

    /// Whether there is any work that a lent permit may start.
    pub(crate) fn has_begun_work(&self) -> bool {
        let has_any = |state: &State| !state.parked.is_empty() || state.borrower(true).is_some();
        self.is_in_use() && self.look(has_any)
    }

    /// The time charged to a group that has a weight.
    pub(crate) fn busy_time(&self, node: &Node, now: impl FnOnce() -> Instant) -> Duration {
        let (Some(parent), id @ 1..) = (&node.parent, node.entity.share.load()) else {
            return Duration::ZERO;
        };
        let now = now();
        let mut state = self.state.lock();
        let shares = state.shares_of(parent);
        shares.map_or(Duration::ZERO, |shares| shares.charged(id as usize, now))
    }

    /// The group is being dropped, and so is idle.
    pub(super) fn forget(&self, node: &Node) {
        self.state.with(|state| {
            let now = state.now;
            if let (Some(parent), id @ 1..) = (&node.parent, node.entity.share.load())
                && let Some(shares) = state.shares_of(parent)
            {
                shares.remove(id as usize, node.key.digest(), now);
            }
            if let Some(key) = node.entity.level.load().checked_sub(1) {
                state.levels.remove(key as usize);
                if state.levels.len().is_power_of_two() {
                    state.levels.shrink_to_fit();
                }
            }
        });
    }
}

impl State {
    pub(super) fn level_if_any(&mut self, node: &Node) -> Option<&mut Level> {
        match node.depth {
            0 => Some(&mut self.levels[TOP]),
            _ => Some(&mut self.levels[node.entity.level.load().checked_sub(1)? as usize]),
        }
    }

    /// `None` until a group directly inside `node` has had a weight.
    pub(super) fn shares_of(&mut self, node: &Node) -> Option<&mut FairShare<Offer>> {
        self.level_if_any(node)?.shares.as_deref_mut()
    }

    fn level(&mut self, node: &Node) -> &mut Level {
        if self.level_if_any(node).is_none() {
            (node.entity.level).store(self.levels.insert(Level::default()) as u32 + 1);
        }
        self.level_if_any(node).expect("it has just been made")
    }

    /// The rank of the best task in the group's own queue.
    pub(super) fn queued(node: &Node) -> Option<Priority> {
        let highest = node.queue.occupied().highest()?;
        Some(node.rank_of(highest))
    }

    /// A lane of the group's queue has opened.
    pub(crate) fn note_arrival(&mut self, node: &Arc<Node>, is_from_worker: bool) {
        self.arrivals = self.arrivals.wrapping_add((!is_from_worker).into());
        self.has_news |= Self::queued(node) > self.bar;
        self.relist(node);
    }

    /// How many groups take turns with `node`.
    pub(crate) fn siblings_listed(&mut self, node: &Node) -> usize {
        let parent = node.parent.as_ref();
        let level = parent.and_then(|parent| self.level_if_any(parent));
        level.map_or(0, |level| {
            level.unweighted.len() + level.weighted.iter().sum::<u32>() as usize
        })
    }

    /// Brings the listings of `node` and of the groups round it up to date.
    pub(crate) fn relist(&mut self, node: &Arc<Node>) {
        self.relist_as(node, false);
    }

    /// After its turn, a group `goes_last` among its equals.
    pub(super) fn relist_as(&mut self, node: &Arc<Node>, goes_last: bool) {
        let has_begun = node.queue.holds(Lanes::BEGUN);
        let ticket = &node.entity.begun_ticket;
        if let Some(listed) = ticket.load().filter(|_| goes_last || !has_begun) {
            self.with_begun.remove(0, listed);
            ticket.store(None);
        }
        if has_begun && ticket.load().is_none() {
            ticket.store(Some(self.with_begun.push(0, Arc::clone(node))));
        }
        for node in node.path() {
            let (own, now) = (Self::queued(node).map(Rank::from), self.now);
            let parked = self.best_parked(|parked| parked.group.is_within(node));
            let (mut startable, parked) = (own, parked.map(|best| best.1));
            if let Some(level) = self.level_if_any(node) {
                let has_woken = level.update_common(own, now);
                startable = own.max(level.best());
                self.has_news |= has_woken;
            }
            let rank = startable.filter(|_| node.entity.has_room()).max(parked);
            self.list(node, rank, goes_last);
        }
    }

    fn list(&mut self, node: &Arc<Node>, mut rank: Option<Rank>, goes_last: bool) {
        let (Some(parent), entity, now) = (&node.parent, &node.entity, self.now) else {
            return;
        };
        if let Some(rank) = &mut rank
            && !parent.rules.order.uses_priority()
        {
            rank.priority = Priority::Lowest;
        }
        let before = entity.listed();
        if before == rank && !goes_last {
            return;
        }
        entity.rank.store(rank.map(|rank| rank.priority));
        let has_begun = rank.is_some_and(|rank| rank.has_begun);
        entity.has_begun.store(has_begun);
        let level = self.level(parent);
        let recount = |counts: &mut [u32]| {
            if let Some(before) = before {
                counts[before.priority as usize] -= 1;
            }
            if let Some(rank) = rank {
                counts[rank.priority as usize] += 1;
            }
        };
        let has_woken = match (entity.share.load() as usize, &mut level.shares) {
            (id @ 1.., Some(shares)) => {
                recount(&mut level.weighted);
                shares.set_work(id, rank.map(|rank| Some((Arc::clone(node), rank))), now)
            }
            _ => {
                recount(&mut level.equals);
                let lines = &mut level.unweighted;
                let listed = before.zip(entity.ticket.load());
                let listed = listed.map(|(rank, ticket)| lines.remove(rank.line(), ticket));
                let node = || listed.unwrap_or_else(|| Arc::clone(node));
                let ticket = rank.map(|rank| lines.push(rank.line(), node()));
                entity.ticket.store(ticket);
                before.is_none() && lines.len() == 1 && level.shares.is_some()
            }
        };
        self.has_news |= has_woken || (rank > before && rank.map(|rank| rank.priority) > self.bar);
    }

    /// Takes or gives back a turn in the first `levels` groups of the path of `node`.
    pub(crate) fn add_turns(&mut self, node: &Arc<Node>, levels: usize, turns: i32) {
        for node in node.path().take(levels) {
            node.entity.turns.add(turns);
        }
        self.relist_as(node, turns > 0);
    }

    /// Takes such turns, up to the first group that `is_held` by the caller already, if every cap has room.
    /// Returns how many.
    pub(crate) fn try_turns(
        &mut self,
        node: &Arc<Node>,
        is_held: impl Fn(&Arc<Node>) -> bool,
    ) -> Option<usize> {
        // `is_held` walks the caller's stack, which may be a long chain.
        let is_new = |node: &&Arc<Node>| node.entity.turns.load() == 0 || !is_held(node);
        let levels = node.path().take_while(is_new).count();
        let has_room = node.path().take(levels).all(|node| node.entity.has_room());
        has_room.then(|| {
            self.add_turns(node, levels, 1);
            levels
        })
    }

    /// Starts or stops charging a thread to `node`, which may be the root, and charges it `extra`.
    pub(crate) fn add_threads(&mut self, node: &Arc<Node>, threads: i32, extra: Duration) {
        let now = self.now;
        let mut share = COMMON;
        for node in node.ancestry() {
            node.entity.threads.add(threads);
            if let Some(shares) = self.shares_of(node) {
                shares.add_threads(share, threads, extra, now);
            }
            share = node.entity.share.load() as usize;
        }
    }

    pub(crate) fn set_cap(&mut self, node: &Arc<Node>, cap: usize) {
        node.entity.cap.store(cap);
        self.has_news = true;
        self.relist(node);
    }

    pub(crate) fn set_weight(&mut self, node: &Arc<Node>, weight: Weight) {
        let (Some(parent), entity, now) = (&node.parent, &node.entity, self.now) else {
            return;
        };
        if let (id @ 1.., Some(shares)) = (entity.share.load(), self.shares_of(parent)) {
            return shares.set_weight(id as usize, weight, now);
        }
        self.list(node, None, false);
        let (level, threads) = (self.level(parent), entity.threads.load());
        let shares = level.shares.get_or_insert_with(|| {
            // So far, all that has run inside the parent has been its common share's.
            let mut shares = Box::new(FairShare::new());
            shares.add_threads(COMMON, parent.entity.threads.load(), Duration::ZERO, now);
            shares
        });
        let id = shares.add(weight, node.key.digest());
        shares.add_threads(COMMON, -threads, Duration::ZERO, now);
        shares.add_threads(id, threads, Duration::ZERO, now);
        entity.share.store(id as u32);
        self.relist(node);
    }
}
