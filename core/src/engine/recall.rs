//! Taking waiting tasks out of turn: to cancel, clear or shed them, or to help with one.

use core::ops::ControlFlow;
use core::pin::pin;

use super::pick::Origin;
use super::place::Route;
use super::{Engine, Host, JobOf, Ticket, WorkerIndex};
use crate::queue::{Bin, Queued};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{Waiter, Wake};
use crate::task::Fate;
use crate::{Instant, Platform};

/// Counts the calls of `cancel_all`. A task is cancelled if it has moved since the task left its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Generation(usize);

/// Jobs that have left their queues and are yet to be ended.
struct Recalled<H: Host> {
    jobs: H::Bin<(WorkerIndex, JobOf<H>)>,
    /// Where jobs are coming from at the moment.
    queue: WorkerIndex,
}

impl<H: Host> Bin<JobOf<H>> for Recalled<H> {
    fn put(&mut self, job: JobOf<H>) -> ControlFlow<()> {
        self.jobs.put((self.queue, job))
    }
}

impl<H: Host> Recalled<H> {
    fn new() -> Self {
        Self {
            jobs: Default::default(),
            queue: WorkerIndex::FIRST,
        }
    }

    fn dismiss(&mut self, engine: &Engine<H>, fate: Fate) -> usize {
        let mut count = 0;
        for (queue, job) in core::mem::take(&mut self.jobs) {
            engine.made_room(engine.worker_at(queue));
            engine.dismiss(job, fate, Some(queue));
            count += 1;
        }
        count
    }
}

impl<H: Host> Engine<H> {
    /// Ends a task with `fate` if it is still waiting, and returns whether it was.
    pub fn recall(&self, ticket: Ticket, fate: Fate) -> bool {
        self.recalling(|| {
            let Some((job, _)) = self.take(ticket) else {
                return false;
            };
            self.dismiss(job, fate, Some(ticket.queue()));
            true
        })
    }

    /// Runs a task here and now, if it is still waiting and the caller is a worker that may run
    /// it. Returns whether it did.
    pub fn help(&self, ticket: Ticket) -> bool {
        let Some(worker) = H::current_worker(self).map(WorkerIndex::of) else {
            return false;
        };
        if ticket.lane().is_pinned() && ticket.queue() != worker {
            return false;
        }
        let Some((job, generation)) = self.take(ticket) else {
            return false;
        };
        let mut task = Queued {
            item: job,
            sequence: ticket.sequence,
        };
        let origin = Origin {
            queue: ticket.queue(),
            generation,
            stolen: ticket.queue() != self.home_of(worker),
        };
        self.run_picked(self.worker_at(worker), &mut task, origin);
        true
    }

    fn take(&self, ticket: Ticket) -> Option<(JobOf<H>, Generation)> {
        let owner = self.workers().get(ticket.queue().0)?;
        let taken = owner
            .queue
            .remove(ticket.lane(), ticket.sequence, || self.generation())?;
        self.made_room(owner);
        Some(taken)
    }

    #[inline]
    pub(super) fn generation(&self) -> Generation {
        Generation(self.generation.load(Acquire))
    }

    pub fn clear(&self) -> usize {
        self.clear_and(|| ())
    }

    pub fn cancel_all(&self) -> usize {
        // After the queues are emptied, so no task slips between being cleared and being flagged.
        self.clear_and(|| {
            self.generation.fetch_add(1, Release);
        })
    }

    fn clear_and(&self, once_emptied: impl FnOnce()) -> usize {
        self.recalling(|| {
            let (mut recalled, mut count) = (Recalled::new(), 0);
            for (index, worker) in self.queue_owners().iter().enumerate() {
                recalled.queue = WorkerIndex(index);
                // A closure may submit more as it is dropped. That is not ours to clear.
                let end = worker.queue.accepted();
                while worker.queue.extract_before(end, &mut recalled).is_break() {
                    count += recalled.dismiss(self, Fate::CANCEL);
                }
            }
            once_emptied();
            count + recalled.dismiss(self, Fate::CANCEL)
        })
    }

    /// Ends the dead tasks in the queues on `route`, and returns whether there were any.
    pub(super) fn shed(&self, route: Route) -> bool {
        if !self.limits_used.load(Relaxed) {
            return false;
        }
        let (mut recalled, mut count) = (Recalled::new(), 0);
        for index in route.candidates() {
            recalled.queue = index;
            let queue = &self.worker_at(index).queue;
            let now = if queue.earliest_deadline() == Instant::NEVER {
                Instant::ZERO
            } else {
                self.now()
            };
            while queue.extract_dead(now, &mut recalled).is_break() {
                count += recalled.dismiss(self, Fate::EXPIRE);
            }
        }
        count += recalled.dismiss(self, Fate::EXPIRE);
        if count > 0 {
            self.notice_idleness(|_| ());
        }
        count > 0
    }

    /// Calls `f`, which takes tasks out of turn, so that `wait_idle` waits until they are counted.
    pub(super) fn recalling<R>(&self, f: impl FnOnce() -> R) -> R {
        let result = {
            let recaller = pin!(Waiter::new(&self.busy.recallers));
            recaller
                .as_ref()
                .enlist(Wake::Thread(self.platform.current()));
            f()
        };
        // A worker may have gone to sleep believing that those tasks would still be run.
        self.notice_idleness(|_| ());
        result
    }
}
