//! Choosing a queue, and getting the task into it.

use super::admit::Request;
use super::{Engine, Host, Ticket, Topology, WorkerIndex};
use crate::RejectReason;
use crate::queue::{Arrival, Lane, Lanes, Pushed};
use crate::sync::atomic::Ordering::Relaxed;

/// Where a task may go.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// The queue to try first.
    pub(super) first: WorkerIndex,
    /// How many queues the pool has: 0 before the start.
    queues: usize,
    pub(super) arrival: Arrival,
    /// Whether its affinity is honoured. A task can have a pinned lane without that.
    pub(super) has_affinity: bool,
}

impl Route {
    pub(super) fn chosen(self) -> Option<WorkerIndex> {
        (self.queues > 0).then_some(self.first)
    }

    pub(super) fn is_final(self) -> bool {
        self.arrival.lane.is_pinned()
    }

    /// Every queue it may go to, in the order to try them.
    #[inline]
    pub(super) fn candidates(self) -> impl Iterator<Item = WorkerIndex> {
        let count = if self.is_final() {
            self.queues.min(1)
        } else {
            self.queues
        };
        (0..count).map(move |steps| self.first.advance(steps, self.queues))
    }
}

impl<H: Host> Engine<H> {
    #[inline(always)]
    pub(super) fn route(&self, request: &Request<H>) -> Route {
        let policies = &self.policies;
        let queues = self.queue_owners().len();
        let affinity = request
            .affinity
            .filter(|_| policies.scheduling.honours_affinity());
        let isolated = policies.topology == Topology::Isolated;
        let first = match affinity {
            _ if queues <= 1 => WorkerIndex::FIRST,
            Some(worker) => WorkerIndex(worker.index() % queues),
            None if policies.scheduling.takes_turns() => {
                WorkerIndex(self.busy.turn.fetch_add(1, Relaxed) % queues)
            }
            None if isolated => self.shortest_queue(queues, None),
            None => self.suggested_queue(queues),
        };
        let lane = Lane::new(
            policies.order,
            request.priority,
            isolated || affinity.is_some(),
        );
        let arrival = Arrival {
            lane,
            has_limits: request.has_limits,
        };
        Route {
            first,
            queues,
            arrival,
            has_affinity: affinity.is_some(),
        }
    }

    #[inline(always)]
    fn suggested_queue(&self, queues: usize) -> WorkerIndex {
        if queues <= 1 {
            return WorkerIndex::FIRST;
        }
        self.host
            .suggest_queue(|usual| self.shortest_queue(queues, usual))
    }

    /// Ties go to the lowest id. The caller's `usual` queue, which is in its cache, wins until it is
    /// twice as long as another.
    #[inline(never)]
    fn shortest_queue(&self, queues: usize, usual: Option<WorkerIndex>) -> WorkerIndex {
        let (mut shortest, mut least) = match usual {
            Some(usual) => (usual, self.worker_at(usual).queue.len() / 2),
            None => (WorkerIndex::FIRST, usize::MAX),
        };
        for queue in WorkerIndex::all(queues) {
            let len = self.worker_at(queue).queue.len();
            if len < least {
                (shortest, least) = (queue, len);
            }
        }
        shortest
    }

    /// The common case, with no route: a task with no affinity or limits, where placement is a hint
    /// and the first queue has room. Anything else is left for [`Self::enqueue`].
    #[inline(never)]
    pub(super) fn enqueue_plain(&self, request: &mut Request<H>) -> Option<Ticket> {
        let policies = &self.policies;
        if policies.topology == Topology::Isolated || policies.scheduling.takes_turns() {
            return None;
        }
        let first = self.suggested_queue(self.queue_owners().len());
        let lane = Lane::new(policies.order, request.priority, false);
        let arrival = Arrival {
            lane,
            has_limits: false,
        };
        self.announce(arrival);
        let queue = &self.worker_at(first).queue;
        let pushed = queue.push(&mut request.job, arrival, || self.gate.check());
        Some(self.pushed(first, lane, pushed.ok()?))
    }

    /// Checks the task's limits, then tries each queue it may go to, once.
    #[inline(never)]
    pub(super) fn enqueue(
        &self,
        request: &mut Request<H>,
        route: Route,
    ) -> Result<Ticket, RejectReason> {
        request.check_limits(self)?;
        if route.queues == 0 {
            return self.gate.check().and(Err(RejectReason::NotStarted));
        }
        self.announce(route.arrival);
        self.through_gate(
            request.allow_after_stop,
            #[inline(always)]
            |admitted_late| {
                for queue in route.candidates() {
                    let gate = || self.gate.check_unless(admitted_late);
                    match self
                        .worker_at(queue)
                        .queue
                        .push(&mut request.job, route.arrival, gate)
                    {
                        Ok(pushed) => {
                            if queue != route.first {
                                self.host.spilled_to(queue);
                            }
                            return Ok(self.pushed(queue, route.arrival.lane, pushed));
                        }
                        Err(RejectReason::QueueFull) => {}
                        Err(reason) => return Err(reason),
                    }
                }
                Err(RejectReason::QueueFull)
            },
        )
    }

    /// Switches on the checks that a pool skips until it has seen a task that needs them.
    #[inline(always)]
    fn announce(&self, arrival: Arrival) {
        if !Lanes(self.lanes_used.load(Relaxed)).contains(arrival.lane) {
            self.lanes_used
                .fetch_or(Lanes::from(arrival.lane).0, Relaxed);
        }
        if arrival.has_limits && !self.limits_used.load(Relaxed) {
            self.limits_used.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn pushed(&self, queue: WorkerIndex, lane: Lane, pushed: Pushed) -> Ticket {
        if pushed.opened_lane {
            self.signal_work(queue, lane);
        }
        Ticket::new(queue, lane, pushed.sequence)
    }
}
