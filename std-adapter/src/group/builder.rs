//! Configuring a group.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::children::{Key, digest};
use super::node::finite;
use super::{Group, MAX_DEPTH, Node, Rules, checked};
use crate::observe::GroupRecord;
use crate::scheduler::Scheduler;
use crate::{BuildError, Platform, QueuePolicy, RejectionPolicy, Spawner, StdPlatform};

/// Configures a [`Group`]. What is not set is as its parent has it: the pool, or the group that it is
/// built inside.
///
/// ```
/// let pool = millpond::ThreadPool::new(2);
/// // One bound for all requests, and a smaller one for each tenant.
/// let requests = pool.group().max_queue_size(10_000).build()?;
/// let tenant = requests.group().weight(1).max_queue_size(100).get_or_build("acme")?;
/// assert_eq!(tenant.submit(|| 6 * 7).join()?, 42);
/// assert_eq!(requests.metrics().completed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct GroupBuilder<P: Platform = StdPlatform> {
    parent: Spawner<P>,
    settings: Settings,
}

#[derive(Debug, Default)]
struct Settings {
    name: Option<String>,
    weight: Option<u32>,
    max_running: usize,
    max_queue_size: Option<usize>,
    queue_policy: Option<QueuePolicy>,
    rejection_policy: Option<RejectionPolicy>,
    max_queue_delay: Option<Duration>,
    adaptive_lifo: Option<bool>,
}

impl Settings {
    /// The child of `parent` that has `key`, and whether this call has built it.
    #[inline]
    fn get_or_build(
        &self,
        pool: &Scheduler,
        parent: &Arc<Node>,
        key: Option<Key>,
    ) -> (Arc<Node>, bool) {
        let key = key.unwrap_or_else(|| Key::Serial(pool.anchor.next_serial()));
        let mut is_new = false;
        let node = parent.child_or(key, |itself| {
            is_new = true;
            let rules = Rules {
                order: self.queue_policy.unwrap_or(parent.rules.order),
                rejection: self.rejection_policy.unwrap_or(parent.rules.rejection),
                max_queue_delay: self
                    .max_queue_delay
                    .map_or(parent.max_queue_delay(), finite),
                adaptive_lifo: self.adaptive_lifo.unwrap_or(parent.is_adaptive()),
            };
            let mut node = Node::new(Some(parent), key, pool.anchor.next_serial(), rules);
            node.inherits_delay = self.max_queue_delay.is_none();
            node.inherits_lifo = self.adaptive_lifo.is_none();
            node.entity.cap.store(self.max_running);
            // A parent's bound covers it already. The pool's does not.
            let inherited = || (parent.depth == 0).then(|| pool.total_bound());
            let bound = self.max_queue_size.or_else(inherited);
            node.queue.set_bound(bound.unwrap_or(0));
            let name = self.name.as_ref();
            node.record = name.map(|name| GroupRecord::new(pool, name, node.serial, itself));
            node
        });
        (node, is_new)
    }
}

impl<P: Platform> Spawner<P> {
    /// Begins to configure a [`Group`] inside this spawner's group, or else directly in its pool. The
    /// group takes none of this spawner's options.
    pub fn group(&self) -> GroupBuilder<P> {
        GroupBuilder {
            parent: self.with_group(self.group.clone()),
            settings: Settings::default(),
        }
    }

    #[doc = crate::spawner::doc_of!(lane)]
    #[must_use]
    pub fn lane(&self, key: impl Hash) -> Self {
        self.in_group(Some(lane_in(&self.pool, self.node(), digest(key))))
    }
}

fn lane_in(pool: &Scheduler, node: &Arc<Node>, key: [u64; 2]) -> Arc<Node> {
    let parent = match (node.key, &node.parent) {
        (Key::Lane(_), Some(parent)) => parent,
        _ => node,
    };
    let settings = Settings {
        max_running: 1,
        queue_policy: Some(QueuePolicy::Fifo),
        ..Settings::default()
    };
    settings.get_or_build(pool, parent, Some(Key::Lane(key))).0
}

impl<P: Platform> GroupBuilder<P> {
    /// Names the group, for metrics, timings and the timeline. Any text will do, and it need not be
    /// unique.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Gives the group a share of its own, with a weight from 1 to 10,000.
    ///
    /// Shares that have work divide their parent's time in proportion to their weights, whatever
    /// their tasks' priorities. All of that parent's work with no weight, in groups or not, is
    /// together one share of weight 1.
    pub fn weight(mut self, weight: u32) -> Self {
        self.settings.weight = Some(weight);
        self
    }

