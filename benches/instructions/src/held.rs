//! A pool on which one thread runs at a time, so that a count does not depend on the schedule.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use millpond::{Builder, ThreadPool, WorkerId};

use crate::callgrind::{counted, toggle};

/// The tasks that are queued at once. Later batches reuse the first one's memory, as in a running service.
pub const BATCH: usize = 2000;
/// Enough that what happens only once vanishes from the figure for one task.
pub const BATCHES: usize = 40;

static LEFT: AtomicUsize = AtomicUsize::new(BATCH);
static GATE: Barrier = Barrier::new(2);

/// The body of every task. The last of a batch holds the worker until the next batch is queued.
#[inline]
pub fn task() {
    let left = LEFT.load(Relaxed) - 1;
    LEFT.store(left, Relaxed);
    if left == 0 {
        toggle();
        wait_for_batch();
    }
}

#[cold]
fn wait_for_batch() {
    LEFT.store(BATCH, Relaxed);
    GATE.wait();
    GATE.wait();
    toggle();
}

/// A pool whose workers are all inside a task. Only the first is ever let out.
pub struct Held {
    pub pool: &'static ThreadPool,
}

impl Held {
    /// `history` uses the pool before its workers are held.
    pub fn new(builder: Builder, history: impl FnOnce(&ThreadPool)) -> Self {
        // Leaked, since a drop would wait for the workers.
        let pool = Box::leak(Box::new(builder.build().unwrap()));
        history(pool);
        for worker in (1..pool.thread_count()).map(WorkerId::from_index) {
            let hold = || {
                GATE.wait();
                loop {
                    thread::park();
                }
            };
            pool.post_with(worker, hold).unwrap();
            GATE.wait();
        }
        pool.post_with(WorkerId::from_index(0), wait_for_batch)
            .unwrap();
        GATE.wait();
        // Threads that start side by side leave holes, which would change the path through `malloc`.
        (0..20_000).for_each(|_| _ = black_box(Box::leak(Box::new(0_u8))));
        Self { pool }
    }

    /// Counts `queue`, which leads to one batch of calls of [`task`], and then the worker that runs them.
    pub fn count_batches(&self, mut queue: impl FnMut()) {
        for _ in 0..BATCHES {
            counted(&mut queue);
            GATE.wait();
            GATE.wait();
        }
    }

    /// Counts `start`, which is given each task's place in its batch, and the run of each task.
    pub fn count(&self, start: impl Fn(usize)) {
        self.count_batches(|| (0..BATCH).for_each(&start));
    }
}
