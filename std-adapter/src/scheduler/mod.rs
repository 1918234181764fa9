//! The hosted scheduler. `docs/architecture.md` follows a task through it.
//!
//! | A task is | In |
//! |---|---|
//! | admitted, or refused | `request`, `admit`, `reject`, `room`, `placement`, `begun` |
//! | found by a worker | `worker`, `find`, `slice`, `pace` |
//! | run | `run`, `futures` |
//! | waited for | `wait`, `help`, `lend`, `join_chain`, `stack` |
//! | ended without running | `end`, `shed` |
//! | made to give way | `give_way`, `overtake` |
//!
//! `permits` decides which threads may run tasks, and `wake` and `threads` carry that out.
//! `numbers`, `inbox` and `layered` serve the [layer](crate::layer), and nothing else.

mod admit;
mod begun;
mod callbacks;
pub(crate) mod context;
mod counts;
mod end;
mod find;
mod futures;
mod give_way;
mod help;
pub(crate) mod inbox;
mod inspect;
mod join_chain;
mod layered;
mod lend;
mod life;
pub(crate) mod numbers;
mod overtake;
mod pace;
mod permits;
mod placement;
mod reject;
mod request;
mod room;
mod run;
mod shed;
mod signal;
mod slice;
mod stack;
mod threads;
mod timed;
mod timer;
mod trim;
mod wait;
mod wake;
mod wakeups;
mod worker;

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use millpond_core::internal::{Gate, Policies, Searchers};

pub(crate) use self::admit::{Body, MakeJob, WhenFull};
pub(crate) use self::callbacks::Callbacks;
pub(crate) use self::counts::{Counts, Stat};
pub(crate) use self::futures::Suspended;
pub(crate) use self::give_way::{Handover, yield_point};
pub(crate) use self::inspect::Workers;
use self::layered::Layered;
pub(crate) use self::lend::blocking;
use self::permits::Permits;
pub(crate) use self::request::{Kind, Request};
pub(crate) use self::signal::Signal;
pub(crate) use self::threads::Threads;
pub(crate) use self::timed::Timed;
use self::timer::Timer;
pub(crate) use self::timer::{Alarm, Watch};
pub(crate) use self::wait::Wait;
pub(crate) use self::wakeups::{WakeupKey, Wakeups};
pub(crate) use self::worker::Local;
use crate::group::{Node, Rules, Tree, TreeState};
use crate::observe::{Monitor, Names};
use crate::platform::{Os, Thread, checked};
use crate::queue::Queue;
use crate::sync::{AtomicInstant, Mutex, atomic};
use crate::task::{Anchor, Depot, Task};
use crate::{Instant, Platform, StdPlatform, WorkerId};

/// Tells pools apart. An address would not: a thread can outlive its pool's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolId(usize);

impl PoolId {
    const NONE: Self = Self(0);
}

/// What a pool is built from.
pub(crate) struct Config {
    pub(crate) policies: Policies,
    pub(crate) thread_count: usize,
    /// Whether a count of 1 was asked for, and not only found to be the number of cores.
    pub(crate) is_serial: bool,
    pub(crate) max_spare_threads: usize,
    pub(crate) max_queue_size: usize,
    pub(crate) max_queue_delay: Duration,
    pub(crate) overtake_after: Duration,
    pub(crate) threads: Threads,
    pub(crate) monitor: Option<Box<Monitor>>,
}

