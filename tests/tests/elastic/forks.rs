//! Forks, loops, pipelines and scopes, on threads that the pool was not built with.

use std::convert::Infallible;
use std::sync::{Barrier, Mutex};

use millpond::{Priority, Spawner, ThreadPool, blocking, mock, this_worker};
use millpond_tests::{Gate, millis, occupy, occupy_worker, pinned, settle, watchdog};

use crate::common::{Roll, blocked_at, threads};

/// Each calls the closure twice, in parallel if it can.
type Pair = fn(&Spawner, &(dyn Fn() + Sync));

const PAIRS: [Pair; 3] = [
    |_, half| _ = millpond::join(half, half),
    |pool, half| pool.parallel_for(0..2, |_| half()).unwrap(),
    |pool, half| {
        let sink = |()| Ok::<_, Infallible>(());
        pool.pipeline(0..2).run(|_| half(), sink).unwrap();
    },
];

/// Ends only if two threads take a half each, and gives the lower of their ids. Any wait may start a
/// spare, so which two they are is not fixed.
fn meet(pair: Pair) -> u32 {
    let (both, ids) = (Barrier::new(2), Mutex::new(Vec::new()));
    pair(&Spawner::current().unwrap(), &|| {
        ids.lock().unwrap().push(this_worker::id().unwrap().get());
        both.wait();
    });
    let ids = ids.into_inner().unwrap();
    assert_ne!(ids[0], ids[1]);
    ids[0].min(ids[1])
}

#[test]
fn added_threads_share_parallel_work() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let _busy = occupy(&pool);
    pool.set_thread_count(3).unwrap();
    let group = pool.group().weight(1).build().unwrap();
    for spawner in [pool.spawner(), group.spawner()] {
        for pair in PAIRS {
            assert!(spawner.submit(move || meet(pair)).join().unwrap() >= 2);
        }
    }
}

#[test]
fn spares_share_parallel_work() {
    let _watchdog = watchdog();
    let (pool, gate) = (ThreadPool::new(2), Gate::new());
    (1..=2).for_each(|n| pool.post_with(pinned(n), blocked_at(&gate)).unwrap());
    gate.wait_for(2);
    for pair in PAIRS {
        assert!(pool.submit(move || meet(pair)).join().unwrap() >= 3);
    }
}

#[test]
fn parallel_work_inside_blocking_is_shared_with_a_spare() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let _busy = occupy_worker(&pool, 2);
    for pair in PAIRS {
        let task = pool.submit_with(pinned(1), move || blocking(|| meet(pair)));
        assert_eq!(task.join(), Ok(1));
    }
}

#[test]
fn forks_that_block_overlap_and_outlast_a_shrink() {
    fn leaves(depth: u32, wait: &(dyn Fn() + Sync)) -> u32 {
        if depth == 0 {
            blocking(wait);
            return 1;
        }
        let (left, right) = millpond::join(|| leaves(depth - 1, wait), || leaves(depth - 1, wait));
        left + right
    }

    mock::explore(0..30, |platform| {
        let (roll, clock) = (Roll::default(), platform.clone());
        let pool = roll
            .taken_by(threads(3))
            .build_on(platform.clone())
            .unwrap();
        let tree = pool.submit(move || leaves(3, &|| clock.sleep(millis(100))));
        pool.set_thread_count(1).unwrap();
        assert_eq!(tree.join(), Ok(8));
        assert!(platform.elapsed() < millis(200), "{:?}", platform.elapsed());
        platform.sleep(millis(11_000));
        assert_eq!(roll.live(), [1, 2, 3]);
    });
}

#[test]
fn a_chain_of_scoped_handles_passes_from_spare_to_spare() {
    const LINKS: usize = 20_000;
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let read = || {
        Spawner::current().unwrap().scope(|scope| {
            let mut last = scope.submit(|| 0);
            for _ in 0..LINKS {
                last = scope.submit(move || last.join().unwrap() + 1);
            }
            last.join()
        })
    };
    assert_eq!(
        pool.submit_with(Priority::High, read).join(),
        Ok(Ok(Ok(LINKS)))
    );
    settle(&pool);
}
