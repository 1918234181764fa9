//! Each way of running work is scheduled by `check`: a race through it is found, and correct code passes.

use std::convert::Infallible;
use std::time::Duration;

use millpond::mock::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use millpond::mock::sync::{Arc, Barrier, mpsc};
use millpond::mock::{Runner, thread};
use millpond::{CpuPool, IoContext, TaskSet, ThreadPool};

use crate::{assert_says, below, report};

const SEEDS: u64 = 60;
const HOUR: Duration = Duration::from_secs(3600);

type Bump = Arc<dyn Fn() + Send + Sync>;

/// `twice` calls its argument two times, perhaps at once. Returns the report of the lost update.
fn race(twice: fn(Bump)) -> String {
    let count_with = move |bump: fn(&AtomicUsize)| {
        move || {
            let count = Arc::new(AtomicUsize::new(0));
            let shared = Arc::clone(&count);
            twice(Arc::new(move || bump(&shared)));
            assert_eq!(count.load(SeqCst), 2);
        }
    };
    let runner = Runner::new().stalls(HOUR).spurious_wakes(true);
    runner.check(0..SEEDS, count_with(|it| _ = it.fetch_add(1, SeqCst)));
    let racy = count_with(|it| it.store(it.load(SeqCst) + 1, SeqCst));
    let report = report(Runner::new(), racy);
    assert_says(&report, "PREEMPTED before `store`");
    assert!(!report.contains("worker"), "it speaks of a worker");
    report
}

fn task(bump: &Bump) -> impl FnOnce() + Send + use<> {
    let bump = Arc::clone(bump);
    move || bump()
}

#[test]
fn a_cpu_pool() {
    race(|bump| {
        let pool = CpuPool::new(2);
        let handles = [(); 2].map(|()| pool.submit(task(&bump)));
        assert_eq!(handles.map(|it| it.join()), [Ok(()), Ok(())]);
    });
}

#[test]
fn groups() {
    race(|bump| {
        let pool = ThreadPool::new(2);
        for weight in [1, 3] {
            let group = pool.group().weight(weight).max_running(1).build().unwrap();
            group.post(task(&bump)).unwrap();
        }
        pool.wait_idle().unwrap();
    });
}

#[test]
fn a_serial_group_has_no_race_to_find() {
    Runner::new().check(0..SEEDS, || {
        let (pool, count) = (ThreadPool::new(2), Arc::new(AtomicUsize::new(0)));
        let lane = pool.group().max_running(1).build().unwrap();
        for count in [Arc::clone(&count), Arc::clone(&count)] {
            let bump = move || count.store(count.load(SeqCst) + 1, SeqCst);
            lane.post(bump).unwrap();
        }
        lane.wait_idle().unwrap();
        assert_eq!(count.load(SeqCst), 2);
    });
}

#[test]
fn a_scope() {
    race(|bump| {
        let done = ThreadPool::new(2).scope(|scope| {
            scope.spawn(task(&bump));
            scope.submit(task(&bump)).join()
        });
        assert_eq!(done, Ok(Ok(())));
    });
}

#[test]
fn a_join_from_outside() {
    let line = below(1);
    let report = race(|bump| _ = ThreadPool::new(2).join(|| bump(), || bump()));
    assert_says(&report, &line);
}

#[test]
fn a_join_in_a_task() {
    let line = below(2);
    let report = race(|bump| {
        let both = move || millpond::join(|| bump(), || bump());
        ThreadPool::new(2).submit(both).join().unwrap();
    });
    assert_says(&report, &line);
}

#[test]
fn loops() {
    let loops: [fn(Bump); 4] = [
        |bump| ThreadPool::new(2).parallel_for(0..2, |_| bump()).unwrap(),
        |bump| drop(ThreadPool::new(2).parallel_map(&[1, 2], |_| bump())),
        |bump| drop(ThreadPool::new(2).parallel_for_each_mut(&mut [1, 2], |_| bump())),
        |bump| drop(ThreadPool::new(2).parallel_reduce(&[1, 2], (), |_| bump(), |(), ()| ())),
    ];
    for twice in loops {
        assert_says(&race(twice), "waits in `parallel_");
    }
}

