//! Scoped and parked threads are scheduled.

use millpond::ThreadPool;
use millpond::mock::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use millpond::mock::sync::mpsc;
use millpond::mock::time::{Duration, Instant};
use millpond::mock::{self, Runner, thread};

use crate::{assert_says, below, report};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_race_between_scoped_threads_is_found() {
    let spawned = below(5);
    let report = report(Runner::new(), || {
        let count = AtomicU8::new(0);
        let add = || count.store(count.load(SeqCst) + 1, SeqCst);
        thread::scope(|scope| {
            _ = [(); 2].map(|()| scope.spawn(add));
        });
        assert_eq!(count.into_inner(), 2);
    });
    assert_says(&report, "has 1 preemption");
    assert_says(&report, &format!("{spawned}  starts thread 2"));
    assert_says(&report, "waits in `scope` on thread 1");
}

#[test]
fn the_report_leads_with_the_scoped_thread_that_panicked() {
    let closures: [fn(mpsc::Receiver<()>); 2] = [drop, |it| it.recv().unwrap()];
    for rest in closures {
        let report = report(Runner::new(), move || {
            let (sender, receiver) = mpsc::channel();
            thread::scope(|scope| {
                let clerk = thread::Builder::new().name("clerk".into());
                let fail = move || {
                    let _sender = sender;
                    panic!("boom");
                };
                clerk.spawn_scoped(scope, fail).unwrap();
                rest(receiver);
            });
        });
        assert!(report.starts_with(r#"seed 0 failed: thread 1 "clerk" (spawned at"#));
        assert_eq!(report.lines().nth(1), Some("    boom"));
    }
}

#[test]
fn an_unpark_that_comes_before_its_flag_is_found() {
    let parked = below(6);
    let report = report(Runner::new(), || {
        let may_go = AtomicBool::new(false);
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| {
                while !may_go.load(SeqCst) {
                    thread::park();
                }
            });
            sleeper.thread().unpark();
            may_go.store(true, SeqCst);
        });
    });
    assert_says(&report, "deadlock");
    assert_says(&report, &format!("waits in `park` at {parked}"));
}

#[test]
fn a_pool_neither_takes_nor_leaves_a_token() {
    Runner::new().check(0..50, || {
        let pool = ThreadPool::new(1);
        thread::current().unpark();
        pool.submit(thread::yield_now).join().unwrap();
        thread::park();

        let start = Instant::now();
        pool.submit(thread::yield_now).join().unwrap();
        thread::park_timeout(HOUR);
        assert_eq!(start.elapsed(), HOUR);
    });
}

#[test]
fn they_are_scheduled_under_explore_too() {
    mock::explore(0..20, |mock| {
        let test = thread::current();
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(HOUR);
                test.unpark();
            });
            thread::park();
            assert_eq!(mock.elapsed(), HOUR);
        });
        assert_eq!(thread::available_parallelism().unwrap().get(), 4);
    });
}
