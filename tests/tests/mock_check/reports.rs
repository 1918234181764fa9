//! What fails a run, and what its report says.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::sync::{Arc, Barrier, Mutex, mpsc};
use millpond::mock::{Runner, thread};
use millpond::{IoContext, TaskError, TaskOptions, ThreadPool};

use crate::{assert_says, below, report};

const SECOND: Duration = Duration::from_secs(1);

fn boom() {
    panic!("boom");
}

const UNREAD: [fn(); 7] = [
    || ThreadPool::new(1).post(boom).unwrap(),
    || drop(ThreadPool::new(1).submit(boom)),
    || std::mem::forget(ThreadPool::new(1).submit(boom)),
    || drop(thread::spawn(boom)),
    || {
        let pool = ThreadPool::builder().on_panic(drop).build().unwrap();
        pool.post(boom).unwrap();
    },
    || {
        let pool = ThreadPool::new(1);
        drop(pool.spawn_future(async { boom() }));
        pool.wait_idle().unwrap();
    },
    || {
        let context = IoContext::new();
        context.post(boom).unwrap();
        context.run();
    },
];

#[test]
fn a_panic_that_nobody_reads_fails_the_run_unless_it_is_allowed() {
    for test in UNREAD {
        let report = report(Runner::new(), test);
        assert_says(&report, "boom\nNothing read that panic");
        Runner::new().allow_task_panics(true).check(0..20, test);
    }
}

#[test]
fn a_panic_that_is_read_fails_nothing() {
    Runner::new().check(0..20, || {
        let (pool, context) = (ThreadPool::new(2), IoContext::new());
        let outcomes = [
            pool.submit(boom).join(),
            pool.spawn_future(async { boom() }).join(),
            pool.scope(|scope| scope.spawn(boom)),
            pool.scope(|scope| scope.submit(boom).join()).unwrap(),
            pool.parallel_for(0..1, |_| boom()),
            pool.submit(|| _ = millpond::join(thread::yield_now, boom))
                .join(),
            context.block_on(context.spawn(async { boom() })),
        ];
        for outcome in outcomes {
            assert!(matches!(outcome, Err(TaskError::Panicked(_))));
        }
        assert!(thread::spawn(boom).join().is_err());
    });
}

#[test]
fn the_report_leads_with_the_panic_and_not_with_the_deadlock_that_followed() {
    let posted = below(3);
    let report = report(Runner::new(), || {
        let (pool, (_sender, never)) = (ThreadPool::new(1), mpsc::channel::<()>());
        let _unread = pool.submit(boom);
        never.recv().unwrap();
    });
    let first = format!("seed 0 failed: task 1 (posted at {posted}) panicked at");
    assert!(report.starts_with(&first));
    assert_says(&report, "What followed: deadlock");
}

#[test]
fn the_report_leads_with_the_panic_and_not_with_its_unwrapping() {
    let tests: [fn(); 3] = [
        || ThreadPool::new(1).submit(boom).join().unwrap(),
        || ThreadPool::new(2).parallel_for(0..1, |_| boom()).unwrap(),
        || _ = ThreadPool::new(2).join(thread::yield_now, boom),
    ];
    for test in tests {
        let report = report(Runner::new(), test);
        assert!(report.starts_with("seed 0 failed: task "));
        assert_eq!(report.lines().nth(1), Some("    boom"));
    }
}

#[test]
fn a_cycle_of_locks_is_reported_at_once_beside_a_periodic_timer() {
    let (first, second, posted) = (below(7), below(8), below(10));
    let report = report(Runner::new(), || {
        let (pool, locks) = (ThreadPool::new(4), Arc::new([(); 2].map(Mutex::new)));
        let _ticks = pool.post_every(SECOND, || ()).unwrap();
        for (a, b) in [(0, 1), (1, 0)] {
            let locks = Arc::clone(&locks);
            let both = move || {
                let _first = locks[a].lock();
                let _second = locks[b].lock();
            };
            pool.post(both).unwrap();
        }
        pool.wait_idle().unwrap();
    });
    let mut lines = report.lines();
    assert_says(lines.next().unwrap(), "a cycle of waits for locks");
    let waits = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    assert_eq!(waits.len(), 2);
    for wait in waits {
        assert_says(wait, &format!("(posted at {posted}) waits in `lock`"));
        assert_says(wait, &format!("at {second}, which task"));
        assert!(wait.ends_with(&format!("took at {first}")));
    }
    assert!(!report.contains("nothing can run until"));
}

