//! Each closure sees an index below the thread count, which no other computing thread has.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::thread::sleep;
use millpond::{Priority, RejectionPolicy, ThreadPool, blocking};
use rayon::prelude::*;

use crate::{check, rayon_pool};

const MS: Duration = Duration::from_millis(1);

struct Buffers(Vec<AtomicBool>);

impl Buffers {
    fn new(pool: &ThreadPool) -> Self {
        Self::with_count(pool.install(rayon::current_num_threads))
    }

    fn with_count(count: usize) -> Self {
        Self(Vec::from_iter((0..count).map(|_| AtomicBool::new(false))))
    }

    fn compute(&self, time: Duration) {
        let buffer = &self.0[rayon::current_thread_index().unwrap()];
        assert!(!buffer.swap(true, SeqCst), "two threads have one index");
        sleep(time);
        buffer.store(false, SeqCst);
    }

    fn iterate(&self, time: Duration) {
        (0..6).into_par_iter().for_each(|_| self.compute(time));
    }
}

#[test]
fn when_closures_block_and_spares_take_over() {
    check(|| {
        let pool = ThreadPool::new(2);
        let buffers = Buffers::new(&pool);
        let item = |n: u32| {
            buffers.compute(MS);
            blocking(|| sleep(n * MS / 2));
            buffers.compute(MS);
        };
        let spawn = || rayon::scope(|it| (0..4).for_each(|n| it.spawn(move |_| item(n))));
        let ended = pool.scope(|tasks| {
            tasks.spawn(|| (0..6).into_par_iter().for_each(item));
            tasks.spawn(spawn);
            tasks.spawn(|| blocking(|| buffers.iterate(MS)));
            tasks.spawn(|| {
                blocking(|| sleep(MS));
                buffers.iterate(MS);
            });
        });
        ended.unwrap();
    });
}

#[test]
fn when_tasks_are_parked_too_long() {
    check(|| {
        let pool = ThreadPool::new(2);
        let buffers = Buffers::new(&pool);
        let ended = pool.scope(|tasks| {
            tasks.spawn(|| buffers.iterate(25 * MS));
            sleep(MS);
            for _ in 0..3 {
                tasks.spawn_with(Priority::High, || buffers.iterate(15 * MS));
            }
        });
        ended.unwrap();
    });
}

#[test]
fn in_a_task_that_runs_on_its_submitter() {
    check(|| {
        let pool = ThreadPool::new(2);
        let group = pool.group().max_queue_size(1);
        let group = group
            .rejection_policy(RejectionPolicy::CallerRuns)
            .build()
            .unwrap();
        let buffers = std::sync::Arc::new(Buffers::new(&pool));
        let tasks = [(); 4].map(|()| {
            let buffers = buffers.clone();
            group.submit(move || buffers.iterate(MS))
        });
        assert_eq!(tasks.map(|it| it.join().is_ok()), [true; 4]);
        assert!(pool.metrics().caller_runs > 0);
    });
}

#[test]
fn a_join_keeps_its_index_while_other_tasks_wait() {
    check(|| {
        let pool = ThreadPool::new(2);
        let buffers = Buffers::new(&pool);
        let ended = pool.scope(|tasks| {
            tasks.spawn(|| {
                let before = rayon::join(
                    || (sleep(MS), rayon::current_thread_index()).1,
                    || sleep(9 * MS),
                )
                .0;
                assert_eq!(rayon::current_thread_index(), before);
            });
            sleep(MS / 2);
            (0..3).for_each(|_| tasks.spawn(|| buffers.iterate(MS)));
        });
        ended.unwrap();
    });
}

#[test]
fn in_a_pool_from_rayons_builder_it_is_the_threads_own() {
    check(|| {
        let (pool, other) = (rayon_pool(3), ThreadPool::new(1));
        let item = |_| {
            other.submit(|| sleep(MS)).join().unwrap();
            let own = millpond::this_worker::id().map(|it| it.index());
            assert_eq!(rayon::current_thread_index(), own);
            assert!(own < Some(rayon::current_num_threads()));
        };
        pool.install(|| (0..8).into_par_iter().for_each(item));
        let same = pool.broadcast(|it| rayon::current_thread_index() == Some(it.index()));
        assert_eq!(same, [true; 3]);
    });
}

#[test]
fn when_tenants_take_turns_with_nested_calls() {
    let runner = millpond::mock::Runner::new().spurious_wakes(true);
    runner.explore(0..30, |mock| {
        let builder = ThreadPool::builder().thread_count(3);
        let pool = builder.build_on(mock.clone()).unwrap();
        let buffers = std::sync::Arc::new(Buffers::with_count(4));
        let tasks = [1, 2, 3].map(|n| {
            let (tenant, buffers) = (
                pool.group().weight(n).max_running(n as usize),
                buffers.clone(),
            );
            tenant.build().unwrap().submit(move || {
                let job = |_: &rayon::Scope<'_>| buffers.iterate(MS);
                (0..2)
                    .into_par_iter()
                    .for_each(|_| rayon::scope(|it| (0..2).for_each(|_| it.spawn(job))));
            })
        });
        assert_eq!(tasks.map(|it| it.join()), [Ok(()), Ok(()), Ok(())]);
    });
}
