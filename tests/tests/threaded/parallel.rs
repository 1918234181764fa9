//! Parallel loops.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::{TaskError, ThreadPool};
use millpond_tests::{DropCounter, Gate, Log, occupy, watchdog};

/// Either side of one chunk, and of one item for each of three workers' chunks.
const LENGTHS: [usize; 8] = [0, 1, 2, 95, 96, 97, 1000, 10_007];

#[test]
fn parallel_for_visits_each_index_once() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    for len in LENGTHS {
        for start in [0, 7, usize::MAX - len] {
            let visited = Log::new();
            pool.parallel_for(start..start + len, |index| visited.push(index))
                .unwrap();
            let mut visited = visited.take();
            visited.sort_unstable();
            assert_eq!(visited, Vec::from_iter(start..start + len));
        }
    }
    let backwards = std::ops::Range { start: 9, end: 3 };
    assert_eq!(pool.parallel_for(backwards, |_| unreachable!()), Ok(()));
}

#[test]
fn a_loop_uses_every_worker_at_once() {
    let _watchdog = watchdog();
    let (pool, gate) = (ThreadPool::new(3), Gate::new());
    let wait = gate.waiter();
    std::thread::scope(|threads| {
        threads.spawn(|| pool.parallel_for(0..3, |_| wait()).unwrap());
        gate.wait_for(3);
        gate.open();
    });
}

#[test]
fn parallel_map_keeps_order_and_may_borrow_from_its_items() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    for len in LENGTHS {
        let items = Vec::from_iter((0..len).map(|n| n.to_string()));
        assert_eq!(pool.parallel_map(&items, String::as_str).unwrap(), items);
        assert_eq!(pool.parallel_map(&items, String::clone).unwrap(), items);
        assert_eq!(pool.parallel_map(&items, |_| ()).unwrap().len(), len);
    }
}

#[test]
fn parallel_map_drops_each_value_once_whether_or_not_it_fails() {
    let _watchdog = watchdog();
    let (pool, items) = (ThreadPool::new(3), Vec::from_iter(0..1000));
    let drops = DropCounter::new();
    let values = pool.parallel_map(&items, |_| drops.token());
    assert_eq!(drops.count(), 0);
    drop(values);
    assert_eq!(drops.count(), 1000);

    let (drops, made) = (DropCounter::new(), AtomicUsize::new(0));
    let failed = pool.parallel_map(&items, |&item| {
        assert!(item != 500, "bad item");
        made.fetch_add(1, SeqCst);
        drops.token()
    });
    assert_eq!(failed.unwrap_err(), TaskError::Panicked("bad item".into()));
    assert_eq!(drops.count(), made.load(SeqCst));
}

#[test]
fn parallel_reduce_equals_the_serial_fold_with_the_initial_value_used_once() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    let (map, join) = (|n: &usize| format!("{n},"), |a: String, b: String| a + &b);
    for len in LENGTHS {
        let items = Vec::from_iter(0..len);
        let serial = items.iter().map(map).fold("start:".to_owned(), join);
        assert_eq!(
            pool.parallel_reduce(&items, "start:".to_owned(), map, join),
            Ok(serial)
        );
    }
}

#[test]
fn a_panic_while_combining_is_an_error_wherever_it_happens() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    for len in [1, 33] {
        let reduced = pool.parallel_reduce(&vec![0; len], 0, |&n| n, |_, _| panic!("no"));
        assert_eq!(reduced, Err(TaskError::Panicked("no".into())));
    }
}

#[test]
fn loops_nest_on_one_thread() {
    let _watchdog = watchdog();
    let (pool, rows) = (ThreadPool::new(1), [[1, 2, 3], [4, 5, 6]]);
    let sum = |row: &[i32; 3]| pool.parallel_reduce(row, 0, |&n| n, |a, b| a + b).unwrap();
    assert_eq!(pool.parallel_map(&rows, sum), Ok(vec![6, 15]));
}

#[test]
fn a_full_or_stopped_pool_leaves_the_loop_to_its_caller() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let pool = builder.build().unwrap();
    let gate = occupy(&pool);
    pool.post(|| ()).unwrap();
    assert_eq!(pool.parallel_map(&[1, 2, 3], |n| n * 2), Ok(vec![2, 4, 6]));
    gate.open();
    pool.shutdown();
    assert_eq!(pool.parallel_map(&[1, 2, 3], |n| n * 2), Ok(vec![2, 4, 6]));
}

#[test]
fn a_cleared_chunk_fails_the_loop() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    // The only worker owns the loop, so every chunk is queued before the first one runs.
    let mut mapped = None;
    let run = || mapped = Some(pool.parallel_map(&[1, 2, 3], |_| pool.clear().to_string()));
    pool.scope(|scope| scope.spawn(run)).unwrap();
    assert_eq!(mapped, Some(Err(TaskError::Cancelled)));
}