/// Handles and spawners share it, and so it may outlive its threads. What is written often has a cache
/// line to itself.
pub(crate) struct Scheduler {
    pub(crate) id: PoolId,
    os: Arc<dyn Os>,
    is_std: bool,
    pub(crate) policies: Policies,
    pub(crate) threads: Threads,
    /// The count that it was built with. Those threads live as long as it does.
    pub(crate) built: usize,
    overtake_after: Duration,
    /// One for each built thread, or one for all.
    queues: Box<[CachePadded<WorkerQueue>]>,
    pub(crate) root: Arc<Node>,
    pub(crate) tree: Arc<Tree>,
    pub(crate) depot: Arc<Depot>,
    pub(crate) anchor: Arc<Anchor>,
    pub(crate) monitor: Option<Box<Monitor>>,
    pub(crate) names: Names,
    pub(crate) layered: Layered,
    /// Whether it gives every task a run budget.
    has_run_budget: bool,
    callbacks: Weak<Callbacks>,
    pub(crate) home: checked::Home,
    gate: Gate,
    is_closed: atomic::AtomicBool,
    /// Whether the tasks whose handles are `cancel_on_drop` count as cancelled.
    cancels_attached: AtomicBool,
    /// Counts the calls of `clear` and `cancel_all`, on the pool and on its groups.
    generation: atomic::AtomicU64,
    /// The generation of the last `clear`.
    cleared_at: AtomicU64,
    /// How many threads and futures wait for room, anywhere.
    producers: atomic::AtomicUsize,
    signal: CachePadded<Signal>,
    searchers: CachePadded<Searchers>,
    is_lingering: CachePadded<atomic::AtomicBool>,
    permits: CachePadded<Mutex<Permits>>,
    /// The parked joins of its own tasks, once it has groups.
    joins: Mutex<slab::Slab<join_chain::Join>>,
    thread_count: AtomicUsize,
    /// When idle workers may give memory back, if not at once.
    trims_at: AtomicInstant,
    /// Whether anybody waits for the pool to be idle.
    is_watched: atomic::AtomicBool,
    /// How many threads are ending tasks out of turn.
    ending: CachePadded<atomic::AtomicUsize>,
    /// Timed work whose time has come, and chores. They take turns with all other work.
    due: CachePadded<Queue>,
    timer: CachePadded<Timer>,
    outsiders: counts::Outsiders,
    next_in_turn: CachePadded<AtomicUsize>,
}

#[derive(Default)]
struct WorkerQueue {
    queue: Queue,
    /// The tasks that it refused, or that left it without running.
    counts: Counts,
    /// Whether its owner is parked with no permit.
    is_owner_idle: atomic::AtomicBool,
    /// Whether a worker that is [napping](pace) will soon look at it unasked.
    has_napper: atomic::AtomicBool,
}

impl Deref for WorkerQueue {
    type Target = Queue;

    #[inline]
    fn deref(&self) -> &Queue {
        &self.queue
    }
}

/// The queue that a task counts against.
#[derive(Clone, Copy)]
pub(crate) enum Home<'a> {
    Worker(usize),
    Group(&'a Arc<Node>),
    Due,
}

impl<'a> Home<'a> {
    /// Stands for [`Due`](Self::Due) in a task's route.
    const DUE: u16 = u16::MAX;

    #[inline]
    fn new(queue: u16, group: Option<&'a Arc<Node>>) -> Self {
        match (group, queue) {
            (Some(group), _) => Self::Group(group),
            (None, Self::DUE) => Self::Due,
            (None, queue) => Self::Worker(queue.into()),
        }
    }

    #[inline]
    fn of(task: &Task, group: Option<&'a Arc<Node>>) -> Self {
        Self::new(task.route().queue, group)
    }

    #[inline]
    fn group(self) -> Option<&'a Arc<Node>> {
        match self {
            Self::Group(group) => Some(group),
            _ => None,
        }
    }

    /// What [`new`](Self::new) takes.
    fn to_owned(self) -> (u16, Option<Arc<Node>>) {
        match self {
            Self::Worker(queue) => (queue as u16, None),
            _ => (Self::DUE, self.group().cloned()),
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        Anchor::release_spares();
    }
}

