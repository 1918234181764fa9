//! Tasks that have given way, and the turns that waiting tasks lend.

use std::sync::Arc;

use super::Node;
use super::level::Rank;
use super::tree::State;
use crate::queue::Lanes;
use crate::scheduler::Handover;
use crate::{Instant, Priority};

/// A task that has given way. It keeps its turns, and goes on when work of its priority would start.
/// There is at most one for each of the pool's threads, so a plain list will do.
pub(crate) struct Parked {
    /// The root, for a task in no group.
    pub(crate) group: Arc<Node>,
    pub(crate) priority: Priority,
    pub(crate) since: Instant,
    pub(crate) handover: Arc<Handover>,
}

impl State {
    /// The index and rank of the best parked task, among those that `select` picks.
    pub(super) fn best_parked(&self, select: impl Fn(&Parked) -> bool) -> Option<(usize, Rank)> {
        // Backwards, so that the oldest wins a tie.
        let all = self.parked.iter().enumerate().rev();
        let selected = all.filter(|(_, parked)| select(parked));
        let (index, best) = selected.max_by_key(|(_, parked)| parked.priority)?;
        Some((index, Rank::new(best.priority, true)))
    }

    pub(crate) fn park(&mut self, parked: Parked) {
        let group = Arc::clone(&parked.group);
        self.parked.push(parked);
        self.relist(&group);
    }

    pub(super) fn unpark(&mut self, index: usize) -> Parked {
        let parked = self.parked.remove(index);
        self.relist_as(&parked.group, true);
        parked
    }

    /// When the task that has been parked longest gave way.
    pub(crate) fn parked_since(&self) -> Option<Instant> {
        self.parked.first().map(|parked| parked.since)
    }

    pub(crate) fn unpark_longest(&mut self) -> Option<Parked> {
        (!self.parked.is_empty()).then(|| self.unpark(0))
    }

    /// Lends the caller's turns in the first `levels` groups of the path of `node`, or takes them back.
    pub(crate) fn add_lent(&mut self, node: &Arc<Node>, levels: usize, turns: i32) {
        for node in node.path().take(levels) {
            node.entity.lent.add(turns);
        }
        self.lent_turns += turns;
    }

    /// Takes back lent turns, unless a borrower is using one of them. No other borrower starts in the groups
    /// where that is so, until the caller tries again. `waits_in` has a bit for each of them, by depth.
    pub(crate) fn try_reclaim(
        &mut self,
        node: &Arc<Node>,
        levels: usize,
        waits_in: &mut u16,
    ) -> bool {
        let waited_in = std::mem::take(waits_in);
        for node in node.path().take(levels) {
            let waits = !node.entity.has_lent_room();
            *waits_in |= u16::from(waits) << node.depth;
            let waited = waited_in >> node.depth & 1;
            let change = i32::from(waits) - i32::from(waited);
            node.entity.reclaimers.add(change);
        }
        let is_free = *waits_in == 0;
        if is_free {
            self.add_lent(node, levels, -1);
        }
        is_free
    }

    /// A group whose begun work may start: in a lent turn, or with `any_turn` in a free one too.
    pub(super) fn borrower(&self, any_turn: bool) -> Option<&Arc<Node>> {
        let may_borrow =
            |node: &Arc<Node>| node.entity.has_lent_room() && node.entity.reclaimers.load() == 0;
        if !any_turn && self.lent_turns == 0 {
            return None;
        }
        self.with_begun.iter(0).find(|node| {
            let mut full = node.path().filter(|node| !node.entity.has_room());
            match full.clone().next() {
                None => any_turn,
                Some(_) => node.queue.holds(node.lanes_to_borrow()) && full.all(may_borrow),
            }
        })
    }

    /// Whether there is work that no listing of the root's level stands for.
    pub(super) fn has_other_work(&self) -> bool {
        self.parked.iter().any(|parked| parked.group.depth == 0) || self.borrower(false).is_some()
    }
}

impl Node {
    /// A task that is awaited from outside a serial lane needs that lane's own turn.
    pub(super) fn lanes_to_borrow(self: &Arc<Self>) -> Lanes {
        match self.path().find(|node| node.cap() == 1) {
            Some(lane) if !lane.entity.has_room() => Lanes::BEGUN & Lanes::UNPINNED,
            _ => Lanes::BEGUN,
        }
    }

    /// For a worker that has a turn here: whether this is a serial lane, and that turn is not a lent one.
    pub(crate) fn must_keep_order(&self) -> bool {
        self.cap() == 1 && self.entity.turns.load() == 1
    }

    /// Whether more turns are held under any of its caps than that allows, so that some are borrowed.
    pub(crate) fn has_borrowers(self: &Arc<Self>) -> bool {
        self.path()
            .any(|node| node.cap() != 0 && node.entity.turns.load() as usize > node.cap())
    }

    /// Whether a cap has been lowered below the tasks that are running.
    pub(crate) fn is_over_cap(self: &Arc<Self>) -> bool {
        self.path()
            .any(|node| node.cap() != 0 && node.entity.turns_in_use() > node.cap())
    }
}
