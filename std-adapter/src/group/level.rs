//! Choosing among one parent's own tasks and the groups directly inside it.

use std::sync::Arc;

use super::Node;
use super::fair_share::{COMMON, FairShare};
use super::lines::Lines;
use crate::queue::Lane;
use crate::stats::PRIORITIES;
use crate::{Instant, Priority};

/// How urgent some waiting work is. A task that gave way comes before its equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) priority: Priority,
    pub(super) has_begun: bool,
}

impl From<Priority> for Rank {
    fn from(priority: Priority) -> Self {
        Self::new(priority, false)
    }
}

impl Rank {
    pub(super) fn new(priority: Priority, has_begun: bool) -> Self {
        Self {
            priority,
            has_begun,
        }
    }

    /// Each rank has a line of its own, and a higher one a later line.
    pub(super) fn line(self) -> usize {
        2 * self.priority as usize + usize::from(self.has_begun)
    }
}

/// A weighted group that has work, or `None` for the common share.
pub(super) type Offer = Option<(Arc<Node>, Rank)>;

#[derive(Default)]
pub(super) struct Level {
    /// The runnable groups with no weight, which share the common share with the parent's own tasks.
    pub(super) unweighted: Lines<{ 2 * PRIORITIES }>,
    /// `None` until a group here has a weight.
    pub(super) shares: Option<Box<FairShare<Offer>>>,
    /// How many weighted groups are runnable, by priority.
    pub(super) weighted: [u32; PRIORITIES],
    /// How many unweighted groups are runnable, by priority.
    pub(super) equals: [u32; PRIORITIES],
    /// How many turns those have had since the parent's own tasks last had one.
    pub(super) served: u32,
}

impl Level {
    pub(super) fn best_unweighted(&self) -> Option<Rank> {
        let line = self.unweighted.highest()?;
        Some(Rank::new(Lane::priority_at(line / 2), line % 2 == 1))
    }

    /// The rank of the most urgent group.
    pub(super) fn best(&self) -> Option<Rank> {
        let weighted = self.weighted.iter().rposition(|&count| count > 0);
        let weighted = weighted.map(|level| Lane::priority_at(level).into());
        self.best_unweighted().max(weighted)
    }

    /// Tells the shares whether the common one has work, if the parent's `own` best is this.
    pub(super) fn update_common(&mut self, own: Option<Rank>, now: Instant) -> bool {
        let has_work = own.is_some() || self.unweighted.len() > 0;
        (self.shares.as_mut())
            .is_some_and(|shares| shares.set_work(COMMON, has_work.then_some(None), now))
    }

    /// The group whose turn it is, or `None` for the parent's `own` work.
    pub(super) fn choose(&mut self, own: Option<Rank>, now: Instant) -> Option<Arc<Node>> {
        self.update_common(own, now);
        if let Some(shares) = &mut self.shares
            && let Some(id) = shares.next(now)
            && let Some(Some((group, _))) = shares.work(id)
        {
            return Some(Arc::clone(group));
        }
        let rank = self.best_unweighted()?;
        let group = self.unweighted.iter(rank.line()).next()?;
        let is_own_turn = own > Some(rank)
            || (own == Some(rank) && self.served >= self.equals[rank.priority as usize]);
        if is_own_turn {
            self.served = 0;
            return None;
        }
        self.served = self.served.saturating_add(1);
        Some(Arc::clone(group))
    }
}
