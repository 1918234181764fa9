//! A worker's turn with one group, or with the workers' queues while groups compete with them.

use std::sync::Arc;
use std::time::Duration;

use super::permits::Absence;
use super::signal::Reading;
use super::worker::{Runner, Step};
use super::{Home, Scheduler, Stat};
use crate::group::{Node, Pick, SLICE, TreeState};
use crate::queue::{Lanes, Popped};
use crate::task::Route;
use crate::{Instant, Priority};

/// A task is charged at least this, so that a share whose tasks take no time still takes turns.
const LEAST_CHARGE: Duration = Duration::from_micros(1);
/// A slice ends after about this many tasks, however short they are.
const MOST_TASKS: u32 = 96;

/// While tasks take less than the least charge, the clock is read after up to this many.
const MOST_UNTIMED: u32 = 16;

/// A slice that is over. The tree hears of it together with the next pick, under one lock.
pub(super) struct Turn {
    node: Arc<Node>,
    /// What its tasks fell short of the least charge.
    extra: Duration,
    ended: Instant,
}

impl Scheduler {
    pub(crate) fn set_cap(self: &Arc<Self>, node: &Arc<Node>, cap: usize) {
        self.change_tree(|tree| tree.set_cap(node, cap));
        self.review(); // Somebody may be waiting for a turn.
    }

    /// Counts a thread as active in a group.
    pub(super) fn enter_group(group: &Arc<Node>) {
        for node in group.path() {
            node.counts.add(Stat::ACTIVE, 1);
            node.counts.add(Stat::ENTERED, 1);
        }
    }

    pub(super) fn leave_group(self: &Arc<Self>, group: &Arc<Node>) {
        for node in group.path() {
            node.counts.add(Stat::ACTIVE, -1);
        }
        if group.path().any(|node| node.is_watched()) {
            self.review();
        }
    }
}

