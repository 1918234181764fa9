//! Urgent tasks behind long jobs, which end only once the urgent tasks have run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, RwLock};
use std::thread;
use std::time::Duration;

use millpond::{Builder, Priority, Spawner, checkpoint};

/// Ends only if the jobs give way, and one that has done so with a lock held runs again.
pub fn give_way(builder: Builder) {
    let pool = builder.build().unwrap();
    let (batch, urgent) = if fastrand::bool() {
        (pool.with(Priority::Low), pool.with(Priority::High))
    } else {
        let tenant = || pool.group().weight(fastrand::u32(1..10)).build().unwrap();
        (tenant().spawner(), tenant().spawner())
    };
    let (is_served, lock) = (AtomicBool::new(false), Mutex::new(()));
    let job = || {
        let here = Spawner::current().unwrap();
        while !is_served.load(Relaxed) {
            let _guard = fastrand::bool().then(|| lock.lock().unwrap());
            match fastrand::u8(0..3) {
                0 => checkpoint().unwrap(),
                1 => _ = millpond::join(thread::yield_now, thread::yield_now),
                _ => here.parallel_for(0..4, |_| thread::yield_now()).unwrap(),
            }
        }
    };
    behind_jobs(&batch, job, || {
        urgent.install(|| {
            is_served.store(true, Relaxed);
            drop(lock.lock().unwrap());
        });
    });
}

/// Ends only if an urgent task starts beside jobs that reach no yield point.
pub fn overtake(builder: Builder) {
    let wait = Duration::from_micros(fastrand::u64(0..500));
    let pool = builder.overtake_after(wait).build().unwrap();
    let gate = RwLock::new(());
    let closed = gate.write().unwrap();
    let job = || drop(gate.read().unwrap());
    behind_jobs(&pool.with(Priority::Low), job, || {
        let urgent = pool.submit_with(Priority::High, millpond::this_worker::id);
        let worker = urgent.join().unwrap().unwrap();
        assert!(worker.index() >= pool.thread_count(), "no spare overtook");
        drop(closed);
    });
}

/// Calls `meanwhile` once every worker is inside `job`.
fn behind_jobs(spawner: &Spawner, job: impl Fn() + Sync, meanwhile: impl FnOnce()) {
    let everyone = Barrier::new(spawner.thread_count() + 1);
    let result = spawner.scope(|scope| {
        for _ in 0..spawner.thread_count() {
            scope.spawn(|| {
                everyone.wait();
                job();
            });
        }
        everyone.wait();
        meanwhile();
    });
    result.unwrap();
}
