//! A pool's queues, and the policies that say which of them a task enters.

use super::lane::{Lane, Lanes};
use super::queue::{Pushed, Queue};
use super::ticket::{QueueId, Ticket};
use crate::memory::Memory;
use crate::policies::{Policies, Topology};
use crate::state::Room;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{CachePadded, const_fn};
use crate::{Instant, Platform, Priority, QueuePolicy, RejectReason, WorkerId};

/// Where a task may go.
#[derive(Clone, Copy)]
pub struct Route {
    lane: Lane,
    /// Its affinity, if that is honoured. A task can have a pinned lane without one.
    affinity: Option<WorkerId>,
    /// The queue to try first, once one has been chosen.
    first: Option<QueueId>,
}

impl Route {
    #[inline]
    pub(crate) fn to_group(order: QueuePolicy, priority: Priority) -> Self {
        Self {
            lane: Lane::new(order, priority, false),
            affinity: None,
            first: None,
        }
    }

    #[inline]
    pub(crate) fn lane(&self) -> Lane {
        self.lane
    }

    /// As the queues rank it.
    pub(crate) fn priority(&self) -> Priority {
        self.lane.priority()
    }

    pub(crate) fn has_affinity(&self) -> bool {
        self.affinity.is_some()
    }
}

/// Some of a pool's queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    All,
    Only(QueueId),
}

/// Counts the calls of `cancel_all`. A task is cancelled if it has moved since the task left its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation(pub(super) usize);

/// A task that a queue has accepted.
#[derive(Clone, Copy)]
pub struct Admitted {
    pub queue: QueueId,
    pub lane: Lane,
    pub pushed: Pushed,
}

/// An admission, and the item that made room for it.
type Eviction<T> = (Admitted, Option<T>);

/// The lane of a task with no affinity, by priority. Where memory is scarce, each is kept as its
/// difference from the default, so that the default table is all zeroes.
struct LaneTable([u8; Priority::ALL.len()]);

impl LaneTable {
    const fn new<M: Memory>(policies: &Policies) -> Self {
        let mut table = [0; Priority::ALL.len()];
        let (mut index, pinned) = (0, matches!(policies.topology, Topology::Isolated));
        while index < table.len() {
            let priority = Priority::ALL[index];
            let lane = Lane::new(policies.order, priority, pinned);
            table[index] = lane.index() as u8 ^ Self::mask::<M>(priority);
            index += 1;
        }
        Self(table)
    }

    #[inline(always)]
    fn get<M: Memory>(&self, priority: Priority) -> Lane {
        Lane::from_index((self.0[priority as usize] ^ Self::mask::<M>(priority)).into())
    }

    #[inline(always)]
    const fn mask<M: Memory>(priority: Priority) -> u8 {
        if M::IS_SCARCE {
            Lane::unpinned(priority).index() as u8
        } else {
            0
        }
    }
}

pub struct Queues<P: Platform, Q: Queue + Send, M: Memory> {
    /// Blank unless `is_custom`.
    policies: Policies,
    is_custom: bool,
    lanes: LaneTable,
    /// Each with the room for producers that can use no other.
    all: M::Table<(Q, Room<P>)>,
    /// How many of `all` are in use: 0 until the start.
    count: AtomicUsize,
    generation: AtomicUsize,
    /// For producers that can use any queue.
    room: CachePadded<Room<P>>,
    /// Whose turn it is, under round robin.
    turn: CachePadded<AtomicUsize>,
}

#[cfg(feature = "alloc")]
impl<P: Platform, Q: Queue + Send> Queues<P, Q, crate::memory::Growable> {
    pub fn on_heap(policies: Policies, queues: impl Iterator<Item = Q>) -> Self {
        Self::new(policies, queues.map(|queue| (queue, Room::new())).collect())
    }
}

impl<P: Platform, Q: Queue + Send, M: Memory> Queues<P, Q, M> {
    const_fn! {
        pub(crate) fn new(policies: Policies, all: M::Table<(Q, Room<P>)>) -> Self {
            let is_custom = !(M::IS_SCARCE && policies.is_default());
            Self {
                policies: if is_custom { policies } else { Policies::BLANK },
                is_custom,
                lanes: LaneTable::new::<M>(&policies),
                all,
                count: AtomicUsize::new(0),
                generation: AtomicUsize::new(0),
                room: CachePadded::new(Room::new()),
                turn: CachePadded::new(AtomicUsize::new(0)),
            }
        }
    }

    /// Puts the queues for `workers` to use.
    pub(crate) fn open(&self, workers: usize, bound: usize) {
        self.every().for_each(|queue| queue.set_bound(bound));
        self.count
            .store(self.policies().queue_count(workers), Release);
    }

