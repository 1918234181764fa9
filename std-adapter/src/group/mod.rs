//! Groups. This file and `builder` are what users see. The rest decides which group runs next.

mod builder;
mod children;
#[cfg(feature = "serde")]
mod config;
mod fair_share;
mod level;
mod lines;
mod node;
mod parked;
mod pick;
mod tree;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

pub use self::builder::GroupBuilder;
#[cfg(feature = "serde")]
pub use self::config::GroupConfig;
pub(crate) use self::fair_share::{SLICE, Weight};
pub(crate) use self::node::{Node, Rules, finite};
pub(crate) use self::parked::Parked;
pub(crate) use self::pick::{Contest, Pick};
pub(crate) use self::tree::{State as TreeState, Tree};
use crate::platform::checked::Call;
use crate::scheduler::{Home, Scheduler, Stat};
use crate::{BuildError, Metrics, Platform, Spawner, Stats, StdPlatform, WouldDeadlock};

/// How many levels of groups a pool may have. A keyed lane may be one deeper.
pub(crate) const MAX_DEPTH: u8 = 8;

/// A queue of its own on a pool's workers: a tenant with a weight and a bound, or a serial lane.
///
/// It derefs to its [`Spawner`], so it starts work in every way that a pool does. Its tasks ignore
/// affinity. The pool's metrics, `cancel_all`, `wait_idle`, stop and drain all cover its groups.
///
/// Clones are the same group. Dropping the last detaches it: its tasks still run, and then nothing
/// of it is left. An idle group takes about 1 KiB, and no time.
///
/// ```
/// use std::sync::mpsc;
///
/// let pool = millpond::ThreadPool::new(4);
/// let tenant = pool.group().name("acme").weight(3).max_queue_size(100).build()?;
/// assert_eq!(tenant.submit(|| 6 * 7).join()?, 42);
///
/// let account = pool.group().max_running(1).build()?;
/// let (sender, writes) = mpsc::channel();
/// for write in 0..100 {
///     let sender = sender.clone();
///     account.post(move || sender.send(write).unwrap())?;
/// }
/// assert!(writes.iter().take(100).eq(0..100));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Group<P: Platform = StdPlatform> {
    spawner: Spawner<P>,
}

impl<P: Platform> Group<P> {
    /// A way into this group, for code that takes any pool.
    pub fn spawner(&self) -> Spawner<P> {
        self.spawner.clone()
    }

    /// The name that it was given, if any.
    pub fn name(&self) -> Option<&str> {
        self.node().name().map(|name| &**name)
    }

    /// Changes its [weight](GroupBuilder::weight), or gives it one.
    ///
    /// # Errors
    ///
    /// A weight that is not from 1 to 10,000. Nothing changes then.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn set_weight(&self, weight: u32) -> Result<(), BuildError> {
        let _call = Call::enter("set_weight");
        set_weight(&self.pool, self.node(), checked(weight)?);
        Ok(())
    }

    /// Changes its [cap](GroupBuilder::max_running). Tasks that are running go on.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn set_max_running(&self, count: usize) {
        let _call = Call::enter("set_max_running");
        self.pool.set_cap(self.node(), count);
    }

    /// Changes its [bound](GroupBuilder::max_queue_size). Tasks that are waiting stay.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn set_max_queue_size(&self, size: usize) {
        let _call = Call::enter("set_max_queue_size");
        self.pool.set_bound(Home::Group(self.node()), size);
    }

    /// How many of its tasks are queued, in the groups inside it too.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn pending(&self) -> usize {
        self.metrics().pending
    }

    /// How many of its futures are waiting for a wake, in the groups inside it too.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn suspended(&self) -> usize {
        let _call = Call::enter("suspended");
        self.node().counts.gauge(Stat::SUSPENDED)
    }

    /// A snapshot of its counters. They include the groups inside it, even those that have gone.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn metrics(&self) -> Metrics {
        let _call = Call::enter("metrics");
        self.node().metrics()
    }

    /// How long its tasks, and those of the groups inside it, have waited and run. The times are kept
    /// only for a group with a name, in a pool built with `collect_timings(true)`.
    pub fn stats(&self) -> Stats {
        self.pool.stats(self.node()).unwrap_or_default()
    }

    /// The worker time that its tasks have been charged, running ones included: at least a
    /// microsecond each. It is zero for a group with no weight, for which no clock is read.
    pub fn busy_time(&self) -> Duration {
        self.pool.tree.busy_time(self.node(), || self.pool.now())
    }

    /// Cancels its queued tasks and its futures, and those of the groups inside it, as the pool's
    /// `cancel_all` does, and returns how many. Its running tasks' contexts read as cancelled. The
    /// group stays open, and its periodic work loses only a run that was queued.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn cancel_all(&self) -> usize {
        let _call = Call::enter("cancel_all");
        self.pool.cancel_all(self.node())
    }

    /// Blocks until none of its tasks is queued or running, in the groups inside it too. Timed work
    /// counts once it has entered the group's queue.
    ///
    /// # Errors
    ///
    /// If called by one of the pool's workers, by a task of this group that is running inline, or
    /// by the `Drop` of a queued task that is being cancelled, shed or evicted.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        let _call = Call::enter("wait_idle");
        self.pool.wait_idle(self.node())
    }
}

fn set_weight(pool: &Arc<Scheduler>, node: &Arc<Node>, weight: Weight) {
    pool.tree.expect_weights();
    pool.change_tree(|tree| tree.set_weight(node, weight));
}

fn checked(weight: u32) -> Result<Weight, BuildError> {
    Weight::new(weight).ok_or(BuildError::InvalidWeight(weight))
}

impl<P: Platform> Deref for Group<P> {
    type Target = Spawner<P>;

    fn deref(&self) -> &Spawner<P> {
        &self.spawner
    }
}

impl<P: Platform> Clone for Group<P> {
    fn clone(&self) -> Self {
        Self {
            spawner: self.spawner(),
        }
    }
}

impl<P: Platform> fmt::Debug for Group<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("name", &self.name())
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}
