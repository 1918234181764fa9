//! `defmt::Format` for the public types that cannot derive it. None of these uses `core::fmt`.

use defmt::{Format, Formatter, write};

use crate::conformance::Suite;
use crate::scheduler::StaticScheduler;
use crate::{
    CancelToken, Entry, Handle, Lock, Panic, Platform, Rejected, ResultSlot, Scheduler, SlotInUse,
    SpinLock, StaticCancelSource, Task, TaskContext, TaskQueue, Timer, TimerError, TrySubmitError,
    WorkItem, Worker, polled,
};

/// Each line is `[generics] type => |self| format string and arguments;`.
macro_rules! formats {
    ($([$($generics:tt)*] $type:ty => |$this:pat_param| $text:literal $(, $argument:expr)*;)*) => {
        $(impl<$($generics)*> Format for $type {
            fn format(&self, f: Formatter<'_>) {
                let $this = self;
                write!(f, $text $(, $argument)*);
            }
        })*
    };
}

formats! {
    [] CancelToken => |token| "CancelToken(cancelled: {})", token.is_cancelled();
    [] Entry => |entry| "Entry({})", entry.worker();
    [P: Platform, T] Handle<P, T> => |task| "Handle({}, {})", task.id(), task.status();
    [] Panic => |panic| "Panic({})", panic.message();
    [F] Rejected<F> => |error| "Rejected({})", error.reason();
    [P: Platform, T] ResultSlot<P, T> => |_| "ResultSlot";
    [P: Platform, const W: usize, const C: usize, const B: usize, const T: usize]
    Scheduler<P, W, C, B, T> => |pool| "Scheduler(threads: {}, pending: {}, stopped: {})",
        pool.thread_count(), pool.pending(), pool.is_stopped();
    [F] SlotInUse<F> => |_| "SlotInUse";
    [] SpinLock => |_| "SpinLock";
    [] StaticCancelSource => |source| "StaticCancelSource(cancelled: {})", source.is_cancelled();
    [P: Platform] Suite<P> => |_| "Suite";
    [const B: usize] Task<B> => |task| "Task({}, {}, {})", task.id(), task.priority(), task.status();
    [] TaskContext<'_> => |context| "TaskContext({})", context.id();
    [L: Lock, const C: usize, const B: usize]
    TaskQueue<L, C, B> => |queue| "TaskQueue({} of {})", queue.len(), queue.max_size();
    [] Timer => |_| "Timer";
    [F] TimerError<F> => |error| "TimerError({})", error.kind();
    [F] TrySubmitError<F> => |error| "TrySubmitError({})", match error {
        TrySubmitError::SlotInUse(_) => "slot_in_use",
        TrySubmitError::Rejected(cause) => cause.reason().name(),
    };
    [P: polled::Platform, T] polled::Handle<P, T> => |task| "Handle({}, {})", task.id(), task.status();
    [P: polled::Platform, T] polled::ResultSlot<P, T> => |_| "ResultSlot";
    [P: polled::Platform, const C: usize, const B: usize, const T: usize]
    polled::Scheduler<P, C, B, T> => |pool| "Scheduler(pending: {}, stopped: {})",
        pool.pending(), pool.is_stopped();
    [S: StaticScheduler] WorkItem<S> => |item| "WorkItem(idle: {})", item.is_idle();
    [] Worker<'_> => |worker| "Worker({}, len: {})", worker.id(), worker.len();
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
formats! {
    [] crate::CancelSource => |source| "CancelSource(cancelled: {})", source.is_cancelled();
}