    /// Caps how many of its tasks run at once, in the groups inside it too. The default, 0, is no
    /// cap.
    ///
    /// A task holds one of these *turns* from its start to its end, and a future during each poll.
    /// With a cap of 1, tasks run one at a time in queue order, and each sees the last one's
    /// writes.
    ///
    /// A task that joins a waiting task under the same cap lends it its turn, so that one runs at
    /// once, out of order. The turn goes no further: a wait that leaves the group and comes back to
    /// it can deadlock, as with a lock, and so can capped groups that wait for each other.
    ///
    /// The cap is never passed by running inline: [`RejectionPolicy::CallerRuns`] refuses, and so
    /// does [`RejectionPolicy::Block`] on a worker, unless the caller is a task under that cap.
    pub fn max_running(mut self, count: usize) -> Self {
        self.settings.max_running = count;
        self
    }

    /// Sets how many tasks may wait in the group and those inside it; 0 is no limit.
    ///
    /// They take none of the pool's slots, and the default is as many as the whole pool has now.
    /// Inside another group the default is no limit, since the parent's bound covers it.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.settings.max_queue_size = Some(size);
        self
    }

    /// Sets the order in which tasks leave the group's queue. On a [`CpuPool`](crate::CpuPool) the
    /// default is arrival order, and [`QueuePolicy::Priority`] makes priority count.
    pub fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.settings.queue_policy = Some(policy);
        self
    }

    /// Sets what happens to a task that cannot be admitted.
    ///
    /// [`RejectionPolicy::EvictLowest`] replaces only a task that was given to this very group,
    /// never one in a lane, child or sibling. So while its parent is full, a group with nothing
    /// queued refuses a task of any priority.
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.settings.rejection_policy = Some(policy);
        self
    }

    /// As the [pool's](crate::Builder::max_queue_delay), which a group with a cap of 1 does not
    /// inherit. `Duration::MAX` is no limit.
    pub fn max_queue_delay(mut self, delay: Duration) -> Self {
        self.settings.max_queue_delay = Some(delay);
        self
    }

    /// As the [pool's](crate::Builder::adaptive_lifo), which a group with a cap of 1 does not inherit.
    pub fn adaptive_lifo(mut self, adapt: bool) -> Self {
        self.settings.adaptive_lifo = Some(adapt);
        self
    }

    /// Makes the group. On a stopped pool it refuses work, as the pool does.
    ///
    /// # Errors
    ///
    /// A weight that is not from 1 to 10,000, or a group more than 8 levels deep.
    pub fn build(self) -> Result<Group<P>, BuildError> {
        self.finish(None)
    }

    /// Gives the group that has `key` under this parent, or else builds it. These settings are always
    /// checked, but used only for a new group.
    ///
    /// The group lasts while it has a handle, a spawner, a child or work. Then nothing of it is left, its
    /// own metrics included, and the next call builds a new one. Two groups never exist for one key.
    ///
    /// If it ends having had more than its weight's worth, the next group with that key pays the
    /// difference. A parent remembers the last 128 such debts.
    ///
    /// Keys are equal if they hash the same bytes, so `&str` and `String` agree, and `1_u32` and `1_u64`
    /// do not. They are kept as 128 bits of a keyed hash, so clients cannot choose two that collide.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build).
    pub fn get_or_build(self, key: impl Hash) -> Result<Group<P>, BuildError> {
        self.finish(Some(Key::Group(digest(key))))
    }

    fn finish(self, key: Option<Key>) -> Result<Group<P>, BuildError> {
        let (pool, parent) = (&self.parent.pool, self.parent.node());
        let weight = self.settings.weight.map(checked).transpose()?;
        if parent.depth >= MAX_DEPTH {
            return Err(BuildError::TooDeep);
        }
        let (node, is_new) = self.settings.get_or_build(pool, parent, key);
        if let Some(weight) = weight.filter(|_| is_new) {
            super::set_weight(pool, &node, weight);
        }
        Ok(Group {
            spawner: self.parent.in_group(Some(node)),
        })
    }
}

impl<P: Platform> fmt::Debug for GroupBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupBuilder").field(&self.settings).finish()
    }
}
