//! `blocking`, and the spares that stand in.

use std::thread;
use std::time::Duration;

use millpond::{CpuPool, RejectionPolicy, TaskError, TaskStatus, blocking, mock, this_worker};
use millpond_tests::{
    Gate, Log, Probe, SECOND, eventually, millis, occupy, pinned, settle, watchdog, worker,
};

use crate::common::{Roll, blocked_at, hold, start, start_on, threads};

#[test]
fn off_a_worker_and_with_no_work_waiting_it_is_a_plain_call() {
    let _watchdog = watchdog();
    let mut borrowed = 6;
    blocking(|| borrowed *= 7);
    assert_eq!(borrowed, 42);

    let (pool, probe, roll) = start(threads(1));
    let same_thread = || blocking(|| thread::current().id()) == thread::current().id();
    assert_eq!(pool.submit(same_thread).join(), Ok(true));
    pool.wait_idle().unwrap();
    assert_eq!((roll.ever_started(), probe.clock_readings()), (1, 0));
}

#[test]
fn a_spare_takes_work_of_every_kind_that_comes_later_but_no_pinned_task() {
    let _watchdog = watchdog();
    let (pool, probe, roll) = start(threads(1));
    let (gate, timed) = (Gate::new(), Log::new());
    pool.post(blocked_at(&gate)).unwrap();
    gate.wait_for(1);
    let pinned = pool.submit_with(pinned(1), this_worker::id);
    assert_eq!(roll.live(), [1]);

    let (group, spare) = (pool.group().build().unwrap(), Ok(Some(worker(2))));
    assert_eq!(pool.submit(this_worker::id).join(), spare);
    assert_eq!(group.submit(this_worker::id).join(), spare);
    pool.post_after(millis(1), timed.task(())).unwrap();
    probe.advance(millis(1));
    eventually("the timer fires", || timed.count() == 1);

    assert_eq!(
        (pinned.status(), pool.thread_count()),
        (TaskStatus::Queued, 1)
    );
    gate.open();
    assert_eq!(pinned.join(), Ok(Some(worker(1))));
    assert_eq!((settle(&pool).completed, roll.ever_started()), (5, 2));
}

#[test]
fn two_hundred_waits_overlap_and_the_spares_end_after_ten_idle_seconds() {
    mock::run(1, |platform| {
        let roll = Roll::default();
        let builder = roll.taken_by(threads(2));
        let pool = builder.build_on(platform.clone()).unwrap();
        for _ in 0..200 {
            let platform = platform.clone();
            let wait = move || blocking(|| platform.sleep(millis(100)));
            pool.post(wait).unwrap();
        }
        pool.wait_idle().unwrap();
        assert_eq!(platform.elapsed(), millis(100));

        platform.sleep(10 * SECOND - millis(101));
        assert!(roll.live().len() >= 200);
        platform.sleep(millis(102));
        assert_eq!(roll.live(), [1, 2]);
    });
}

#[test]
fn an_idle_spare_ends_while_a_task_still_blocks_and_a_timer_is_set() {
    for has_timer in [false, true] {
        mock::explore(0..10, move |platform| {
            let (roll, clock) = (Roll::default(), platform.clone());
            let builder = roll.taken_by(threads(1));
            let pool = builder.build_on(platform.clone()).unwrap();
            let wait = move || blocking(|| clock.sleep(60 * SECOND));
            pool.post(wait).unwrap();
            pool.post(|| ()).unwrap();
            let _timer = has_timer.then(|| pool.post_after(3600 * SECOND, || ()));
            platform.sleep(55 * SECOND);
            assert_eq!(roll.live(), [1]);
            platform.sleep(20 * SECOND);
            assert_eq!((roll.live(), roll.ever_started()), (vec![1], 2));
        });
    }
}

#[test]
fn afterwards_the_pool_settles_back_to_its_count() {
    let _watchdog = watchdog();
    let (pool, probe, roll) = start(threads(1));
    let (blocked, later) = (Gate::new(), Gate::new());
    let first = pool.submit(blocked_at(&blocked));
    let on_spare = hold(&pool, 1);
    (0..2).for_each(|_| pool.post(later.waiter()).unwrap());
    blocked.open();
    first.join().unwrap();
    probe.wait_until_quiet(1);
    assert_eq!(pool.pending(), 2);

    on_spare.open();
    later.wait_for(1);
    probe.wait_until_quiet(1);
    assert_eq!((pool.pending(), roll.live()), (1, vec![1, 2]));
}

