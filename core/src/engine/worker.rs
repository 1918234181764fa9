//! A worker: its state, and its loop.

use super::counters::{Counter, Counters, OwnCounters};
use super::finish::Finish;
use super::pace::Pace;
use super::pick::Origin;
use super::{Engine, Generation, Host, JobOf, LockOf, WorkerIndex};
use crate::platform::Runnable;
use crate::queue::{Level, Queue, Queued};
use crate::sync::atomic::Ordering::{Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{CachePadded, Mutex, WaitList, const_fn};
use crate::task::{Ending, Fate};
use crate::{Instant, Platform, TaskId, WorkerId};

type ThreadOf<H> = <<H as Host>::Platform as Platform>::Thread;

/// What other threads can see of a worker.
pub struct WorkerState<H: Host> {
    pub(super) queue: Queue<LockOf<H>, H::Storage>,
    pub(super) own: CachePadded<Own<H>>,
    /// Refusals, and tasks taken from the queue without being run.
    pub(super) counted_by_others: CachePadded<Counters<LockOf<H>>>,
    /// Producers waiting for room in this queue alone.
    pub(super) room: WaitList<H::Platform>,
    /// Written under the life lock.
    pub(super) asleep: AtomicBool,
    thread: Mutex<LockOf<H>, Option<ThreadOf<H>>>,
}

/// Written by the worker alone, which needs no read-modify-write for it.
pub(super) struct Own<H: Host> {
    /// Above 1 while a task helps with another.
    pub(super) active: AtomicUsize,
    pub(super) counters: OwnCounters<LockOf<H>>,
}

/// What only the worker itself knows.
pub(super) struct Shift {
    pub(super) worker: WorkerIndex,
    /// Whether it is counted among the searchers.
    pub(super) searching: bool,
    pub(super) since_fair_look: u32,
    pub(super) next_sibling: WorkerIndex,
    /// The level of the last task, and so probably of the next.
    pub(super) level: Level,
    pub(super) pace: Pace,
    /// When timed work was next due, as of `agenda_version`.
    pub(super) next_due: Instant,
    pub(super) agenda_version: usize,
}

impl<H: Host> WorkerState<H> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                queue: Queue::new(0),
                own: CachePadded::new(Own { active: AtomicUsize::new(0), counters: OwnCounters::new() }),
                counted_by_others: CachePadded::new(Counters::new()),
                room: WaitList::new(),
                asleep: AtomicBool::new(false),
                thread: Mutex::new(None),
            }
        }
    }

    /// Where the worker counts what it does itself.
    #[inline]
    pub(super) fn own_counters(&self) -> &Counters<LockOf<H>> {
        self.own.counters.or(&self.counted_by_others)
    }

    /// Calls `run`, with the worker's own counters, while one more task counts as active.
    #[inline(always)]
    fn while_active(&self, run: impl FnOnce(&Counters<LockOf<H>>)) {
        let depth = self.own.active.load(Relaxed);
        self.own.active.store(depth + 1, Relaxed);
        run(self.own_counters());
        self.own.active.store(depth, Release);
    }

    /// `None` until the thread has begun to run.
    pub(super) fn thread(&self) -> Option<ThreadOf<H>> {
        self.thread.with(|thread| thread.clone())
    }
}

impl<H: Host> Default for WorkerState<H> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: Host> Runnable for Engine<H> {
    fn run(&self, id: WorkerId) {
        let worker = WorkerIndex::of(id);
        let me = self.platform.current();
        let state = self.worker_at(worker);
        state.thread.with(|thread| *thread = Some(me.clone()));
        self.contain(&mut || self.host.on_thread_start(id));

        let mut shift = Shift {
            worker,
            searching: false,
            since_fair_look: 0,
            next_sibling: worker,
            level: Level::LOWEST,
            pace: Pace::default(),
            next_due: Instant::NEVER,
            agenda_version: 0,
        };
        loop {
            // Timed and queued work take turns, so that neither can starve the other.
            let ran_timed_work = self.run_due_timer(&mut shift);
            let mut picked = None;
            if let (Some(origin), Some(task)) = (self.pick(&mut shift, &mut picked), &mut picked) {
                self.stop_searching(&mut shift);
                self.made_room(self.worker_at(origin.queue));
                self.run_picked(state, task, origin);
                self.run_streak(&mut shift, origin.queue);
            } else if !ran_timed_work && self.wait_for_work(&mut shift, &me).is_break() {
                break;
            }
        }

        self.contain(&mut || self.host.on_thread_stop(id));
        self.workers_ended(1);
    }
}

impl<H: Host> Engine<H> {
    #[inline(always)]
    pub(super) fn run_picked(
        &self,
        worker: &WorkerState<H>,
        task: &mut Queued<JobOf<H>>,
        origin: Origin,
    ) {
        if origin.stolen {
            worker.own_counters().add_alone(Counter::Stolen);
        }
        if Self::TWO_SIDED
            && let Some(call) = task.item.as_bare()
        {
            return worker.while_active(
                #[inline(always)]
                |counters| self.finish_bare(call, counters),
            );
        }
        let id = self.task_id(origin.queue, task.sequence);
        self.run_as(worker, id, origin.generation, |ending| {
            task.item.end_in_place(ending)
        });
    }

    /// Calls `run` with the ending for a task that `worker`, the caller, is about to run.
    #[inline]
    pub(super) fn run_as(
        &self,
        worker: &WorkerState<H>,
        id: TaskId,
        generation: Generation,
        run: impl FnOnce(&Ending<'_>),
    ) {
        worker.while_active(|counters| {
            let finish = Finish {
                engine: self,
                counters,
                alone: true,
                id,
                generation,
            };
            run(&Ending::new(&finish, Fate::Run));
        });
    }

    /// Finds the calling thread among the workers, for a host with no thread-local storage.
    pub(crate) fn find_current_worker(&self) -> Option<WorkerId> {
        let me = Some(self.platform.current());
        let index = self
            .workers()
            .iter()
            .position(|worker| worker.thread.with(|thread| *thread == me))?;
        Some(WorkerId::from_index(index))
    }
}
