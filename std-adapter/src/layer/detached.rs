//! Jobs that nobody waits for. Each is one entry in the pool's queues.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::abort;
use std::sync::Arc;

use super::job::{self, KEPT_JOBS, Order};
use crate::platform::checked::{self, Forker};
use crate::sync::Mutex;
use crate::task::Inline;
use crate::{Panic, Spawner};

type Spawned = Arc<Mutex<VecDeque<(Inline, Order)>>>;

thread_local! {
    /// The jobs that this worker has spawned, and that have yet to start.
    static SPAWNED: Spawned = Arc::default();
}

pub(super) fn spawn(spawner: &Spawner, order: Order, f: impl FnOnce() + Send + 'static) {
    let job = wrap(spawner.clone(), f);
    if spawner.pool.is_on_worker()
        && let Ok(spawned) = SPAWNED.try_with(Arc::clone)
    {
        // Begun work starts oldest first, so the entry chooses its job only when it runs.
        let job = Inline::boxing(job);
        spawned.with(|jobs| jobs.push_back((job, order)));
        job::queue(spawner, move || run_next(&spawned));
    } else {
        job::queue(spawner, job);
    }
}

/// A job that calls `f` as work of `spawner`, and reports its panic.
pub(super) fn wrap<F: FnOnce() + Send>(spawner: Spawner, f: F) -> impl FnOnce() + Send + use<F> {
    let forker = Forker::here();
    move || {
        job::enter(&spawner, None, |_| {
            if let Err(payload) = forker.run_fork(|| catch_unwind(AssertUnwindSafe(f))) {
                report(&spawner, Panic::from(payload));
            }
        });
    }
}

#[cold]
fn report(spawner: &Spawner, panic: Panic) {
    let has_hook = spawner.pool.has_panic_hook();
    checked::panic_caught(&panic);
    spawner.pool.report(panic);
    if !has_hook && !checked::is_in_run() {
        abort();
    }
}

/// Runs the oldest job, unless the caller spawned the newest as `Lifo`.
fn run_next(spawned: &Spawned) {
    let is_own = SPAWNED.try_with(|own| Arc::ptr_eq(own, spawned)) == Ok(true);
    let next = spawned.with(|jobs| {
        if jobs.len() == 1 {
            jobs.shrink_to(KEPT_JOBS);
        }
        match jobs.back() {
            Some((_, Order::Lifo)) if is_own => jobs.pop_back(),
            _ => jobs.pop_front(),
        }
    });
    let (job, _) = next.expect("there is one entry for each job");
    job.call();
}