#[test]
fn a_spare_can_join_a_task_that_is_pinned_to_the_worker_it_stood_in_for() {
    let _watchdog = watchdog();
    let (pool, probe, _) = start(threads(1));
    let (blocked, spawner) = (Gate::new(), pool.spawner());
    pool.post(blocked_at(&blocked)).unwrap();
    let joiner = pool.submit(move || spawner.submit_with(pinned(1), || 42).join());
    probe.wait_until_quiet(1);
    blocked.open();
    assert_eq!(joiner.join(), Ok(Ok(42)));
}

#[test]
fn past_the_limit_or_when_refused_a_thread_no_task_is_lost() {
    let _watchdog = watchdog();
    for (limit, probe, at_once) in [
        (0, Probe::new(), 1),
        (2, Probe::new(), 3),
        (usize::MAX, Probe::with_spawn_limit(2), 2),
    ] {
        let (pool, probe, roll) = start_on(threads(1).max_spare_threads(limit), probe);
        let gate = Gate::new();
        (0..6).for_each(|_| pool.post(blocked_at(&gate)).unwrap());
        gate.wait_for(at_once);
        probe.wait_until_quiet(0);
        assert_eq!(pool.pending(), 6 - at_once);
        gate.open();
        assert_eq!((settle(&pool).completed, roll.ever_started()), (6, at_once));
    }
}

#[test]
fn it_nests_and_survives_a_panic() {
    let _watchdog = watchdog();
    let (pool, probe, _) = start(threads(1));
    let (nested, busy) = (Gate::new(), Gate::new());
    let wait = nested.waiter();
    let task = pool.submit_with(pinned(1), move || {
        blocking(|| {
            blocking(|| ());
            blocking(wait);
            panic!("while blocking");
        })
    });
    nested.wait_for(1);
    let expect_one_at_a_time = |gate: &Gate, parked| {
        (0..2).for_each(|_| pool.post(gate.waiter()).unwrap());
        gate.wait_for(1);
        probe.wait_until_quiet(parked);
        assert_eq!(pool.pending(), 1);
        gate.open();
    };
    expect_one_at_a_time(&busy, 0);
    nested.open();
    assert!(matches!(task.join(), Err(TaskError::Panicked(_))));
    settle(&pool);
    expect_one_at_a_time(&Gate::new(), 1);
}

#[test]
fn the_task_keeps_its_groups_place_and_is_not_charged_for_the_wait() {
    let _watchdog = watchdog();
    let (pool, clock, _) = start(threads(1));
    let lane = pool.group().weight(1).max_running(1).build().unwrap();
    let (gate, inner_clock) = (Gate::new(), clock.clone());
    let wait = blocked_at(&gate);
    lane.post(move || {
        inner_clock.advance(millis(3));
        wait();
        inner_clock.advance(millis(4));
    })
    .unwrap();
    let next = lane.submit(|| ());
    gate.wait_for(1);
    clock.advance(SECOND);
    pool.submit(|| ()).join().unwrap();
    assert_eq!(
        (next.status(), lane.busy_time()),
        (TaskStatus::Queued, millis(3))
    );
    gate.open();
    settle(&pool);
    assert_eq!(lane.busy_time(), millis(7) + Duration::from_micros(1));
}

#[test]
fn it_is_the_threads_own_pool_that_gets_a_spare() {
    let _watchdog = watchdog();
    let (outer, gate) = (CpuPool::new(1), Gate::new());
    let builder = threads(1).rejection_policy(RejectionPolicy::CallerRuns);
    let (inner, _, roll) = start(builder.max_queue_size(1));
    let _busy = occupy(&inner);
    inner.post(|| ()).unwrap();
    let (spawner, inline) = (inner.spawner(), blocked_at(&gate));
    outer.post(move || _ = spawner.post(inline)).unwrap();
    gate.wait_for(1);
    assert_eq!(outer.submit(|| 42).join(), Ok(42));
    assert_eq!(roll.ever_started(), 1);
}

#[test]
fn a_draining_pool_still_gets_spares_and_ends_them() {
    let _watchdog = watchdog();
    let (pool, _, roll) = start(threads(1));
    let (first, blocked) = (occupy(&pool), Gate::new());
    (0..3).for_each(|_| pool.post(blocked_at(&blocked)).unwrap());
    pool.stop();
    first.open();
    blocked.wait_for(3);
    blocked.open();
    pool.shutdown();
    assert_eq!((roll.live(), pool.metrics().completed), (vec![], 4));
}
