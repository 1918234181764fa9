//! Nobody pays for what others use, or for the length of a queue.

use std::task::Waker;
use std::time::Instant;

use millpond::{CancelSource, Priority, TaskOptions, ThreadPool, mock};
use millpond_tests::{
    HOUR, Kind, PATIENCE, Plan, Probe, Rig, SECOND, occupy, pinned, poll_with, steps, watchdog,
    workers,
};

const TASKS: usize = 10_000;

/// What is an hour away.
#[derive(Clone, Copy, Debug)]
enum FarOff {
    Timer,
    PeriodicTimer,
    Deadline,
    AwaitedDeadline,
}

fn a_backlog_spares_the_clock(rig: &Rig, far_off: FarOff) {
    rig.occupy(SECOND);
    (0..TASKS).for_each(|_| rig.try_post(TaskOptions::new(), || ()).unwrap());
    let last = TaskOptions::from(Priority::Lowest).deadline_in(HOUR);
    let mut awaited = None;
    match far_off {
        FarOff::Timer => _ = rig.post_after(HOUR, || ()),
        FarOff::PeriodicTimer => _ = rig.post_every(HOUR, || ()),
        FarOff::Deadline => _ = rig.submit(last, || ()),
        FarOff::AwaitedDeadline => {
            let handle = awaited.insert(rig.submit(last, || ()));
            assert!(poll_with(handle, Waker::noop()).is_pending());
        }
    }
    rig.sleep_until(2 * SECOND);
    let readings = rig.clock_readings();
    assert!(readings <= TASKS / 10, "{readings} readings");
}

#[test]
fn a_far_off_timer_does_not_make_every_task_read_the_clock() {
    for far_off in [FarOff::Timer, FarOff::PeriodicTimer] {
        let plan = Plan::new(Kind::Thread).seeds(1);
        plan.explore(far_off, a_backlog_spares_the_clock);
    }
}

#[test]
fn a_far_off_deadline_does_not_make_every_task_read_the_clock() {
    for kind in Kind::HOSTED {
        for far_off in [FarOff::Deadline, FarOff::AwaitedDeadline] {
            let plan = Plan::new(kind).seeds(1);
            plan.explore(far_off, a_backlog_spares_the_clock);
        }
    }
}

#[test]
fn timers_and_deadlines_that_are_over_do_not_make_every_task_read_the_clock() {
    for kind in Kind::ALL {
        Plan::new(kind).seeds(1).explore((), |rig, ()| {
            if rig.plan.kind != Kind::Cpu {
                assert!(rig.post_after(HOUR, || ()).cancel());
            }
            rig.submit(TaskOptions::new().deadline_in(HOUR), || ());
            for _ in 0..500 {
                rig.try_post(TaskOptions::new(), || ()).unwrap();
                rig.settle();
            }
            let readings = rig.clock_readings();
            assert!(readings <= 50, "{readings} readings");
        });
    }
}

/// The steps that posting and running a backlog take, once every priority has been used.
fn steps_for_a_backlog(count: usize) -> usize {
    use Priority::{High, Highest, Low, Lowest};
    mock::run(0, move |mock| {
        let pool = workers(count).build_on(mock.clone()).unwrap();
        for priority in [Lowest, Low, High, Highest] {
            pool.submit_with(priority, || ()).join().unwrap();
        }
        // One worker runs everything, so that no race decides the count.
        for n in 1..=count as u32 {
            let (mock, length) = (mock.clone(), if n == 1 { SECOND } else { HOUR });
            pool.post_with(pinned(n), move || mock.sleep(length))
                .unwrap();
        }
        mock.sleep(SECOND / 2);
        let before = steps(mock);
        (0..TASKS / 10).for_each(|_| pool.post(|| ()).unwrap());
        mock.sleep(SECOND);
        assert_eq!(pool.pending(), 0);
        steps(mock) - before
    })
}

#[test]
fn a_task_takes_no_more_locks_in_a_large_pool() {
    let (small, large) = (steps_for_a_backlog(2), steps_for_a_backlog(64));
    assert!(
        (TASKS / 10..=2 * small).contains(&large),
        "{small} steps became {large}"
    );
}

/// Fills a pool with 40,000 tasks, and calls `round` for every other one, with its source. Each
/// expires a second after the one before, and they lie all over the queue.
///
/// No count shows a scan, so the sizes do: scans would visit most of a billion tasks, which takes
/// minutes, where the rounds themselves take a moment.
fn assert_no_round_scans(round: impl Fn(&ThreadPool<Probe>, &Probe, &CancelSource)) {
    const ROUNDS: u32 = 20_000;
    let _watchdog = watchdog();
    let (probe, builder) = (Probe::new(), ThreadPool::builder().thread_count(1));
    let builder = builder.max_queue_size(2 * ROUNDS as usize);
    let pool = builder.build_on(probe.clone()).unwrap();
    let _gate = occupy(&pool);
    let sources = Vec::from_iter((0..ROUNDS).map(|_| CancelSource::new()));
    for n in (0..ROUNDS).map(|n| n * 7_919 % ROUNDS) {
        let victim = TaskOptions::from(sources[n as usize].token());
        pool.post_with(victim.deadline_in((n + 1) * SECOND), || ())
            .unwrap();
        pool.post(|| ()).unwrap();
    }
    let start = Instant::now();
    for (done, source) in sources.iter().enumerate() {
        round(&pool, &probe, source);
        assert!(
            start.elapsed() < PATIENCE / 2,
            "gave up after {done} rounds"
        );
    }
}

#[test]
fn shedding_an_expired_task_does_not_scan_the_queue() {
    assert_no_round_scans(|pool, probe, _| {
        probe.advance(SECOND);
        pool.post(|| ()).unwrap();
    });
}

#[test]
fn shedding_a_cancelled_task_does_not_scan_the_queue() {
    assert_no_round_scans(|pool, _, source| {
        source.cancel();
        pool.post(|| ()).unwrap();
    });
}

#[test]
fn a_token_that_is_cancelled_in_another_pool_does_not_make_a_refusal_scan_the_queue() {
    let other = ThreadPool::new(1);
    let _gate = occupy(&other);
    assert_no_round_scans(|pool, _, _| {
        let source = CancelSource::new();
        other.post_with(source.token(), || ()).unwrap();
        source.cancel();
        pool.post(|| ()).unwrap_err();
    });
}
