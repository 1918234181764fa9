//! Labels, and finding a task while it is stuck.

use std::time::Duration;

use millpond::{CpuPool, Priority, RejectionPolicy, RunningTask, Spawner, ThreadPool};
use millpond_tests::{Gate, millis, occupy, settle, watchdog, worker};

use crate::common::{AWKWARD, hold, label, start, timed};

fn labels(running: Vec<RunningTask>) -> Vec<Option<&'static str>> {
    running.iter().map(|task| task.label).collect()
}

#[test]
fn a_stuck_task_is_listed_with_its_worker_id_label_group_and_time_so_far() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed().thread_count(2));
    let first = hold(&pool.spawner(), worker(1).into());
    clock.advance(millis(5));
    let (group, gate) = (pool.group().name(AWKWARD[1]).build().unwrap(), Gate::new());
    let stuck = group.submit_with(label(AWKWARD[0]), gate.waiter());
    gate.wait_for(1);
    drop(group);
    pool.post_with(label("only queued"), || ()).unwrap();
    clock.advance(millis(30));

    let [plain, named] = &pool.running()[..] else {
        panic!("{:?}", pool.running());
    };
    assert_eq!((plain.worker, plain.elapsed), (worker(1), millis(35)));
    assert_eq!((plain.label, &plain.group), (None, &None));
    assert_eq!((named.worker, named.elapsed), (worker(2), millis(30)));
    assert_eq!((named.id, named.label), (stuck.id(), Some(AWKWARD[0])));
    assert_eq!(named.group.as_deref(), Some(AWKWARD[1]));
    drop((first, gate));
    settle(&pool);
    assert_eq!(pool.running(), []);
}

#[test]
fn workers_that_share_a_record_end_only_their_own_tasks() {
    let _watchdog = watchdog();
    let (pool, _) = start(timed().thread_count(40));
    let early = Gate::new();
    let ended = pool.submit_with(worker(1), early.waiter());
    early.wait_for(1);
    let _gates = [33, 17].map(|n| hold(&pool.spawner(), worker(n).into()));
    early.open();
    ended.join().unwrap();
    let workers: Vec<_> = pool.running().iter().map(|task| task.worker).collect();
    assert_eq!(workers, [worker(17), worker(33)]);
}

#[test]
fn a_task_that_is_run_by_its_joiner_is_listed_after_it_until_it_panics() {
    let _watchdog = watchdog();
    let pool = timed().build().unwrap();
    let (inside, after) = (Gate::new(), Gate::new());
    let (wait_inside, wait_after) = (inside.waiter(), after.waiter());
    let outer = pool.submit_with(label("outer"), move || {
        let spawner = Spawner::current().unwrap();
        let inner = spawner.submit_with(label("inner"), move || {
            wait_inside();
            panic!("inner");
        });
        let panicked = inner.join().is_err();
        wait_after();
        panicked
    });
    inside.wait_for(1);
    assert_eq!(labels(pool.running()), [Some("outer"), Some("inner")]);
    inside.open();
    after.wait_for(1);
    assert_eq!(labels(pool.running()), [Some("outer")]);
    after.open();
    assert_eq!(outer.join(), Ok(true));
}

#[test]
fn a_spawners_label_reaches_every_kind_of_work_unless_the_call_has_its_own() {
    let _watchdog = watchdog();
    let pool = timed().build().unwrap();
    let spawner = pool.with(label("thumbnail"));
    let seen = || labels(pool.running());
    let expect = || assert_eq!(seen(), [Some("thumbnail")]);
    spawner.scope(|scope| scope.spawn(expect)).unwrap();
    spawner.parallel_for(0..1, |_| expect()).unwrap();

    type Start<'a> = &'a dyn Fn(&Gate);
    let starts: [(Start<'_>, _); 4] = [
        (
            &|it| _ = spawner.post_with(Priority::High, it.waiter()),
            "thumbnail",
        ),
        (
            &|it| _ = spawner.post_with(label("own"), it.waiter()),
            "own",
        ),
        (
            &|it| _ = spawner.post_after(Duration::ZERO, it.waiter()),
            "thumbnail",
        ),
        (
            &|it| _ = spawner.post_every(millis(1), it.waiter()),
            "thumbnail",
        ),
    ];
    for (start, wanted) in starts {
        let gate = Gate::new();
        start(&gate);
        gate.wait_for(1);
        assert_eq!(seen(), [Some(wanted)]);
    }
}

#[test]
fn a_task_that_its_caller_runs_is_not_listed_and_hides_no_other() {
    let _watchdog = watchdog();
    let builder = timed().max_queue_size(1);
    let (pool, _) = start(builder.rejection_policy(RejectionPolicy::CallerRuns));
    let _gate = hold(&pool.spawner(), label("held"));
    pool.post(|| ()).unwrap();
    pool.post_with(label("inline"), || ()).unwrap();
    assert_eq!(pool.metrics().caller_runs, 1);
    assert_eq!(labels(pool.running()), [Some("held")]);
}

#[test]
fn the_cpu_pool_lists_its_tasks_too() {
    let _watchdog = watchdog();
    let pool = CpuPool::builder().collect_timings(true).build().unwrap();
    let gate = Gate::new();
    pool.post_with(label("hash"), gate.waiter()).unwrap();
    gate.wait_for(1);
    assert_eq!(labels(pool.running()), [Some("hash")]);
}

#[test]
fn without_timings_nothing_is_listed_and_a_label_reads_no_clock() {
    let _watchdog = watchdog();
    let (pool, clock) = start(ThreadPool::builder().thread_count(1));
    pool.submit_with(label("ignored"), || ()).join().unwrap();
    let _gate = occupy(&pool);
    assert_eq!(pool.running(), []);
    assert_eq!(clock.clock_readings(), 0);
}