impl Scheduler {
    /// It has no threads yet.
    pub(crate) fn new(os: Arc<dyn Os>, config: Config, callbacks: &Arc<Callbacks>) -> Arc<Self> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(1);
        let (tree, policies) = (Arc::default(), config.policies);
        let queues = (0..policies.queue_count(config.thread_count)).map(|_| {
            let queue = WorkerQueue::default();
            queue.set_bound(config.max_queue_size);
            queue.into()
        });
        let queues = queues.collect();
        let permits = Permits::new(&config);
        Arc::new_cyclic(|itself| Self {
            anchor: Anchor::new(itself),
            id: PoolId(NEXT_ID.fetch_add(1, Relaxed)),
            is_std: os.is_std(),
            os,
            policies,
            built: config.thread_count,
            overtake_after: config.overtake_after,
            queues,
            root: Node::root(&tree, Rules::new(&policies, config.max_queue_delay)),
            tree,
            depot: Depot::new(),
            has_run_budget: policies.default_run_budget().is_some(),
            callbacks: Arc::downgrade(callbacks),
            home: checked::Home::here(),
            gate: Gate::new(),
            is_closed: Default::default(),
            cancels_attached: Default::default(),
            names: Default::default(),
            layered: Default::default(),
            generation: Default::default(),
            cleared_at: Default::default(),
            producers: Default::default(),
            signal: Default::default(),
            searchers: Searchers::new().into(),
            is_lingering: Default::default(),
            permits: Mutex::new(permits).into(),
            thread_count: config.thread_count.into(),
            trims_at: Default::default(),
            joins: Default::default(),
            is_watched: Default::default(),
            ending: Default::default(),
            due: Default::default(),
            timer: Default::default(),
            outsiders: Default::default(),
            next_in_turn: Default::default(),
            threads: config.threads,
            monitor: config.monitor,
        })
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        // A direct call, since a timed task reads the clock three times.
        if self.is_std {
            return Platform::now(&StdPlatform);
        }
        self.os.now()
    }

    /// A pool that has no use for the time never reads its clock.
    fn now_if(&self, is_needed: bool) -> Instant {
        if is_needed { self.now() } else { Instant::ZERO }
    }

    /// A simulated pool sets no alarm that is only for speed, since that would move its clock.
    fn has_real_time(&self) -> bool {
        self.is_std && !checked::is_in_run()
    }

    pub(crate) fn os(&self) -> &dyn Os {
        &*self.os
    }

    pub(crate) fn current_thread(&self) -> Thread {
        thread_local! {
            /// It is the same for every pool on the default platform, so waiting allocates nothing.
            static STD: std::cell::OnceCell<Thread> = const { std::cell::OnceCell::new() };
        }
        let new = || Arc::clone(&self.os).current();
        let kept = || STD.try_with(|cell| cell.get_or_init(new).clone()).ok();
        self.is_std.then(kept).flatten().unwrap_or_else(new)
    }

    /// Whether the calling thread is one of its workers.
    #[inline]
    pub(crate) fn is_on_worker(&self) -> bool {
        context::with(|cx| cx.worker_of(self).is_some())
    }

    /// The caller's id, if it is one of its workers.
    #[inline]
    pub(crate) fn worker_id(&self) -> Option<WorkerId> {
        context::with(|cx| Some(cx.worker_of(self)?.worker.id))
    }

    /// The index of the caller's own queue, if it is one of its workers.
    #[inline]
    fn own_queue(&self) -> Option<usize> {
        context::with(|cx| Some(cx.worker_of(self)?.home))
    }

    /// Whether it started the calling thread, and so would wait for it to end.
    fn is_on_own_thread(&self) -> bool {
        context::with(|cx| cx.role.get().is_some_and(|(own, _)| own == self.id))
    }

    #[inline]
    fn queue<'a>(&'a self, home: Home<'a>) -> &'a Queue {
        match home {
            Home::Worker(index) => &self.queues[index],
            Home::Group(group) => &group.queue,
            Home::Due => &self.due,
        }
    }

    /// Only weights need the time.
    fn tree_time(&self) -> Instant {
        self.now_if(self.tree.has_weights())
    }

    /// Changes the tree, and wakes a worker if that leaves work for one.
    pub(crate) fn change_tree<R>(self: &Arc<Self>, change: impl FnOnce(&mut TreeState) -> R) -> R {
        let result = self.change_tree_quietly(self.tree_time(), change);
        self.announce(None);
        result
    }

    /// As `change_tree`, but it wakes nobody. `now` may be `ZERO` if no charge depends on it.
    #[inline]
    fn change_tree_quietly<R>(&self, now: Instant, change: impl FnOnce(&mut TreeState) -> R) -> R {
        self.tree.change(&self.signal, now, change)
    }

    /// Adds to the pool's count, and not to any group's. `me` is the caller, if it is a worker.
    #[inline]
    fn count_in_pool(&self, me: Option<&Local>, stat: impl Into<Stat>, amount: i64) {
        match me {
            Some(me) => me.worker.counts.add_alone(stat.into(), amount),
            None => self.outsiders.add(context::address(), stat.into(), amount),
        }
    }

    #[inline]
    fn count(
        &self,
        me: Option<&Local>,
        group: Option<&Arc<Node>>,
        stat: impl Into<Stat>,
        amount: i64,
    ) {
        let stat = stat.into();
        self.count_in_pool(me, stat, amount);
        if let Some(group) = group {
            group.path().for_each(|node| node.counts.add(stat, amount));
        }
    }

    /// Counts a task that did not run, for the worker or the group whose queue it was for.
    fn count_for(&self, home: Home<'_>, stat: impl Into<Stat>) {
        match home {
            Home::Worker(index) => self.queues[index].counts.add(stat.into(), 1),
            _ => self.count(None, home.group(), stat, 1),
        }
    }
}
