//! Getting a job to a worker, as begun work, and running it there.

use std::process::abort;
use std::sync::Arc;

use super::fixed::{FixedPool, Thread};
use crate::observe::Span;
use crate::scheduler::{context, numbers};
use crate::task::{Inline, Job};
use crate::{Spawner, fork};

/// In which order a worker runs the jobs that it has spawned. It takes other threads' oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The newest first, which keeps a recursion's memory small.
    Lifo,
    /// The oldest first.
    Fifo,
}

/// The jobs that an empty list keeps memory for: 64 KiB.
pub(super) const KEPT_JOBS: usize = 1024;

/// Has a worker call `job`, with the priority of `spawner` and in its group. If that pool closes first,
/// the job gets a pool of its own.
pub(super) fn queue(spawner: &Spawner, job: impl FnOnce() + Send + 'static) {
    /// A pool drops begun work only when it has closed.
    struct MustRun<F: FnOnce() + Send + 'static>(Option<F>);

    impl<F: FnOnce() + Send> MustRun<F> {
        fn run(mut self) {
            self.0.take().expect("only a drop takes it")();
        }
    }

    impl<F: FnOnce() + Send> Drop for MustRun<F> {
        fn drop(&mut self) {
            if let Some(job) = self.0.take() {
                run_on_own_pool(Inline::boxing(job));
            }
        }
    }

    let job = MustRun(Some(job));
    queue_begun(spawner, Inline::boxing(|| job.run()));
}

fn queue_begun(spawner: &Spawner, job: Inline) {
    let rank = spawner.origin().rank;
    (spawner.pool).queue_begun(spawner.group.as_ref(), rank, Job::Inline(job));
}

#[cold]
fn run_on_own_pool(job: Inline) {
    let (pool, threads) = FixedPool::new(1, None, None);
    queue_begun(&pool.0, job);
    for thread in threads {
        // To unwind would leave jobs behind that borrow from the caller's stack.
        Thread::spawn(None, None, || thread.run()).unwrap_or_else(|_| abort());
    }
}

/// Has each thread that the pool was built with call the job at its index, outside any group. If the
/// threads cannot be addressed, any will do. `make` is given the spawner that a job is to [`enter`].
pub(super) fn broadcast<J, F: FnOnce() + Send + 'static>(
    spawner: &Spawner,
    will_wait: bool,
    jobs: impl Iterator<Item = J>,
    make: impl Fn(Spawner, J) -> F,
) {
    let pool = &spawner.pool;
    let Some(hold) = pool.hold_open().filter(|_| pool.has_inboxes()) else {
        return jobs.for_each(|job| queue(spawner, make(spawner.clone(), job)));
    };
    let (spawner, hold) = (spawner.in_group(None), Arc::new(hold));
    let jobs = Vec::from_iter(jobs.map(|job| {
        let (job, hold) = (make(spawner.clone(), job), Arc::clone(&hold));
        Inline::boxing(move || {
            job();
            drop(hold);
        })
    }));
    pool.send_to_all(spawner.origin().rank, will_wait, jobs);
}

/// On a worker, calls `run` numbered, as a part of the work of `spawner`, and passes it `spawner`. If
/// that pool has closed and the job is on a [pool of its own](run_on_own_pool), it passes that one.
pub(super) fn enter(spawner: &Spawner, span: Option<&Span>, run: impl FnOnce(&Spawner)) {
    let own_pool = context::with(|context| {
        let pool = &context.local.expect("a job is run by a worker").pool;
        (!Arc::ptr_eq(pool, &spawner.pool)).then(|| Spawner::new(Arc::clone(pool)))
    });
    let spawner = own_pool.as_ref().unwrap_or(spawner);
    fork::as_part_of(spawner.origin(), span, || {
        numbers::numbered(|| run(spawner))
    });
}
