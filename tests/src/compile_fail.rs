//! Programs that must not compile. Each follows one that does, and differs from it in one place,
//! since stable rustdoc accepts any error at all.

/// ```
/// use millpond::{Task, TaskId, TaskQueue};
/// let task = Task::new(TaskId::new(1).unwrap(), || {});
/// TaskQueue::new(0).push(task).unwrap();
/// ```
///
/// No id:
///
/// ```compile_fail,E0308
/// use millpond::{Task, TaskId, TaskQueue};
/// let task = Task::new(TaskId::new(0), || {});
/// TaskQueue::new(0).push(task).unwrap();
/// ```
///
/// No callable:
///
/// ```compile_fail,E0277
/// use millpond::{Task, TaskId, TaskQueue};
/// let task = Task::new(TaskId::new(1).unwrap(), None::<fn()>);
/// TaskQueue::new(0).push(task).unwrap();
/// ```
///
/// Finished:
///
/// ```compile_fail,E0382
/// use millpond::{Task, TaskId, TaskQueue};
/// let task = Task::new(TaskId::new(1).unwrap(), || {});
/// task.run();
/// TaskQueue::new(0).push(task).unwrap();
/// ```
mod an_invalid_task_cannot_be_queued {}

/// ```
/// # use {millpond::StdPlatform, millpond_core::{Config, Scheduler}};
/// static POOL: Scheduler<StdPlatform, 1, 1, 16> = Scheduler::new(StdPlatform, Config::new());
/// let captured = [0_u8; 16];
/// let _ = POOL.post(move || println!("{captured:?}"));
/// ```
///
/// A byte too large:
///
/// ```compile_fail,E0080
/// # use {millpond::StdPlatform, millpond_core::{Config, Scheduler}};
/// static POOL: Scheduler<StdPlatform, 1, 1, 16> = Scheduler::new(StdPlatform, Config::new());
/// let captured = [0_u8; 17];
/// let _ = POOL.post(move || println!("{captured:?}"));
/// ```
///
/// Small enough, but over-aligned:
///
/// ```compile_fail,E0080
/// # use {millpond::StdPlatform, millpond_core::{Config, Scheduler}};
/// # #[derive(Debug)] #[repr(align(16))] struct Aligned(u8);
/// static POOL: Scheduler<StdPlatform, 1, 1, 16> = Scheduler::new(StdPlatform, Config::new());
/// let captured = Aligned(0);
/// let _ = POOL.post(move || println!("{captured:?}"));
/// ```
mod a_static_scheduler_takes_only_closures_that_fit {}

/// ```
/// # use {millpond::StdPlatform, millpond_core::{Config, ResultSlot, Scheduler}};
/// # static POOL: Scheduler<StdPlatform, 1, 1> = Scheduler::new(StdPlatform, Config::new());
/// static SLOT: ResultSlot<StdPlatform, u8> = ResultSlot::new();
/// std::mem::forget(POOL.submit(&SLOT, || 7));
/// ```
///
/// ```compile_fail,E0597
/// # use {millpond::StdPlatform, millpond_core::{Config, ResultSlot, Scheduler}};
/// # static POOL: Scheduler<StdPlatform, 1, 1> = Scheduler::new(StdPlatform, Config::new());
/// let slot: ResultSlot<StdPlatform, u8> = ResultSlot::new();
/// std::mem::forget(POOL.submit(&slot, || 7));
/// ```
mod a_result_slot_cannot_live_on_the_stack {}

/// ```
/// # use {millpond::StdPlatform, millpond_core::{Config, Scheduler}, std::time::Duration};
/// static POOL: Scheduler<StdPlatform, 1, 1, 16, 1> = Scheduler::new(StdPlatform, Config::new());
/// let _ = POOL.post_after(Duration::ZERO, || ());
/// ```
///
/// ```compile_fail,E0080
/// # use {millpond::StdPlatform, millpond_core::{Config, Scheduler}, std::time::Duration};
/// static POOL: Scheduler<StdPlatform, 1, 1, 16, 0> = Scheduler::new(StdPlatform, Config::new());
/// let _ = POOL.post_after(Duration::ZERO, || ());
/// ```
mod timed_work_needs_a_timer_slot {}

/// ```
/// let shared = std::sync::Arc::new(7);
/// millpond::ThreadPool::new(1).submit(move || *shared);
/// ```
///
/// Not `Send`:
///
/// ```compile_fail,E0277
/// let shared = std::rc::Rc::new(7);
/// millpond::ThreadPool::new(1).submit(move || *shared);
/// ```
///
/// Borrowed:
///
/// ```compile_fail,E0373
/// let shared = std::sync::Arc::new(7);
/// millpond::ThreadPool::new(1).submit(|| *shared);
/// ```
mod a_task_must_be_send_and_own_its_captures {}
