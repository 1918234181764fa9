//! Groups, as the engine sees them: queues beyond the workers' own, with policies of their own.
//!
//! The engine admits, refuses, counts and ends their tasks as it does any other. Which runs when is
//! their backlog's business.

use super::queue::Pushed;
use super::queues::Generation;
use super::ticket::{QueueId, Ticket};
use crate::policies::Policies;
use crate::shared::Shared;
use crate::state::{Counters, Room};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::task::Job;
use crate::{Instant, Metrics, Platform, Priority, RejectReason, WorkerId};

/// What the engine keeps for one group.
pub struct Group<P: Platform> {
    id: QueueId,
    policies: Policies,
    generation: AtomicUsize,
    /// How many of its futures are waiting for a wake. Their host keeps the count.
    pub suspended: AtomicUsize,
    pub(crate) counters: Counters<P::Lock>,
    pub(crate) room: Room<P>,
}

impl<P: Platform> Group<P> {
    /// `id` must be at least [`QueueId::first_group`], and no other live group's.
    pub fn new(id: QueueId, policies: Policies) -> Self {
        let generation = AtomicUsize::new(0);
        Self {
            id,
            policies,
            generation,
            suspended: AtomicUsize::new(0),
            counters: Counters::new(),
            room: Room::new(),
        }
    }

    #[inline]
    pub fn id(&self) -> QueueId {
        self.id
    }

    #[inline]
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// Its outcomes and refusals. What its queue has accepted is for the caller to add.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        self.counters.add_to(&mut metrics);
        metrics
    }

    /// Moves with its own `cancel_all`, and with the pool's if it is running a task then.
    #[inline]
    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Acquire))
    }

    pub fn next_generation(&self) {
        self.generation.fetch_add(1, Release);
    }
}

/// On what terms a task enters a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entrance {
    Ordinary,
    /// A full queue gives up a task of strictly lower priority.
    Evicting,
    /// A scope's task, which a capped group takes past its bound.
    Scoped,
    /// Timed work that has come due, which any group takes past its bound.
    Due,
}

/// What came of trying to run a task for whoever waits for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Help {
    /// It has been run.
    Given,
    /// It is no longer waiting, or is not for this thread to run.
    Impossible,
    /// Its group is at its cap. Its waiters will be roused when that may have changed.
    Later,
}

/// Where a task that has left its queue to be run came from.
pub struct Origin<'a, P: Platform> {
    pub queue: QueueId,
    pub group: Option<&'a Group<P>>,
    pub sequence: u64,
    /// Read under the queue's lock.
    pub generation: Generation,
    /// Whether that queue is another worker's.
    pub stolen: bool,
}

/// All of a pool's groups.
pub trait Groups<P: Platform, Buffer> {
    /// `None` once nothing of it is left.
    fn get(&self, id: QueueId) -> Option<Shared<Group<P>>>;

    /// Takes the job out of `job`, if `gate`, which is asked under the lock, and the bound allow.
    /// Leaves there the job that it has evicted, if any.
    fn push(
        &self,
        group: &Group<P>,
        job: &mut Option<Job<Buffer>>,
        priority: Priority,
        entrance: Entrance,
        platform: &P,
        gate: &dyn Fn() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason>;

    /// Takes a task out of turn.
    fn remove(&self, ticket: Ticket) -> Option<Job<Buffer>>;

    /// A task that left the queue of group `id` without being run has been ended.
    fn ended(&self, id: QueueId);

    /// Has `worker`, the caller, run a task that it waits for, or else one that must come first.
    /// Also returns whether to announce work. A caller that is no worker must hold a place.
    fn help(
        &self,
        ticket: Ticket,
        worker: Option<WorkerId>,
        platform: &P,
        run: &mut dyn FnMut(&mut Job<Buffer>, Origin<'_, P>),
    ) -> (Help, bool);

    /// Whether the caller is inside a task of group `id`, and so holds one of its places.
    fn holds_place(&self, id: QueueId) -> bool;

    /// Whether group `id` limits how many of its tasks run at once.
    fn is_capped(&self, id: QueueId) -> bool;

    /// Whether the caller may run a refused task of `group` with no wait for a place.
    fn may_run_inline(&self, group: &Group<P>) -> bool;

    /// Calls `run` within the cap, and until there is a place calls `wait`, which parks. If that gives
    /// false the task is dead, and `run` needs no place. Returns whether to announce work.
    fn run_inline(
        &self,
        group: &Group<P>,
        priority: Priority,
        platform: &P,
        wait: &dyn Fn() -> bool,
        run: &mut dyn FnMut(),
    ) -> bool;

    /// Has the running tasks of every group read as cancelled.
    fn flag_running(&self);

    fn free_places(&self, id: QueueId) -> usize;

    /// Of one group, or else of any.
    fn next_deadline(&self, id: Option<QueueId>) -> Instant;

    /// As [`Queue::needs_watching`](super::Queue::needs_watching).
    fn needs_watching(&self, id: QueueId) -> bool;

    /// A producer has begun, or has ceased, to wait for room in group `id`.
    fn set_waiting(&self, id: QueueId, is_waiting: bool);

    /// The first group from `id` onwards in which a producer waits.
    fn next_with_waiters(&self, id: QueueId) -> Option<Shared<Group<P>>>;

    /// How many tasks wait. Takes no lock.
    fn pending(&self) -> usize;

    /// As [`Queue::accepted`](super::Queue::accepted), for all groups together.
    fn accepted(&self) -> u64;
}
