//! `install`: running a closure that borrows in a pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

use millpond::Priority::{High, Low};
use millpond::{CancelSource, CpuPool, Spawner, TaskOptions, ThreadPool, this_worker};
use millpond_tests::{Crowd, millis, tree, watchdog, workers};

use crate::common::{each, on, timed};

#[test]
fn it_runs_on_a_worker_and_passes_on_the_group() {
    let _watchdog = watchdog();
    let (pool, mut word) = (ThreadPool::new(2), String::new());
    let group = pool.group().build().unwrap();
    group.install(|| {
        assert!(this_worker::inside());
        word += Spawner::current()
            .unwrap()
            .submit(|| "borrowed")
            .join()
            .unwrap();
    });
    group.wait_idle().unwrap();
    assert_eq!((&*word, group.metrics().completed), ("borrowed", 2));
    assert_eq!(
        CpuPool::new(3).install(|| Spawner::current().unwrap().thread_count()),
        3
    );
}

#[test]
fn it_waits_its_turn_by_priority_and_its_forks_obey_the_cap() {
    on(3, |stage| {
        let (pair, crowd) = (stage.capped(2), Crowd::default());
        stage.occupy(10);
        let low = [(); 3].map(|()| timed(stage, &pair.with(Low), 0));
        let leaf = crowd.task(stage.lasting(5));
        let start = pair.with(High).install(|| (stage.time(), tree(3, &leaf)).0);
        assert_eq!((start, stage.time(), crowd.most()), (10, 30, 2));
        assert!(low.into_iter().all(|it| it.join().is_ok()));
    });
}

#[test]
fn it_runs_whatever_befalls_the_queue() {
    let events = [
        "full",
        "stopped",
        "closed",
        "cancelled",
        "expired",
        "cancel_all",
    ];
    let cases = events.into_iter().flat_map(|it| [(it, false), (it, true)]);
    each(
        cases,
        || workers(1).max_queue_size(1),
        |stage, (event, in_lane)| {
            let (source, mut runs) = (CancelSource::new(), 0);
            let into = if in_lane {
                stage.lane(1)
            } else {
                stage.spawner()
            };
            let into = into.with(TaskOptions::from(source.token()).deadline_in(millis(20)));
            stage.occupy(if event == "expired" { 50 } else { 10 });
            match event {
                "full" => into.post(|| ()).unwrap(),
                "stopped" => stage.stop(),
                "closed" => stage.shutdown(),
                "cancelled" => source.cancel(),
                "cancel_all" => drop(stage.spawn(|it| (it.sleep_until(5), it.cancel_all()))),
                _ => {}
            }
            into.install(|| runs += 1);
            assert_eq!(runs, 1);
        },
    );
}

#[test]
fn a_panic_reaches_the_caller_with_its_payload() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let install = AssertUnwindSafe(|| pool.install(|| std::panic::panic_any(7_u8)));
    assert_eq!(
        catch_unwind(install).unwrap_err().downcast_ref(),
        Some(&7_u8)
    );
    assert_eq!(pool.install(|| pool.install(|| 1)), 1);
}
