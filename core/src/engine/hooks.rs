//! What an engine tells its host, and what only a host with threads of its own can do for it.

use core::task::Waker;

use crate::backlog::{Backlog, QueueId, Ticket};
use crate::handle::Watch;
use crate::task::Job;
use crate::{CancelToken, Instant, Panic, Priority, TaskStatus, WorkerId};

/// None is called under a lock. The first three may run user code, and are contained.
pub trait Hooks<B: Backlog>: Send + Sync + 'static {
    /// `Some` if the one worker has no thread. It is then never counted as a searcher or a sleeper:
    /// whatever might wake it calls this instead.
    const REQUEST_POLL: Option<fn(&B::Platform)> = None;

    /// The first thing that a worker does.
    fn on_thread_start(&self, worker: WorkerId);
    fn on_thread_stop(&self, worker: WorkerId);
    fn on_panic(&self, panic: Panic);

    /// The pool has closed. Each worker calls this before its stop hook. It may run user code.
    #[cfg(feature = "alloc")]
    fn on_closed(&self) {}

    /// A `cancel_all`, of `group` or else of the pool, has flagged the running tasks. Dooms the tasks
    /// that have begun, and tells their waiters, but ends none.
    #[cfg(feature = "alloc")]
    fn doom_begun(&self, _group: Option<QueueId>) {}

    /// Ends those that are doomed and not running, and returns how many. It may run user code.
    #[cfg(feature = "alloc")]
    fn end_doomed(&self, _group: Option<QueueId>) -> usize {
        0
    }

    /// A handle has given its owner this panic.
    fn on_panic_read(&self, _panic: &Panic) {}

    /// The last worker has run its stop hook.
    fn on_ended(&self) {}

    /// [`on_panic`](Self::on_panic) may be needed, even after the end, until [`release`](Self::release).
    fn retain(&self) {}

    fn release(&self) {}

    /// Which of this engine's workers is calling, if any. `search` looks at each of them in turn.
    fn current_worker(&self, search: impl FnOnce() -> Option<WorkerId>) -> Option<WorkerId> {
        search()
    }

    /// Starts the spare `id` with the engine's `spawn_spare`, and returns whether it could.
    #[cfg(feature = "std")]
    fn spawn_spare(&self, _id: WorkerId) -> bool {
        unreachable!("only a pool that has been made elastic has vacancies")
    }

    /// Whether the caller, a worker, has had its last task.
    #[cfg(feature = "std")]
    fn has_left(&self) -> bool {
        false
    }

    /// Whether the tasks that the caller is [helping](Self::helping) with have used much of its stack.
    #[cfg(feature = "std")]
    fn is_short_of_stack(&self) -> bool {
        false
    }

    /// The groups that have a task on the caller's stack.
    #[cfg(feature = "std")]
    fn groups_on_stack(&self) -> alloc::vec::Vec<QueueId> {
        alloc::vec::Vec::new()
    }

    /// Calls `run` as if each of these groups had a task on the caller's stack.
    #[cfg(feature = "std")]
    fn within_groups(&self, _groups: &[QueueId], run: &mut dyn FnMut()) {
        run();
    }

    /// May wrap a job on its way in, to observe it. Timed work has no priority.
    #[inline]
    fn wrap(
        &self,
        _job: &mut Option<Job<B::Buffer>>,
        _platform: &B::Platform,
        _priority: Option<Priority>,
        _label: Option<&'static str>,
        _group: Option<QueueId>,
    ) {
    }

    /// Undoes the wrapping, for a job that is being handed back.
    #[inline]
    fn unwrap(job: Job<B::Buffer>) -> Job<B::Buffer> {
        job
    }

    /// As [`unwrap`](Self::unwrap), for a job whose refusal has been counted as `outcome`.
    #[inline]
    fn unwrap_refused(&self, job: Job<B::Buffer>, _outcome: TaskStatus) -> Job<B::Buffer> {
        Self::unwrap(job)
    }

    /// Calls `run`, which runs tasks of this pool: a worker's whole loop, or one task out of turn, of
    /// `priority` if that is known.
    #[inline(always)]
    fn enter(&self, _priority: Option<Priority>, run: impl FnOnce()) {
        run();
    }

    /// Calls `run`, which runs a task that carries `token`.
    #[inline]
    fn with_token<R>(&self, _token: Option<&CancelToken>, run: impl FnOnce() -> R) -> R {
        run()
    }

    /// Calls `run`, which runs a task in the middle of the one that is waiting for it.
    #[inline]
    fn helping(&self, run: impl FnOnce()) {
        run();
    }

    /// Calls `end`, which ends a task that has left its queue and will not run.
    #[inline]
    fn dismissing(&self, end: impl FnOnce()) {
        end();
    }

    /// Calls `end` with a job that has been cancelled. If such calls are nested too deeply, it may
    /// instead condemn the job, and reclaim it when they have unwound.
    fn nest(&self, _ticket: Ticket, job: Job<B::Buffer>, end: impl FnOnce(Job<B::Buffer>)) {
        end(job);
    }

    /// Has `waker` woken at `deadline`, or when `token` is cancelled, as far as it can.
    fn watch(
        &self,
        _waker: impl FnOnce() -> Waker,
        _deadline: Instant,
        _token: Option<&CancelToken>,
    ) -> Watch {
        None
    }

    /// Has the engine's `watch_clock` called by `at`, if it can, and returns whether it will be.
    fn remind(&self, _at: Instant) -> bool {
        false
    }

    /// Nothing waits for the clock any more, so a reminder may as well come now.
    fn hasten_reminder(&self) {}

    /// When the host next wants a worker to [ring its wakeups](Self::ring_wakeups). It must call the
    /// engine's `expect_wakeup` when that comes forward. Unlike the rest, this is asked under a lock.
    #[cfg(feature = "alloc")]
    fn next_wakeup(&self, _is_stopped: bool) -> Instant {
        Instant::NEVER
    }

    /// Called by a worker, between tasks. It may run user code, which it must contain.
    #[cfg(feature = "alloc")]
    fn ring_wakeups(&self, _now: Instant, _is_stopped: bool) {}
}
