//! A group as the scheduler sees it: a queue, a cap and a parent.

use std::iter;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use millpond_core::internal::Policies;

use super::children::{Children, Key};
use super::tree::{Entity, Tree};
use crate::observe::GroupRecord;
use crate::platform::checked::switch_point;
use crate::queue::Queue;
use crate::scheduler::{Counts, Stat};
use crate::{Metrics, Priority, QueuePolicy, RejectionPolicy};

/// How a queue treats its tasks. A group's are its parent's, but for those that it sets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(crate) order: QueuePolicy,
    pub(crate) rejection: RejectionPolicy,
    pub(crate) max_queue_delay: Option<Duration>,
    pub(crate) adaptive_lifo: bool,
}

impl Rules {
    pub(crate) fn new(policies: &Policies, max_queue_delay: Duration) -> Self {
        Self {
            order: policies.order,
            rejection: policies.rejection,
            max_queue_delay: finite(max_queue_delay),
            adaptive_lifo: policies.adaptive_lifo,
        }
    }
}

/// `Duration::MAX` is no limit.
pub(crate) fn finite(limit: Duration) -> Option<Duration> {
    (limit != Duration::MAX).then_some(limit)
}

/// Its spawners, its children, its futures and timers, and the tree while it has work, all hold an
/// `Arc` of it. So it lasts exactly as long as it has a use.
///
/// The pool itself is the *root*: a node whose own work is in the workers' queues.
///
/// Every task reads its cap and its settings. The fields on each side of those are seldom written, and keep
/// them off the cache lines of the `Arc`'s counts and of the queue, which are written for each task.
#[repr(C)]
pub(crate) struct Node {
    /// The order in which a pool's groups were built.
    pub(crate) serial: u64,
    pub(super) entity: Entity,
    pub(crate) parent: Option<Arc<Self>>,
    pub(crate) rules: Rules,
    /// 0 for the root.
    pub(crate) depth: u8,
    /// The overload settings that it took from its parent, and ignores while it is a serial lane.
    pub(super) inherits_delay: bool,
    pub(super) inherits_lifo: bool,
    /// For an outermost group, whether it or a group inside it has had to shed for another.
    pub(crate) has_been_full: AtomicBool,
    /// How many threads wait for it to be idle, or for a turn in it.
    pub(crate) watchers: AtomicU32,
    pub(crate) record: Option<Box<GroupRecord>>,
    /// The pool's generation at its last `cancel_all`.
    pub(crate) cancelled_at: AtomicU64,
    /// Whether a worker has it on its list of queues to trim.
    pub(crate) awaits_trim: AtomicBool,
    pub(super) key: Key,
    pub(super) children: OnceLock<Box<Children>>,
    /// In the root alone.
    pub(super) tree: Option<Arc<Tree>>,
    pub(crate) queue: Queue,
    /// They include those of the groups inside it.
    pub(crate) counts: Counts,
}

// Instruction counts do not show a shared cache line, which costs a group a third of its speed.
#[cfg(target_pointer_width = "64")]
const _: () = assert!(std::mem::offset_of!(Node, queue) - std::mem::offset_of!(Node, record) >= 64);

impl Node {
    /// With no weight, cap or bound.
    pub(super) fn new(parent: Option<&Arc<Self>>, key: Key, serial: u64, rules: Rules) -> Self {
        Self {
            queue: Queue::default(),
            counts: Counts::default(),
            entity: Entity::default(),
            parent: parent.cloned(),
            depth: parent.map_or(0, |parent| parent.depth + 1),
            serial,
            rules,
            inherits_delay: false,
            inherits_lifo: false,
            record: None,
            cancelled_at: AtomicU64::new(0),
            watchers: AtomicU32::new(0),
            awaits_trim: AtomicBool::new(false),
            has_been_full: AtomicBool::new(false),
            key,
            children: OnceLock::new(),
            tree: None,
        }
    }

    pub(crate) fn root(tree: &Arc<Tree>, rules: Rules) -> Arc<Self> {
        let mut root = Self::new(None, Key::Serial(0), 0, rules);
        root.tree = Some(Arc::clone(tree));
        Arc::new(root)
    }

