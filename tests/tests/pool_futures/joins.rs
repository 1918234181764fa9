//! A worker that waits for a future.

use std::future::pending;

use millpond::{RejectionPolicy, TaskError};
use millpond_tests::{Crowd, Log, Stage, millis, workers};

use crate::props::{Bell, SEEDS, deadline, yield_now};

#[test]
fn the_only_worker_polls_the_future_that_it_joins_and_runs_nothing_else() {
    for is_grouped in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(1),
            move |stage| {
                let spawner = if is_grouped {
                    stage.capped(2).spawner()
                } else {
                    stage.spawner()
                };
                let (log, bell) = (Log::new(), Bell::default());
                let (heard, other) = (bell.heard(), stage.logged(&log, "other", 0));
                let outer = stage.submit(move || {
                    spawner.post(other).unwrap();
                    let inner = spawner.clone();
                    let future = async move {
                        yield_now().await;
                        inner.sleep(millis(10)).await?;
                        heard.await;
                        inner.sleep(millis(10)).await
                    };
                    spawner.spawn_future(future).join()
                });
                stage.sleep_until(30);
                bell.ring();
                assert_eq!((outer.join(), stage.time()), (Ok(Ok(Ok(()))), 40));
                stage.wait_idle().unwrap();
                assert_eq!(log.take(), [("other", 40)]);
            },
        );
    }
}

#[test]
fn a_joiner_takes_over_a_future_whose_poller_has_gone_on_to_a_long_task() {
    let scenario = |stage: &Stage| {
        let (spawner, poll, long) = (stage.spawner(), stage.lasting(5), stage.lasting(100));
        let handle = stage.spawn_future(async move {
            poll();
            spawner.post(long).unwrap();
            spawner.sleep(millis(10)).await
        });
        stage.sleep_until(1);
        let joiner = stage.submit(|| handle.join());
        assert_eq!((joiner.join(), stage.time()), (Ok(Ok(Ok(()))), 15));
    };
    Stage::explore(50, || workers(2), scenario);
}

#[test]
fn a_joiner_keeps_time_for_sleeping_futures_after_a_stop() {
    let scenario = |stage: &Stage| {
        let spawner = stage.spawner();
        let child = stage.spawn_future(async move {
            spawner.sleep(millis(10)).await?;
            spawner.sleep(millis(10)).await
        });
        let parent = stage.spawn_future(child);
        let joiner = stage.submit(|| parent.join());
        stage.shutdown();
        assert_eq!((joiner.join(), stage.time()), (Ok(Ok(Ok(Ok(())))), 20));
    };
    Stage::explore(50, || workers(2), scenario);
}

#[test]
fn a_joiner_obeys_the_cap_of_the_futures_group() {
    let scenario = |stage: &Stage| {
        let (lane, crowd, bell) = (stage.capped(1), Crowd::default(), Bell::default());
        let (heard, step) = (bell.heard(), crowd.task(stage.lasting(1)));
        let handle = lane.spawn_future(async move {
            heard.await;
            step();
        });
        stage.wait_idle().unwrap();
        // The place comes free as its worker turns to something more urgent.
        let (spawner, hold, long) = (
            stage.spawner(),
            crowd.task(stage.lasting(10)),
            stage.lasting(100),
        );
        let holder = move || {
            hold();
            spawner
                .post_with(millpond::Priority::Highest, long)
                .unwrap();
        };
        lane.post(holder).unwrap();
        stage.sleep_until(1);
        let joiner = stage.submit(|| handle.join());
        bell.ring();
        assert_eq!(
            (joiner.join(), stage.time(), crowd.most()),
            (Ok(Ok(())), 11, 1)
        );
    };
    Stage::explore(50, || workers(2), scenario);
}

#[test]
fn a_task_lends_its_place_to_a_future_of_its_own_serial_group() {
    let scenario = |stage: &Stage| {
        let lane = stage.capped(1);
        let inner = lane.spawner();
        let outer = lane.submit(move || inner.spawn_future(inner.sleep(millis(5))).join());
        assert_eq!((outer.join(), stage.time()), (Ok(Ok(Ok(()))), 5));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_task_that_runs_inline_lends_its_place_too() {
    let scenario = |stage: &Stage| {
        let group = stage.group().max_queue_size(1);
        let group = group
            .rejection_policy(RejectionPolicy::CallerRuns)
            .build()
            .unwrap();
        stage.occupy(100);
        let queued = group.spawn_future(group.sleep(millis(5)));
        let inline = group.submit(|| queued.join());
        assert_eq!((inline.join(), stage.time()), (Ok(Ok(Ok(()))), 6));
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_joiner_is_released_at_the_futures_deadline() {
    let scenario = |stage: &Stage| {
        let spawner = stage.with(deadline(20));
        let outer = stage.submit(move || spawner.spawn_future(pending::<()>()).join());
        assert_eq!(
            (outer.join(), stage.time()),
            (Ok(Err(TaskError::Expired)), 20)
        );
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_wait_with_a_timeout_leaves_the_poll_to_another_thread() {
    let scenario = |stage: &Stage| {
        let inner = stage.clone();
        let outer = stage.submit(move || {
            let future = inner.spawn_future(async { millpond::this_worker::id() });
            assert!(future.wait_timeout(millis(5)));
            assert_ne!(future.join().unwrap(), millpond::this_worker::id());
        });
        assert_eq!((outer.join(), stage.time()), (Ok(()), 0));
    };
    Stage::explore(3, || workers(1), scenario);
}