#[test]
fn a_pipeline() {
    let report = race(|bump| {
        let (pool, sink) = (ThreadPool::new(2), Ok::<(), Infallible>);
        pool.pipeline(0..2).run(|_| bump(), sink).unwrap();
    });
    assert_says(&report, "waits in `pipeline`");
}

#[test]
fn futures_on_the_workers() {
    let report = race(|bump| {
        let (pool, mut set) = (ThreadPool::new(2), TaskSet::new());
        for _ in 0..2 {
            let (nap, bump) = (pool.sleep(HOUR), task(&bump));
            set.push(pool.spawn_future(async { nap.await.map(|()| bump()) }));
        }
        while let Some((_, outcome)) = set.wait_next() {
            assert_eq!(outcome, Ok(Ok(())));
        }
    });
    assert_says(&report, "is suspended in `sleep`");
    assert_says(&report, "runs again");
    assert_eq!(report.matches("returns").count(), 2);
}

#[test]
fn a_context_and_its_pool() {
    let report = race(|bump| {
        let context = IoContext::new();
        let far = context.cpu_pool().submit(task(&bump));
        let near = context.spawn(async move { bump() });
        let both = context.block_on(async { (near.await, far.await) });
        assert_eq!(both, (Ok(()), Ok(())));
    });
    assert!(
        !report.contains("task 3"),
        "it shows the context's own task"
    );
}

#[test]
fn timers() {
    race(|bump| {
        let (pool, (done, all_done)) = (ThreadPool::new(2), mpsc::channel());
        let _timers = [done.clone(), done].map(|done| {
            let bump = task(&bump);
            let later = move || {
                bump();
                done.send(()).unwrap();
            };
            pool.post_after(HOUR, later).unwrap()
        });
        assert_eq!(all_done.iter().count(), 2);
    });
}

#[test]
fn a_spare_thread() {
    race(|bump| {
        let (pool, first) = (ThreadPool::new(1), task(&bump));
        pool.post(|| millpond::blocking(first)).unwrap();
        pool.post(task(&bump)).unwrap();
        pool.wait_idle().unwrap();
    });
}

#[test]
fn an_added_thread() {
    race(|bump| {
        let pool = ThreadPool::new(1);
        pool.post(task(&bump)).unwrap();
        pool.set_thread_count(2).unwrap();
        pool.post(task(&bump)).unwrap();
        pool.set_thread_count(1).unwrap();
        pool.wait_idle().unwrap();
    });
}

#[test]
fn a_starved_pool_is_a_deadlock_that_blocking_mends() {
    let test = |wait: fn(&Barrier)| {
        move || {
            let (pool, barrier) = (ThreadPool::new(1), Arc::new(Barrier::new(2)));
            for barrier in [Arc::clone(&barrier), barrier] {
                pool.post(move || wait(&barrier)).unwrap();
            }
            pool.wait_idle().unwrap();
        }
    };
    let report = report(Runner::new(), test(|it| _ = it.wait()));
    assert_says(&report, "waits in `wait` on Barrier 1");
    assert_says(&report, "has not started");
    let mended = test(|it| _ = millpond::blocking(|| it.wait()));
    Runner::new().check(0..SEEDS, mended);
}

#[test]
fn threads() {
    race(|bump| {
        let other = thread::spawn(task(&bump));
        bump();
        other.join().unwrap();
    });
}

#[test]
fn a_task_that_polls_for_cancellation_lets_the_others_run() {
    Runner::new().check(0..SEEDS, || {
        let (pool, started) = (ThreadPool::new(1), Arc::new(Barrier::new(2)));
        let its_start = Arc::clone(&started);
        let task = pool.handle(move |context| {
            its_start.wait();
            while !context.is_cancelled() {}
        });
        started.wait();
        task.cancel();
        assert_eq!(task.join(), Ok(()));
    });
}

#[test]
fn a_wait_for_a_borrowed_half_is_told_by_its_line() {
    let line = below(5);
    let report = report(Runner::new(), || {
        let halves = || {
            let (both, never) = (Barrier::new(2), Barrier::new(2));
            let stuck = || (both.wait(), never.wait());
            millpond::join(|| both.wait(), stuck);
        };
        ThreadPool::new(2).submit(halves).join().unwrap();
    });
    assert_says(&report, &format!("waits in `join` at {line}"));
    assert_says(
        &report,
        &format!("task 2 (posted at {line}) waits in `wait`"),
    );
}