    #[inline(always)]
    pub fn policies(&self) -> &Policies {
        if M::IS_SCARCE && !self.is_custom {
            &Policies::DEFAULT
        } else {
            &self.policies
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count.load(Acquire)
    }

    #[inline]
    pub fn get(&self, queue: QueueId) -> &Q {
        &self.all.as_ref()[queue.index()].0
    }

    /// Those not in use too.
    pub(crate) fn every(&self) -> impl Iterator<Item = &Q> {
        self.all.as_ref().iter().map(|(queue, _)| queue)
    }

    #[inline]
    pub fn ids(&self, reach: Reach) -> impl Iterator<Item = QueueId> + use<P, Q, M> {
        let indices = match reach {
            Reach::All => 0..self.count(),
            Reach::Only(queue) => queue.index()..queue.index() + 1,
        };
        indices.map(QueueId::new)
    }

    /// The queue that `worker` takes from first.
    #[inline]
    pub fn home(&self, worker: WorkerId) -> QueueId {
        match self.policies().topology {
            Topology::OneQueue => QueueId::FIRST,
            Topology::Sharing | Topology::Isolated => QueueId::new(worker.index()),
        }
    }

    #[inline]
    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Acquire))
    }

    pub(crate) fn next_generation(&self) {
        self.generation.fetch_add(1, Release);
    }

    pub(crate) fn room(&self, reach: Reach) -> &Room<P> {
        match reach {
            Reach::All => &self.room,
            Reach::Only(queue) => &self.all.as_ref()[queue.index()].1,
        }
    }

    /// Whether more than `places` are free. Takes no lock.
    pub(crate) fn has_more_free(&self, reach: Reach, places: usize) -> bool {
        let mut free = 0_usize;
        self.ids(reach).any(|queue| {
            free = free.saturating_add(self.get(queue).free_places());
            free > places
        })
    }

    pub fn next_deadline(&self, reach: Reach) -> Instant {
        let deadlines = self.ids(reach).map(|queue| self.get(queue).next_deadline());
        deadlines.min().unwrap_or(Instant::NEVER)
    }

    /// Whether any queue holds a task in `lanes`.
    pub(crate) fn hold(&self, lanes: Lanes) -> bool {
        self.every()
            .any(|queue| !(queue.occupied() & lanes).is_empty())
    }

    #[inline]
    pub(crate) fn route(&self, priority: Priority, affinity: Option<WorkerId>) -> Route {
        let affinity = affinity.filter(|_| self.policies().scheduling.honours_affinity());
        let lane = match affinity {
            Some(_) => Lane::new(self.policies().order, priority, true),
            None => self.lanes.get::<M>(priority),
        };
        Route {
            lane,
            affinity,
            first: None,
        }
    }

    /// The queue that `route` tries first, or `None` before the start. Where placement is only a
    /// hint, `suggest` gives it.
    #[inline(always)]
    pub(crate) fn choose(
        &self,
        route: &mut Route,
        suggest: impl FnOnce() -> QueueId,
    ) -> Option<QueueId> {
        if route.first.is_none() {
            route.first = match self.count() {
                0 => None,
                1 => Some(QueueId::FIRST),
                count if route.lane.is_pinned() || self.policies().scheduling.takes_turns() => {
                    Some(self.choose_exactly(route.affinity, count))
                }
                _ => Some(suggest()),
            };
        }
        route.first
    }

    #[inline(never)]
    fn choose_exactly(&self, affinity: Option<WorkerId>, count: usize) -> QueueId {
        match affinity {
            Some(worker) => QueueId::new(worker.index() % count),
            None if self.policies().scheduling.takes_turns() => {
                QueueId::new(self.turn.fetch_add(1, Relaxed) % count)
            }
            None => self.shortest(),
        }
    }

    /// Ties go to the lowest id.
    pub(crate) fn shortest(&self) -> QueueId {
        let (mut shortest, mut least) = (QueueId::FIRST, usize::MAX);
        for (index, queue) in self.every().take(self.count()).enumerate() {
            let len = queue.len();
            if len < least {
                (shortest, least) = (QueueId::new(index), len);
            }
        }
        shortest
    }

    /// The queues that `route` may enter, once its first has been chosen.
    pub(crate) fn reach(&self, route: &Route) -> Reach {
        route
            .first
            .filter(|_| route.lane.is_pinned())
            .map_or(Reach::All, Reach::Only)
    }

    /// `route` with each other queue that it may enter as its first, in the order to try them.
    pub(crate) fn alternatives(&self, route: Route) -> impl Iterator<Item = Route> + use<P, Q, M> {
        let count = if route.lane.is_pinned() {
            1
        } else {
            self.count()
        };
        (1..count).map(move |steps| Route {
            first: route.first.map(|first| first.advance(steps, count)),
            ..route
        })
    }

    /// Admits the item in place of one of strictly lower priority, which it returns. `None` if no
    /// queue that `route` may enter has one.
    pub(crate) fn push_evicting(
        &self,
        item: &mut Option<Q::Item>,
        route: &Route,
        gate: impl Fn() -> Result<(), RejectReason>,
    ) -> Option<Result<Eviction<Q::Item>, RejectReason>> {
        let lane = route.lane;
        loop {
            let lowest_in = |queue| Some((self.get(queue).occupied().lowest()?, queue));
            let lowest = self.ids(self.reach(route)).filter_map(lowest_in).min();
            let (victims, queue) = lowest.filter(|&(victims, _)| victims < lane.priority())?;
            match self.get(queue).push_evicting(item, lane, victims, &gate) {
                Ok((pushed, victim)) => {
                    return Some(Ok((
                        Admitted {
                            queue,
                            lane,
                            pushed,
                        },
                        victim,
                    )));
                }
                Err(RejectReason::QueueFull) => {} // Somebody else took the victim: look again.
                Err(reason) => return Some(Err(reason)),
            }
        }
    }

    /// Takes a task out of turn, if it is still waiting.
    pub(crate) fn remove(&self, ticket: Ticket) -> Option<(Q::Item, Generation)> {
        let (queue, _) = self.all.as_ref().get(ticket.queue().index())?;
        queue.remove(ticket.lane(), ticket.sequence(), || self.generation())
    }
}
