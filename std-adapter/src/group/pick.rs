//! Walking the tree: what a free worker takes next, and whether a running task should give way.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::Node;
use super::fair_share::COMMON;
use super::level::Rank;
use super::parked::Parked;
use super::tree::State;
use crate::Priority;
use crate::queue::Lanes;

pub(crate) enum Pick {
    /// The caller has a turn in the group, and is being charged to it. For the root, the work is in
    /// the workers' queues.
    Slice(Arc<Node>, Lanes),
    /// The caller hands its permit to this thread.
    Resume(Parked),
}

/// How a running task stands to the work that waits, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Contest {
    Ahead,
    /// Another share waits, and may come to be owed time.
    Shared,
    /// Another busy share is owed time.
    Behind,
    /// A higher priority waits, or a share that was idle.
    Outranked,
}

impl State {
    /// `ungrouped` is the best that the worker could take from the workers' queues, and `served` how
    /// many turns it has given to groups since it last did.
    pub(crate) fn pick(
        &mut self,
        root: &Arc<Node>,
        ungrouped: Option<Priority>,
        served: &mut u32,
    ) -> Option<Pick> {
        self.borrowed_last = !self.borrowed_last && self.borrower(false).is_some();
        if self.borrowed_last {
            return self.borrow(false);
        }
        let (mut node, now) = (Arc::clone(root), self.now);
        loop {
            if !node.entity.has_room() {
                let (index, _) = self.best_parked(|parked| parked.group.is_within(&node))?;
                return Some(Pick::Resume(self.unpark(index)));
            }
            let is_root = node.depth == 0;
            let (queued, parked, own) = self.own_work(&node, ungrouped);
            let child = self.level_if_any(&node).and_then(|level| {
                if is_root {
                    mem::swap(&mut level.served, served);
                }
                let child = level.choose(own, now);
                if is_root {
                    mem::swap(&mut level.served, served);
                }
                child
            });
            match (child, parked) {
                (Some(child), _) => node = child,
                (None, Some(index)) => {
                    return Some(Pick::Resume(self.unpark(index)));
                }
                (None, _) if is_root && queued.is_none() => return self.borrow(false),
                (None, _) => {
                    let floor = queued.filter(|_| node.has_priority_lanes());
                    let lanes = floor.map_or(Lanes::ALL, Lanes::at_least);
                    self.watch(queued.unwrap_or_default());
                    return Some(self.begin_slice(node, lanes));
                }
            }
        }
    }

    /// What waits in `node` itself: the rank of the best queued task, the index of a parked one that comes
    /// before it, and the rank of the better.
    fn own_work(
        &self,
        node: &Arc<Node>,
        ungrouped: Option<Priority>,
    ) -> (Option<Priority>, Option<usize>, Option<Rank>) {
        let queued = match node.depth {
            0 => ungrouped,
            _ => Self::queued(node),
        };
        let best = queued.map(Rank::from);
        match self.best_parked(|parked| Arc::ptr_eq(&parked.group, node)) {
            Some((index, rank)) if Some(rank) > best => (queued, Some(index), Some(rank)),
            _ => (queued, None, best),
        }
    }

    /// As [`pick`](Self::pick), for a worker whose permit is lent.
    pub(crate) fn pick_begun(&mut self) -> Option<Pick> {
        match self.best_parked(|_| true) {
            Some((index, _)) => Some(Pick::Resume(self.unpark(index))),
            None => self.borrow(true),
        }
    }

    fn borrow(&mut self, any_turn: bool) -> Option<Pick> {
        let node = Arc::clone(self.borrower(any_turn)?);
        let lanes = node.lanes_to_borrow();
        Some(self.begin_slice(node, lanes))
    }

    fn begin_slice(&mut self, node: Arc<Node>, lanes: Lanes) -> Pick {
        self.add_threads(&node, 1, Duration::ZERO);
        self.add_turns(&node, node.depth.into(), 1);
        Pick::Slice(node, lanes)
    }

    /// Has the running tasks told when work above `priority` comes.
    fn watch(&mut self, priority: Priority) {
        self.bar = self.bar.min(Some(priority));
    }

    /// For a task of `node` that is being charged. `ungrouped` is the best in the workers' queues.
    pub(crate) fn contest(
        &mut self,
        node: &Arc<Node>,
        priority: Priority,
        ungrouped: Option<Priority>,
    ) -> Contest {
        self.watch(priority);
        let (mut contest, mut share, now) = (Contest::Ahead, COMMON, self.now);
        for node in node.ancestry() {
            // Work under a full cap could not start, even with a thread to run it.
            let is_open = node.path().all(|outer| outer.entity.has_room());
            let (.., mut best) = self.own_work(node, ungrouped);
            if let Some(level) = self.level_if_any(node) {
                level.update_common(best, now);
                best = best.max(level.best_unweighted());
            }
            let rival = self.shares_of(node).and_then(|all| all.rival(share, now));
            let is_overtaken = share == COMMON
                && node.rules.order.uses_priority()
                && best.is_some_and(|best| best.priority > priority);
            contest = contest.max(match rival {
                _ if !is_open => Contest::Ahead,
                _ if is_overtaken => Contest::Outranked,
                Some((true, true)) => Contest::Outranked,
                Some((true, false)) => Contest::Behind,
                Some((false, _)) => Contest::Shared,
                None => Contest::Ahead,
            });
            share = node.entity.share.load() as usize;
        }
        contest
    }
}
