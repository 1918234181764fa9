//! What the hosted pool asks of the allocator.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use millpond::{Builder, Priority, TaskOptions, ThreadPool};
use millpond_tests::{
    DropCounter, Ledger, Log, PATIENCE, eventually, occupy, pinned, settle, watchdog,
};

const MIB: isize = 1 << 20;

/// Builds a pool, and a ledger of what its workers and the calling thread allocate.
pub fn counted(builder: Builder) -> (ThreadPool, &'static Ledger) {
    let ledger: &Ledger = Box::leak(Box::default());
    ledger.enrol();
    let pool = builder.on_thread_start(move |_| ledger.enrol()).build();
    (pool.unwrap(), ledger)
}

/// The allocations made by a round of 200 calls of `send`, once earlier rounds have warmed the pool.
fn steady_allocations(send: impl Fn(&ThreadPool)) -> usize {
    steady_allocations_in_rounds_of(200, send)
}

fn steady_allocations_in_rounds_of(calls: usize, send: impl Fn(&ThreadPool)) -> usize {
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(1));
    let round = || {
        let gate = occupy(&pool);
        let before = ledger.allocations();
        (0..calls).for_each(|_| send(&pool));
        gate.open();
        settle(&pool);
        ledger.allocations() - before
    };
    // A thread allocates the first time that it has to park, and under load no early round may make it.
    pool.post(|| thread::sleep(Duration::from_millis(50)))
        .unwrap();
    settle(&pool);
    (0..8).for_each(|_| _ = round());
    (0..8).map(|_| round()).max().unwrap()
}

#[test]
fn posting_a_closure_of_48_bytes_allocates_nothing() {
    let _watchdog = watchdog();
    let words = [7_u64; 6];
    let task = move || _ = black_box(words);
    assert_eq!(size_of_val(&task), 48);
    assert_eq!(steady_allocations(|pool| pool.post(task).unwrap()), 0);
    let options = pinned(1).priority(Priority::High);
    let with_options = |pool: &ThreadPool| pool.try_post(options.clone(), task).unwrap();
    assert_eq!(steady_allocations(with_options), 0);
}

#[test]
fn a_backlog_of_ten_thousand_posts_reuses_its_storage() {
    let _watchdog = watchdog();
    let post = |pool: &ThreadPool| pool.post(|| ()).unwrap();
    assert_eq!(steady_allocations_in_rounds_of(10_000, post), 0);
}

#[test]
fn submitting_allocates_once() {
    let _watchdog = watchdog();
    let words = [7_u64; 5];
    let submit = |pool: &ThreadPool| drop(pool.submit(move || [words; 20]));
    assert_eq!(steady_allocations(submit), 200);
}

#[test]
fn a_large_closure_costs_one_allocation_with_or_without_a_handle() {
    let _watchdog = watchdog();
    let words = [7_u64; 100];
    let post = |pool: &ThreadPool| pool.post(move || _ = black_box(words)).unwrap();
    assert_eq!(steady_allocations(post), 200);
    let submit = |pool: &ThreadPool| drop(pool.submit(move || words));
    assert_eq!(steady_allocations(submit), 200);
}

#[test]
fn deadlines_and_small_results_allocate_for_a_burst_and_not_for_each_task() {
    let _watchdog = watchdog();
    let (words, options) = ([7_u64; 2], TaskOptions::new().deadline_in(PATIENCE));
    let task = move || _ = black_box(words);
    let post = |pool: &ThreadPool| pool.post_with(options.clone(), task).unwrap();
    let submit = |pool: &ThreadPool| drop(pool.submit_with(options.clone(), move || words));
    let allocations = [steady_allocations(post), steady_allocations(submit)];
    assert!(allocations.iter().all(|&it| it < 30), "{allocations:?}");
}

#[test]
fn large_and_over_aligned_closures_run_intact_and_are_dropped_once() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(16))]
    struct SmallButAligned(u8);
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn check<T: Copy + PartialEq + std::fmt::Debug + Send + 'static>(value: T) {
        let (pool, drops, seen) = (ThreadPool::new(1), DropCounter::new(), Log::new());
        let task = || {
            let (token, seen) = (drops.token(), seen.clone());
            move || {
                seen.push((value, black_box(&raw const value).is_aligned()));
                drop(token);
            }
        };
        let gate = occupy(&pool);
        pool.post(task()).unwrap();
        assert_eq!(pool.clear(), 1);
        pool.post(task()).unwrap();
        let returned = pool.submit(move || value);
        pool.stop();
        pool.post(task()).unwrap_err().into_inner()();
        gate.open();
        assert_eq!(returned.join(), Ok(value));
        assert_eq!((seen.take(), drops.count()), (vec![(value, true); 2], 3));
    }

    let _watchdog = watchdog();
    check(());
    // With the task's two pointers, these lie either side of the 48 bytes stored inline.
    check([1_u8; 32]);
    check([2_u8; 33]);
    check([3_u8; 4_096]);
    check(SmallButAligned(4));
    check(Aligned(5));
}

