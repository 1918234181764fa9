//! Configuring a group.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Backlog, Policies, Queue, Reach};

use super::{Group, checked};
use crate::backlog::Terms;
use crate::spawner::Lease;
use crate::{BuildError, Platform, QueuePolicy, RejectionPolicy, Spawner, StdPlatform};

/// Configures a [`Group`]. What is not set is as its pool has it.
#[must_use]
pub struct GroupBuilder<P: Platform = StdPlatform> {
    pool: Spawner<P>,
    name: Option<String>,
    weight: Option<u32>,
    max_running: usize,
    max_queue_size: Option<usize>,
    inherits_lifo: bool,
    policies: Policies,
}

impl<P: Platform> GroupBuilder<P> {
    pub(crate) fn new(pool: Spawner<P>) -> Self {
        let policies = *pool.engine.backlog().queues().policies();
        Self {
            pool,
            name: None,
            weight: None,
            max_running: 0,
            max_queue_size: None,
            inherits_lifo: true,
            policies,
        }
    }

    /// Names the group. Any text will do, and it need not be unique.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Gives the group a share of its own, with a weight from 1 to 10,000.
    ///
    /// Shares that have work divide the workers' time in proportion to their weights, whatever
    /// their tasks' priorities. All work with no weight, in groups or not, is together one
    /// share of weight 1.
    pub fn weight(mut self, weight: u32) -> Self {
        self.weight = Some(weight);
        self
    }

    /// Caps how many of its tasks run at once. The default, 0, is no cap.
    ///
    /// With a cap of 1, tasks run one at a time in queue order, and each sees the last one's writes.
    /// A task that waits for another of its own group lends it its place, so the group's other tasks
    /// may run meanwhile. Once 32 are nested so, the task that is waited for runs out of turn.
    /// Capped groups that wait for each other can deadlock, like two locks.
    ///
    /// The cap is never passed by running inline: [`RejectionPolicy::CallerRuns`] refuses, and so
    /// does [`RejectionPolicy::Block`] on a worker, unless the caller is a task of this group.
    pub fn max_running(mut self, count: usize) -> Self {
        self.max_running = count;
        self
    }

    /// Sets how many tasks may wait in the group; 0 is no limit. They take none of the pool's places.
    /// The default is as many as the whole pool has now.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.max_queue_size = Some(size);
        self
    }

    /// Sets the order in which tasks leave the group's queue. On a [`CpuPool`](crate::CpuPool) the
    /// default is arrival order, and [`QueuePolicy::Priority`] makes priority count.
    pub fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.policies.order = policy;
        self
    }

    /// Sets what happens to a task that cannot be admitted. A group evicts only its own tasks.
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.policies.rejection = policy;
        self
    }

    /// As the [pool's](crate::Builder::max_queue_delay). `Duration::MAX` is no limit. A group
    /// with a cap of 1 inherits it too, so its tasks can expire while later ones run.
    pub fn max_queue_delay(mut self, delay: Duration) -> Self {
        self.policies.set_max_queue_delay(delay);
        self
    }

    /// As the [pool's](crate::Builder::adaptive_lifo), which a group with a cap of 1 does not inherit.
    pub fn adaptive_lifo(mut self, adapt: bool) -> Self {
        (self.policies.adaptive_lifo, self.inherits_lifo) = (adapt, false);
        self
    }

    /// Makes the group. On a stopped pool it refuses work, as the pool does.
    ///
    /// # Errors
    ///
    /// A weight that is not from 1 to 10,000.
    pub fn build(self) -> Result<Group<P>, BuildError> {
        let terms = Terms {
            weight: self.weight.map(checked).transpose()?,
            cap: self.max_running,
            bound: self.max_queue_size.unwrap_or_else(|| self.places_in_pool()),
            inherits_lifo: self.inherits_lifo,
        };
        let lease = Arc::new(Lease::of_new_group(
            &self.pool.engine,
            self.policies,
            self.name.map(Arc::from),
            terms,
        ));
        let spawner = self.pool.set(None, Some(Arc::clone(&lease)));
        Ok(Group { spawner, lease })
    }

    /// 0 if any queue has no bound.
    fn places_in_pool(&self) -> usize {
        let queues = self.pool.engine.backlog().queues();
        let mut bounds = queues.ids(Reach::All).map(|id| queues.get(id).bound());
        bounds
            .try_fold(0, |sum, bound| {
                (bound > 0).then(|| bound.saturating_add(sum))
            })
            .unwrap_or(0)
    }
}

impl<P: Platform> fmt::Debug for GroupBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupBuilder")
            .field("name", &self.name)
            .field("weight", &self.weight)
            .field("max_running", &self.max_running)
            .field("max_queue_size", &self.max_queue_size)
            .field("policies", &self.policies)
            .finish_non_exhaustive()
    }
}