#[test]
fn any_other_stall_beside_a_periodic_timer_is_reported_when_the_steps_run_out() {
    let line = below(4);
    let report = report(Runner::new().step_budget(300), || {
        let pool = ThreadPool::new(3);
        let _ticks = pool.post_every(SECOND, || ()).unwrap();
        pool.submit(|| Barrier::new(2).wait()).join().unwrap();
    });
    assert_says(&report, "the step budget of 300 is exhausted");
    assert_says(&report, &format!("waits in `wait` on Barrier 1 at {line}"));
    assert_says(&report, "the test waits in `join` on task");
    assert_says(&report, &format!("{line}  waits in `wait` on Barrier 1"));
    assert!(!report.contains("worker"));
}

#[test]
fn a_task_is_named_by_its_label_and_group() {
    let starts: [fn(&millpond::Spawner); 6] = [
        |it| it.post(boom).unwrap(),
        |it| drop(it.submit(boom)),
        |it| drop(it.spawn_future(async { boom() })),
        |it| drop(it.post_after(SECOND, boom)),
        |it| it.scope(|scope| scope.spawn(boom)).unwrap(),
        |it| it.parallel_for(0..1, |_| boom()).unwrap(),
    ];
    for start in starts {
        let report = report(Runner::new(), move || {
            let pool = ThreadPool::new(1);
            let group = pool.group().name("acme").build().unwrap();
            start(&group.with(TaskOptions::new().label("resize")));
            thread::sleep(2 * SECOND);
        });
        assert_says(&report, r#"task 1 "resize" in group "acme" (posted at"#);
    }
}

#[test]
fn work_that_is_forked_is_named_as_its_task() {
    type Fork = fn(&millpond::Spawner, &(dyn Fn() + Sync));
    let forks: [Fork; 2] = [
        |it, stuck| _ = it.join(stuck, stuck),
        |it, stuck| _ = it.parallel_for(0..2, |_| stuck()),
    ];
    for fork in forks {
        let report = report(Runner::new(), move || {
            let (pool, barrier) = (ThreadPool::new(2), Barrier::new(3));
            let spawner = pool.with(TaskOptions::new().label("sum"));
            fork(&spawner, &|| _ = barrier.wait());
        });
        assert_eq!(report.matches(r#" "sum" (posted at"#).count(), 2);
    }
}

#[test]
fn a_task_that_has_not_started_is_named_too() {
    let report = report(Runner::new(), || {
        let pool = ThreadPool::new(1);
        pool.post(thread::park).unwrap();
        let group = pool.group().name("acme").build().unwrap();
        group.submit(thread::park).join().unwrap();
    });
    assert_says(&report, r#"waits in `join` on task 2 in group "acme""#);
}

#[test]
fn a_failure_that_does_not_repeat_is_blamed_on_something_outside() {
    let has_run = AtomicBool::new(false);
    let report = report(Runner::new(), move || assert!(has_run.swap(true, SeqCst)));
    assert_says(&report, "depends on something outside the mock");
}

#[test]
fn a_pool_from_outside_the_run_is_refused() {
    let pool = ThreadPool::new(1);
    let (spawner, line) = (pool.spawner(), below(1));
    let report = report(Runner::new(), move || spawner.post(|| ()).unwrap());
    let text = format!("gave work at {line} to a pool that was built outside this run");
    assert_says(&report, &text);
}

#[test]
fn blocking_outside_the_mock_is_named() {
    let runner = Runner::new().watchdog(Duration::from_millis(200));
    let report = report(runner, || {
        let (_sender, never) = std::sync::mpsc::channel::<()>();
        never.recv().unwrap();
    });
    assert_says(&report, "probably blocked outside the mock");
}

#[test]
fn a_report_says_that_a_task_gave_way() {
    let report = report(Runner::new(), || {
        let pool = ThreadPool::new(2);
        let job = || {
            (0..2).try_for_each(|_| {
                thread::sleep(2 * SECOND);
                millpond::checkpoint()
            })
        };
        let jobs = [pool.submit(job), pool.submit(job)];
        thread::sleep(SECOND);
        pool.post_with(millpond::Priority::High, boom).unwrap();
        drop(jobs.map(|it| it.join()));
    });
    let line = report
        .lines()
        .find(|it| it.ends_with("gives way to more urgent work"));
    assert!(line.is_some_and(|it| it.trim_start().starts_with("task ")));
}
