//! What a cancelled task's loops, scopes and pipelines do, and what `checkpoint` says.

use millpond::TaskError::{Cancelled, Expired};
use millpond::mock::{thread, time::Instant};
use millpond::{CancelSource, Spawner, TaskOptions, ThreadPool, checkpoint, join};
use millpond_tests::{Log, millis};

use crate::common::{Shape, checked};

fn current() -> Spawner {
    Spawner::current().unwrap()
}

/// Cancels the handle of `job` at 10, and checks that it stops at the end of the items, which take 4.
fn assert_stops(
    job: impl Fn(&(dyn Fn() + Sync)) -> Result<(), millpond::TaskError> + Copy + Send + Sync + 'static,
) {
    checked(move || {
        let (pool, start) = (ThreadPool::new(2), Instant::now());
        let job = pool.submit(move || job(&|| thread::sleep(millis(4))));
        thread::sleep(millis(10));
        assert!(!job.cancel());
        assert_eq!(
            (job.join(), start.elapsed()),
            (Ok(Err(Cancelled)), millis(12))
        );
    });
}

#[test]
fn cancelling_a_handle_stops_the_jobs_that_its_task_runs() {
    // A join cannot fail, so a tree stops only where its leaves ask.
    for shape in Shape::ALL.into_iter().filter(|&it| it != Shape::Tree) {
        println!("{shape:?}");
        assert_stops(move |item| shape.run(&current(), 5, item));
    }
}

#[test]
fn it_stops_them_through_options_lanes_and_nesting() {
    for inner in [Shape::Loop, Shape::Scope, Shape::Pipeline] {
        println!("{inner:?} with options, in a lane, and installed");
        assert_stops(move |item| inner.run(&current().with(millpond::Priority::High), 5, item));
        assert_stops(move |item| inner.run(&current().lane(1), 5, item));
        assert_stops(move |item| current().install(|| inner.run(&current(), 5, item)));

        for outer in [Shape::Tree, Shape::Loop, Shape::Scope, Shape::Pipeline] {
            println!("{inner:?} in {outer:?}");
            assert_stops(move |item| {
                _ = outer.run(&current(), 1, &|| _ = inner.run(&current(), 4, item));
                checkpoint()
            });
        }
    }
}

#[test]
fn it_leaves_the_root_spawners_loops_and_the_tasks_that_have_handles_of_their_own() {
    checked(|| {
        let pool = ThreadPool::new(2);
        let job = pool.submit(|| {
            thread::sleep(millis(2));
            let subtask = current().submit(checkpoint).join();
            (
                checkpoint(),
                current().root().parallel_for(0..4, |_| ()),
                subtask,
            )
        });
        thread::sleep(millis(1));
        job.cancel();
        assert_eq!(job.join(), Ok((Err(Cancelled), Ok(()), Ok(Ok(())))));
    });
}

#[test]
fn checkpoint_agrees_with_is_cancelled_in_the_task_and_in_its_stolen_forks_and_chunks() {
    for cause in [
        "handle",
        "token",
        "cancel_all",
        "parent group",
        "deadline",
        "budget",
    ] {
        println!("{cause}");
        checked(move || {
            let (pool, source) = (ThreadPool::new(3), CancelSource::new());
            let parent = pool.group().build().unwrap();
            let (options, error) = match cause {
                "deadline" => (TaskOptions::new().deadline_in(millis(5)), Expired),
                "budget" => (TaskOptions::new().run_budget(millis(5)), Expired),
                _ => (source.token().into(), Cancelled),
            };
            let job = parent
                .group()
                .build()
                .unwrap()
                .handle_with(options, |context| {
                    let answers = Log::new();
                    let ask = || {
                        let before = checkpoint();
                        thread::sleep(millis(10));
                        answers.push((before, checkpoint()));
                    };
                    assert!(!context.is_cancelled());
                    _ = join(|| current().parallel_for(0..2, |_| ask()), ask);
                    assert!(context.is_cancelled());
                    answers.take()
                });
            thread::sleep(millis(5));
            match cause {
                "handle" => _ = job.cancel(),
                "token" => source.cancel(),
                "cancel_all" => _ = pool.cancel_all(),
                "parent group" => _ = parent.cancel_all(),
                _ => {}
            }
            let (answers, expected) = (job.join().unwrap(), (Ok(()), Err(error)));
            assert!(answers.iter().eq([&expected; 3]), "{answers:?}");
        });
    }
}

#[test]
fn checkpoint_does_nothing_off_a_pool_or_in_the_next_task() {
    assert_eq!(checkpoint(), Ok(()));
    checked(|| {
        let pool = ThreadPool::new(1);
        let first = pool.submit(|| {
            thread::sleep(millis(2));
            checkpoint()
        });
        thread::sleep(millis(1));
        pool.cancel_all();
        assert_eq!(pool.submit(checkpoint).join(), Ok(Ok(())));
        assert_eq!(first.join(), Ok(Err(Cancelled)));
    });
}

#[test]
fn a_job_that_waits_for_a_busy_lane_stops_as_soon_for_its_handle_as_for_its_token() {
    for by_handle in [false, true] {
        for shape in [Shape::Loop, Shape::Scope, Shape::Pipeline] {
            println!("{shape:?}, by handle: {by_handle}");
            checked(move || {
                let (pool, source, start) =
                    (ThreadPool::new(2), CancelSource::new(), Instant::now());
                pool.lane(1).post(|| thread::sleep(millis(100))).unwrap();
                thread::sleep(millis(1));
                let job = pool.submit_with(source.token(), move || {
                    shape.run(&current().lane(1), 2, &|| ())
                });
                thread::sleep(millis(9));
                if by_handle {
                    _ = job.cancel()
                } else {
                    source.cancel()
                }
                assert_eq!(
                    (job.join(), start.elapsed()),
                    (Ok(Err(Cancelled)), millis(10))
                );
            });
        }
    }
}

#[test]
fn dropping_a_futures_handle_stops_the_loop_in_its_poll() {
    checked(|| {
        let (pool, start, ends) = (ThreadPool::new(2), Instant::now(), Log::new());
        let log = ends.clone();
        let future = pool.spawn_future(async move {
            let result = Shape::Loop.run(&current(), 5, &|| thread::sleep(millis(4)));
            log.push((result, start.elapsed()));
        });
        thread::sleep(millis(10));
        drop(future.cancel_on_drop());
        pool.wait_idle().unwrap();
        assert_eq!(ends.take(), [(Err(Cancelled), millis(12))]);
    });
}