    /// This group and those that it is inside, the innermost first. The root is not among them.
    #[inline]
    pub(crate) fn path(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> + Clone {
        let (mut next, mut left) = (self, self.depth);
        iter::from_fn(move || {
            left = left.checked_sub(1)?;
            let node = next;
            next = node.parent.as_ref()?;
            Some(node)
        })
    }

    /// As [`path`](Self::path), and then the root.
    pub(super) fn ancestry(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        iter::successors(Some(self), |node| node.parent.as_ref())
    }

    /// Whether its work lies in lanes by priority. If not, it is all in the lowest.
    #[inline]
    pub(crate) fn has_priority_lanes(&self) -> bool {
        self.depth == 0 || self.rules.order.uses_priority()
    }

    /// How urgent its work in the lanes of `priority` counts as.
    #[inline]
    pub(crate) fn rank_of(&self, priority: Priority) -> Priority {
        if self.has_priority_lanes() {
            priority
        } else {
            self.queue.rank()
        }
    }

    /// Its parent, unless that is the root.
    #[inline]
    pub(crate) fn parent_group(&self) -> Option<&Arc<Self>> {
        self.parent.as_ref().filter(|_| self.depth > 1)
    }

    /// Whether it or a group round it is at its bound. For a producer, under the outermost's lock.
    pub(crate) fn is_any_queue_full(self: &Arc<Self>) -> bool {
        self.path().any(|node| node.queue.is_full())
    }

    /// Takes a slot here and in the groups round it, under the same lock.
    pub(crate) fn take_slots(self: &Arc<Self>) {
        self.path().for_each(|node| node.queue.take_slot());
    }

    /// The last of its path.
    #[inline]
    pub(crate) fn outermost(self: &Arc<Self>) -> &Arc<Self> {
        match self.depth {
            ..=1 => self,
            _ => self.path().last().unwrap_or(self),
        }
    }

    pub(crate) fn is_within(self: &Arc<Self>, outer: &Arc<Self>) -> bool {
        outer.depth == 0 || self.path().any(|node| Arc::ptr_eq(node, outer))
    }

    /// 0 is none.
    #[inline]
    pub(crate) fn cap(&self) -> usize {
        self.entity.cap.load()
    }

    /// Whether workers can find it, as last published.
    #[inline]
    pub(crate) fn is_listed(&self) -> bool {
        self.entity.listed().is_some()
    }

    /// Whether a worker may keep it alive while it is idle. That is so for a lane directly in the pool:
    /// it has no metrics or settings that users can reach, and holds no parent group.
    pub(crate) fn may_outlast_use(&self) -> bool {
        self.depth == 1 && matches!(self.key, Key::Lane(_))
    }

    pub(crate) fn is_capped(self: &Arc<Self>) -> bool {
        self.path().any(|node| node.cap() != 0)
    }

    /// A serial lane skips and reorders nothing unless it was asked to.
    #[inline]
    pub(crate) fn max_queue_delay(&self) -> Option<Duration> {
        self.rules
            .max_queue_delay
            .filter(|_| !(self.inherits_delay && self.cap() == 1))
    }

    #[inline]
    pub(crate) fn is_adaptive(&self) -> bool {
        self.rules.adaptive_lifo && !(self.inherits_lifo && self.cap() == 1)
    }

    pub(crate) fn name(&self) -> Option<&Arc<str>> {
        self.record.as_ref().map(|record| &record.name)
    }

    /// Whether `cancel_all` has reached it since the pool's generation was `generation`.
    pub(crate) fn is_cancelled_since(&self, generation: u64) -> bool {
        let mut nodes = iter::successors(Some(self), |node| node.parent.as_deref());
        nodes.any(|node| node.cancelled_at.load(Acquire) > generation)
    }

    /// Outcomes are read before submissions, so that they never add up to more.
    pub(crate) fn metrics(&self) -> Metrics {
        let mut metrics = self.counts.metrics();
        metrics.pending += self.queue.len();
        metrics.submitted += self.queue.admitted();
        metrics
    }

    /// The counts are read one after another, so it also checks that no task came, and no thread began to run
    /// one, meanwhile. A task counts as active or ending before it stops counting as queued.
    pub(crate) fn is_idle(&self) -> bool {
        let count = |stat| {
            switch_point(); // The mock does not see the counts themselves.
            self.counts.gauge(stat)
        };
        let (admitted, entered) = (self.queue.admitted(), count(Stat::ENTERED));
        count(Stat::ACTIVE) == 0
            && !self.queue.has_tasks()
            && count(Stat::WOKEN) == 0
            && count(Stat::ENDING) == 0
            && count(Stat::ENTERED) == entered
            && self.queue.admitted() == admitted
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.watchers.load(Relaxed) > 0
    }

    pub(crate) fn tree(&self) -> &Tree {
        let mut nodes = iter::successors(Some(self), |node| node.parent.as_deref());
        (nodes.find_map(|node| node.tree.as_deref())).expect("the root has the tree")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(record) = &self.record {
            record.retire(self);
        }
        if self.entity.is_known_to_tree() {
            self.tree().forget(self);
        }
        let parent = self.parent.as_ref();
        if let Some(siblings) = parent.and_then(|parent| parent.children.get()) {
            siblings.remove(self);
        }
    }
}
