//! Tasks that each join the one before. A chain that overflows a stack aborts this binary.

use std::thread;

use millpond::{
    Builder, Platform, Priority, QueuePolicy, Spawner, StdPlatform, TaskError, ThreadPool, mock,
};
use millpond_tests::{OnDrop, Probe, millis, occupy, pinned, settle, watchdog};

use crate::common::{Roll, start, start_on, threads};

const LINKS: usize = 100_000;

fn read_chain<P: Platform>(pool: &ThreadPool<P>, spawner: &Spawner<P>, links: usize) {
    read_chain_through(pool, links, |_| spawner.clone());
}

/// Queues each link in its `place`, and has an urgent task join the last before any has run.
pub fn read_chain_through<P: Platform>(
    pool: &ThreadPool<P>,
    links: usize,
    place: impl Fn(usize) -> Spawner<P>,
) {
    let gate = occupy(pool);
    let mut last = place(0).submit(|| 0);
    for link in 1..=links {
        last = place(link).submit(move || last.join().unwrap() + 1);
    }
    let reader = place(links + 1).submit_with(Priority::Highest, || last.join());
    gate.open();
    assert_eq!(reader.join(), Ok(Ok(links)));
    settle(pool);
}

/// Returns how many threads it took.
fn threads_for_chain(builder: Builder, way_in: fn(&ThreadPool) -> Spawner) -> usize {
    let (_watchdog, roll) = (watchdog(), Roll::default());
    let pool = roll.taken_by(builder).build_on(StdPlatform).unwrap();
    read_chain(&pool, &way_in(&pool), LINKS);
    roll.ever_started()
}

#[test]
fn a_chain_passes_from_spare_to_spare_whatever_their_limit_and_the_order() {
    let newest_first = threads(1).queue_policy(QueuePolicy::Lifo);
    for builder in [threads(3), newest_first.max_spare_threads(0)] {
        assert!(threads_for_chain(builder, ThreadPool::spawner) > 3);
    }
}

#[test]
fn a_smaller_stack_is_left_sooner() {
    let _watchdog = watchdog();
    let pool = threads(1).stack_size(128 << 10).build().unwrap();
    read_chain(&pool, &pool.spawner(), 2_000);
}

#[test]
fn a_deep_chain_leaves_its_thread_even_if_it_is_pinned() {
    assert!(threads_for_chain(threads(1), |it| it.with(pinned(1))) > 1);
    let isolated = threads(1).work_sharing(false);
    assert!(threads_for_chain(isolated, ThreadPool::spawner) > 1);
}

#[test]
fn a_chain_in_a_group_ends_with_any_cap() {
    let _watchdog = watchdog();
    for cap in [0, 1, 2] {
        let pool = ThreadPool::new(1);
        let group = pool.group().max_running(cap).build().unwrap();
        read_chain(&pool, &group, LINKS / 5);
    }
}

#[test]
fn a_modest_chain_is_run_by_its_reader() {
    let _watchdog = watchdog();
    let (pool, _, roll) = start(threads(1));
    read_chain(&pool, &pool.spawner(), 100);
    assert_eq!(roll.ever_started(), 1);
}

#[test]
fn a_joiner_that_is_refused_a_spare_goes_on_helping() {
    /// Nests until it has used over half of the stack, and gives the thread that it ended on.
    fn descend(spawner: Spawner<Probe>, top: Option<usize>) -> thread::ThreadId {
        let here = std::ptr::from_ref(&spawner).addr();
        if top.is_some_and(|top| top.abs_diff(here) > 600 << 10) {
            return thread::current().id();
        }
        let inner = spawner.clone();
        let next = spawner.submit(move || descend(inner, top.or(Some(here))));
        next.join().unwrap()
    }

    let _watchdog = watchdog();
    let builder = threads(1).stack_size(1 << 20);
    let (pool, ..) = start_on(builder, Probe::with_spawn_limit(1));
    let spawner = pool.spawner();
    let stayed = move || descend(spawner, None) == thread::current().id();
    assert_eq!(pool.submit(stayed).join(), Ok(true));
}

/// Each link is a future that blocks on the one before, in its first poll or in its second.
fn read_chain_of_futures(pool: &ThreadPool, spawner: &Spawner, yields_first: bool) {
    let gate = occupy(pool);
    let mut last = spawner.spawn_future(async { 0 });
    for _ in 0..LINKS / 10 {
        last = spawner.spawn_future(async move {
            if yields_first {
                smol::future::yield_now().await;
            }
            last.join().unwrap() + 1
        });
    }
    let reader = spawner.submit_with(Priority::Highest, || last.join());
    gate.open();
    assert_eq!(reader.join(), Ok(Ok(LINKS / 10)));
    settle(pool);
}

#[test]
fn a_chain_of_futures_that_block_on_each_other_ends_wherever_they_wait() {
    let _watchdog = watchdog();
    for yields_first in [false, true] {
        let pool = ThreadPool::new(1);
        read_chain_of_futures(&pool, &pool.spawner(), yields_first);
        read_chain_of_futures(&pool, &pool.spawner().with(pinned(1)), yields_first);
        for cap in [0, 1, 2] {
            let group = pool.group().max_running(cap).build().unwrap();
            read_chain_of_futures(&pool, &group, yields_first);
        }
        let isolated = threads(1).work_sharing(false).build().unwrap();
        read_chain_of_futures(&isolated, &isolated.spawner(), yields_first);
    }
}

/// Calls `f` with over half of a worker's stack of 4 MiB given to tasks that are nested in joins.
fn when_short_of_stack<P: Platform>(spawner: Spawner<P>, f: impl FnOnce() + Send + 'static) {
    let outer = move || {
        let ballast = [0_u8; 2100 << 10];
        std::hint::black_box(&ballast);
        f();
    };
    spawner.submit(outer).join().unwrap();
}

#[test]
fn a_joiner_that_is_short_of_stack_sleeps_while_its_future_is_dropped() {
    mock::explore(0..10, |platform| {
        let builder = threads(1).stack_size(4 << 20);
        let pool = builder.build_on(platform.clone()).unwrap();
        let (spawner, clock) = (pool.spawner(), platform.clone());
        pool.post(move || {
            let its_clock = clock.clone();
            let slow = OnDrop::new(move || its_clock.sleep(millis(100)));
            let future = spawner.spawn_future(async move { drop(slow) });
            when_short_of_stack(spawner, move || {
                clock.sleep(millis(10));
                assert_eq!(future.join(), Err(TaskError::Cancelled));
            });
        })
        .unwrap();
        platform.sleep(millis(5));
        assert_eq!(pool.clear(), 1);
        pool.wait_idle().unwrap();
        assert_eq!(pool.metrics().completed, 2);
    });
}

#[test]
fn a_lane_whose_tasks_each_join_a_future_needs_no_spare() {
    mock::run(0, |platform| {
        let roll = Roll::default();
        let pool = roll
            .taken_by(threads(1))
            .build_on(platform.clone())
            .unwrap();
        let (lane, clock) = (
            pool.group().max_running(1).build().unwrap(),
            platform.clone(),
        );
        lane.post(move || clock.sleep(millis(1))).unwrap();
        for _ in 0..500 {
            let spawner = Spawner::clone(&lane);
            let task = move || {
                let ballast = [0_u8; 48 << 10];
                std::hint::black_box(&ballast);
                spawner.spawn_future(async {}).join().unwrap();
            };
            lane.post(task).unwrap();
        }
        assert_eq!(settle(&pool).completed, 1_001);
        assert_eq!(roll.ever_started(), 1);
    });
}