#[test]
fn a_huge_bound_reserves_nothing() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(2);
    let (pool, ledger) = counted(builder.max_queue_size(usize::MAX));
    pool.submit(|| {}).join().unwrap();
    assert!(ledger.live_bytes() < MIB, "{ledger:?}");
}

#[test]
fn memory_comes_back_once_a_burst_has_drained_or_been_cleared() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(2));
    let start = ledger.live_bytes();
    for clear in [false, true] {
        let gate = occupy(&pool);
        for n in 0..150_000 {
            let priority = [Priority::Low, Priority::Normal, Priority::High][n % 3];
            pool.post_with(priority, || {}).unwrap();
        }
        assert!(
            ledger.live_bytes() - start > 4 * MIB,
            "the burst is too small"
        );
        if clear {
            pool.clear();
        }
        gate.open();
        settle(&pool);
        eventually("memory comes back", || {
            ledger.live_bytes() - start <= 2 * MIB
        });
    }
}

#[test]
fn cancelled_tasks_do_not_pile_up_behind_a_busy_worker() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(1));
    let _gate = occupy(&pool);
    // A live task stays at each end, so trimming the ends of the queue is not enough.
    pool.post(|| {}).unwrap();
    let mut newest = pool.submit(|| {});
    let start = ledger.live_bytes();
    for _ in 0..50_000 {
        assert!(std::mem::replace(&mut newest, pool.submit(|| {})).cancel());
    }
    assert!(ledger.live_bytes() - start < MIB / 4, "{ledger:?}");
}

#[test]
fn a_dropped_pool_leaks_nothing() {
    static RAN: AtomicUsize = AtomicUsize::new(0);

    let _watchdog = watchdog();
    let ledger: &Ledger = Box::leak(Box::default());
    ledger.enrol();
    let life = |tasks| {
        let before = ledger.live_bytes();
        let builder = ThreadPool::builder().thread_count(1);
        let pool = builder
            .on_thread_start(move |_| ledger.enrol())
            .build()
            .unwrap();
        let gate = occupy(&pool);
        for _ in 0..tasks {
            let large = [1_usize; 32];
            pool.post(move || _ = RAN.fetch_add(large.len(), SeqCst))
                .unwrap();
            drop(pool.submit(move || large.to_vec()));
            drop(pool.submit(move || large).cancel_on_drop());
        }
        drop((gate, pool));
        ledger.live_bytes() - before
    };
    // A thread's start-up is partly outside the ledger, so compare a long life with a short one.
    life(1);
    assert!(life(2_000) - life(1) < 1_024);
    assert_eq!(RAN.load(SeqCst), 2_002 * 32);
}

#[test]
fn forks_allocate_nothing_once_the_workers_have_met() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(2));
    let meeting = std::sync::Barrier::new(2);
    let round = || {
        let before = ledger.allocations();
        for _ in 0..100 {
            millpond::join(|| meeting.wait(), || meeting.wait());
            (0..100).for_each(|n| _ = millpond::join(|| black_box(n), || ()));
        }
        ledger.allocations() - before
    };
    // A first nap, or a first theft by each worker, may come in any round.
    let fewest = pool.join(|| (0..8).map(|_| round()).min(), || ()).0;
    assert_eq!(fewest, Some(0));
}

#[test]
fn a_scope_boxes_no_small_closure_and_no_result() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(1));
    let words = [7_usize; 3];
    let round = || {
        let (gate, before) = (occupy(&pool), ledger.allocations());
        let spawned = pool.scope(|scope| {
            (0..250).for_each(|_| scope.spawn(move || _ = black_box(words)));
            (0..250).for_each(|_| _ = scope.submit(move || words));
            gate.open();
        });
        assert_eq!(spawned, Ok(()));
        ledger.allocations() - before
    };
    let allocations = (0..8).map(|_| round()).min().unwrap();
    assert!(allocations < 50, "{allocations}");
}

#[test]
fn a_pipeline_holds_its_window_however_long_its_input() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(ThreadPool::builder().thread_count(2));
    let (before, mut most) = (ledger.live_bytes(), 0);
    let sink = |_| {
        most = most.max(ledger.live_bytes() - before);
        Ok::<_, ()>(())
    };
    let input = (0..100_000).map(|_| vec![0_u8; 1024]);
    pool.pipeline(input)
        .window(64)
        .run(|item| item, sink)
        .unwrap();
    // Beside the window, each of the three threads may have filled its caches of tasks' blocks.
    assert!(most < MIB / 2, "{most}");
}