impl Runner<'_> {
    /// Runs what comes first among the groups and the workers' queues.
    pub(super) fn run_best(&mut self, signal: Reading, lanes: Lanes) -> Step {
        let (pool, is_lent) = (self.pool, lanes == Lanes::BEGUN);
        let has_groups =
            signal.has_tree_work() || self.turn.is_some() || (is_lent && pool.tree.is_in_use());
        let has_groups = has_groups && !(lanes & Lanes::UNPINNED).is_empty();
        let ungrouped = has_groups.then(|| self.survey(signal, lanes, true));
        let ungrouped = ungrouped.flatten().map(|(priority, _)| priority);
        let is_turn_of_ungrouped =
            is_lent && ungrouped.is_some() && !std::mem::take(&mut self.ran_ungrouped);
        if !has_groups || is_turn_of_ungrouped {
            self.ran_ungrouped = true;
            self.end_turn();
            return self.run_ungrouped(signal, lanes, None);
        }
        let (now, mut served) = (self.last_time(), self.served);
        let (pick, arrivals, listed) = self.after_turn(now, |tree| {
            let pick = if is_lent {
                tree.pick_begun()
            } else {
                tree.pick(&pool.root, ungrouped, &mut served)
            };
            let listed = match &pick {
                Some(Pick::Slice(node, _)) => tree.siblings_listed(node),
                _ => 0,
            };
            (pick, tree.arrivals, listed)
        });
        self.served = served;
        self.pace.note_pick(arrivals, listed);
        match pick {
            Some(Pick::Slice(node, offered)) => {
                let has_lanes = node.has_priority_lanes();
                let lanes = if has_lanes { lanes & offered } else { offered };
                self.run_slice(node, lanes, signal, now);
                Step::Busy
            }
            Some(Pick::Resume(parked)) => {
                self.found_work();
                pool.permits.lock().add_absent(Absence::Aside, -1);
                if let Some(permit) = self.me.permit.take() {
                    parked.handover.give(permit);
                }
                Step::NoPermit
            }
            None if ungrouped.is_some() => Step::Busy,
            None => Step::NoWork,
        }
    }

    /// It saves reading the clock if a slice has just ended.
    fn last_time(&self) -> Instant {
        let ended = self.turn.as_ref().map(|turn| turn.ended);
        ended.unwrap_or_else(|| self.pool.now())
    }

    /// Ends the last turn and the charge, if there are any, and calls `next` under the same lock.
    fn after_turn<R>(&mut self, now: Instant, next: impl FnOnce(&mut TreeState) -> R) -> R {
        let (pool, turn, account) = (self.pool, self.turn.take(), self.me.account.take());
        let result = pool.change_tree_quietly(now, |tree| {
            if let Some(Turn { node, .. }) = &turn {
                tree.add_turns(node, node.depth.into(), -1);
            }
            if let Some(account) = &account {
                let extra = turn.as_ref().map_or(Duration::ZERO, |turn| turn.extra);
                tree.add_threads(account, -1, extra);
            }
            next(tree)
        });
        self.me.must_announce.set(true);
        if let Some(Turn { node, .. }) = turn.filter(|turn| turn.node.depth > 0) {
            self.emptied.note(&node);
            pool.leave_group(&node);
        }
        result
    }

    pub(super) fn end_turn(&mut self) {
        if self.turn.is_some() || self.me.account.borrow().is_some() {
            self.after_turn(self.last_time(), |_| ());
        }
    }

    /// Runs tasks of `node` until the slice is used up, or something more urgent may have come.
    fn run_slice(&mut self, node: Arc<Node>, lanes: Lanes, signal: Reading, start: Instant) {
        let (pool, me) = (self.pool, self.me);
        me.account.replace(Some(Arc::clone(&node)));
        me.slice_start.set(start);
        pool.note_group(me, &node);
        Scheduler::enter_group(&node);
        let (mut now, mut extra, mut count, mut stride) = (start, Duration::ZERO, 0, 1);
        loop {
            let (progress, mut known) = (me.worker.progress(), Some(now));
            let mut goes_on = true;
            for _ in 0..stride {
                let has_more = match node.depth {
                    0 => self.run_ungrouped(pool.signal.read(), lanes, known.take()) == Step::Busy,
                    _ => self.run_grouped(&node, lanes, known.take()),
                };
                goes_on = has_more
                    && me.overtime.get().is_none()
                    && !pool.signal.read().interrupts(signal);
                if !goes_on {
                    break;
                }
            }
            let tasks = (me.worker.progress() - progress).min(stride.into()) as u32;
            let before = std::mem::replace(&mut now, pool.now());
            let shortfall = (LEAST_CHARGE * tasks).saturating_sub(now - before);
            (extra, count) = (extra + shortfall, count + stride);
            if !goes_on || count >= MOST_TASKS || now - start + extra >= SLICE {
                break;
            }
            let most = if shortfall.is_zero() { 1 } else { MOST_UNTIMED };
            stride = count.min(most);
        }
        self.emptied.tasks += count;
        if self.let_groups_fill(&node, now - start) {
            now = pool.now();
        }
        pool.note_group(me, &pool.root);
        let ended = now;
        self.turn = Some(Turn { node, extra, ended });
    }

    /// A task that is awaited in a serial lane comes after those ahead of it, so they count as awaited too.
    #[cold]
    fn pop_ahead_of(&mut self, awaited: Popped, node: &Arc<Node>) -> Option<Popped> {
        // The end of the slice tells the tree.
        let mut route = Route::new(node.rules.order, Priority::Lowest);
        route.lane = awaited.lane;
        _ = self.pool.push_begun(Home::Group(node), route, awaited.job);
        let (order, _) = self.pool.order_in(node, &node.queue, None);
        node.queue
            .pop(!Lanes::BEGUN, order, &self.pool.generation, &mut None)
    }

    /// Returns whether the group has more in `lanes`.
    #[inline(always)]
    fn run_grouped(&mut self, node: &Arc<Node>, lanes: Lanes, now: Option<Instant>) -> bool {
        let (pool, queue) = (self.pool, &node.queue);
        let has_more = || queue.holds(lanes);
        if node.cap() != 1
            && !self.pace.was_last_at(queue)
            && self.back_off(Home::Group(node)).is_some()
        {
            return has_more();
        }
        let (order, now) = pool.order_in(node, queue, now);
        let mut popped = queue.pop(lanes, order, &pool.generation, &mut None);
        self.pace.note_pop(queue);
        let is_early = |popped: &mut Popped| {
            let task = popped.job.task().filter(|_| popped.lane.is_begun());
            task.is_some_and(|task| task.state().takes_slot()) && node.must_keep_order()
        };
        if let Some(awaited) = popped.take_if(is_early) {
            popped = self.pop_ahead_of(awaited, node);
        }
        // A group that looks runnable would have other workers woken, and tasks give way, for nothing.
        if !has_more() && node.is_listed() {
            let now = now.unwrap_or_else(|| pool.now());
            pool.change_tree_quietly(now, |tree| tree.relist(node));
        }
        if let Some(popped) = &mut popped
            && !popped.is_tombstone()
        {
            self.run_job(Home::Group(node), popped, now);
            if !queue.has_batch(lanes) && !pool.signal.glance().has_tree_work() {
                self.let_batch_grow();
            }
        }
        has_more()
    }
}
