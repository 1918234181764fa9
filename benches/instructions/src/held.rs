//! A pool on which one thread runs at a time, so that a count does not depend on the schedule.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use millpond::{Builder, TaskError, TaskOptions, ThreadPool, WorkerId};

use crate::callgrind;

/// Enough that what happens once in a row vanishes from the figure for one task.
pub const TASKS: usize = 200_000;

pub const FIRST: WorkerId = WorkerId::from_index(0);

static LEFT: AtomicUsize = AtomicUsize::new(TASKS);
static FINISHED: Barrier = Barrier::new(2);

/// Tasks do not end in the order they were posted, so each checks whether it is the last.
#[inline]
pub fn task() {
    let left = LEFT.load(Relaxed) - 1;
    LEFT.store(left, Relaxed);
    if left == 0 {
        finish();
    }
}

#[cold]
fn finish() {
    callgrind::toggle();
    FINISHED.wait();
}

/// Threads that start side by side leave holes, which would change the path through `malloc`.
fn fill_heap_holes() {
    (0..50_000).for_each(|_| _ = black_box(Box::leak(Box::new(0_u8))));
}

/// A pool whose workers are all inside a task. Only the first is ever let out.
pub struct Held {
    pub pool: &'static ThreadPool,
    gate: mpsc::Sender<()>,
}

impl Held {
    pub fn new(workers: usize) -> Self {
        Self::after(workers, |_| ())
    }

    /// `history` posts what the first worker is to run before it is held.
    pub fn after(workers: usize, history: impl FnOnce(&ThreadPool)) -> Self {
        Self::start(ThreadPool::builder(), workers, history)
    }

    /// One worker, with other settings.
    pub fn built(builder: Builder) -> Self {
        Self::start(builder, 1, |_| ())
    }

    fn start(builder: Builder, workers: usize, history: impl FnOnce(&ThreadPool)) -> Self {
        // A worker starts once its tasks are queued, or its state would depend on how long it idled.
        let starts: &[Barrier] = Vec::from_iter((0..workers).map(|_| Barrier::new(2))).leak();
        let builder = builder
            .thread_count(workers)
            .on_thread_start(|worker| _ = starts[worker.index()].wait());
        // Leaked, since a drop would wait for the workers.
        let pool = Box::leak(Box::new(builder.build().unwrap()));
        history(pool);

        let (arrive, arrivals) = mpsc::channel();
        let (gate, opened) = mpsc::channel();
        let mut opened = Some(opened);
        for worker in (0..workers).map(WorkerId::from_index) {
            let (arrive, opened) = (arrive.clone(), opened.take());
            let hold = move || {
                arrive.send(()).unwrap();
                if opened.is_some_and(|opened| opened.recv().is_ok()) {
                    return callgrind::toggle();
                }
                loop {
                    thread::park();
                }
            };
            pool.post_with(worker, hold).unwrap();
            starts[worker.index()].wait();
            arrivals.recv().unwrap();
        }
        fill_heap_holes();
        Self { pool, gate }
    }

    /// Left to itself it would start during the count, at a moment of valgrind's choosing.
    pub fn start_alarm_thread(&self) {
        let soon = || TaskOptions::new().deadline_in(Duration::from_millis(50));
        // Only that thread can wake an await that is pending here.
        loop {
            let (mut handle, mut polls) = (self.pool.submit_with(soon(), || ()), 0);
            let counting = poll_fn(|context| {
                polls += 1;
                Pin::new(&mut handle).poll(context)
            });
            assert_eq!(block_on(counting), Err(TaskError::Expired));
            if polls > 1 {
                return;
            }
        }
    }

    /// Posts every task, with no options.
    pub fn fill(&self) {
        (0..TASKS).for_each(|_| self.pool.post(task).unwrap());
    }

    pub fn fill_with(&self, options: impl Fn() -> TaskOptions) {
        (0..TASKS).for_each(|_| self.pool.post_with(options(), task).unwrap());
    }

    /// Counts what the first worker does from leaving the gate until it is in the last task.
    pub fn count_run(&self) {
        self.gate.send(()).unwrap();
        FINISHED.wait();
    }
}
