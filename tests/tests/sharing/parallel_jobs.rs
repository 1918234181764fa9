//! Loops and pipelines follow the pool as it changes, and stop in good order.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use millpond::Priority::High;
use millpond::{PipelineError, TaskError, ThreadPool, blocking};
use millpond_tests::{Crowd, Log, Stage, watchdog, workers};

use crate::common::{MockSpawner, Shape, each, on, submit, timed};

const SHARED: [Shape; 3] = [Shape::Loop, Shape::Reduction, Shape::Pipeline];

/// The most items of a job that run at once before `change`, at 10, and from 16 on. Each takes 4.
fn widths(
    stage: &Stage,
    shape: Shape,
    into: &MockSpawner,
    is_outside: bool,
    change: impl FnOnce(),
) -> [usize; 2] {
    let (crowds, spawner) = ([(); 2].map(|()| Crowd::default()), into.clone());
    let [early, late] = crowds.each_ref().map(|it| it.task(stage.lasting(4)));
    let job = move |stage: &Stage| {
        let item = || match stage.time() {
            ..10 => early(),
            10..16 => stage.lasting(4)(),
            _ => late(),
        };
        shape.run(&spawner, 6, &item).unwrap();
    };
    let outsider = if is_outside {
        Some(stage.spawn(job))
    } else {
        submit(stage, into, job);
        None
    };
    stage.sleep_until(10);
    change();
    if let Some(outsider) = outsider {
        outsider.join();
    }
    stage.wait_idle().unwrap();
    crowds.map(|it| it.most())
}

fn from_both_sides() -> impl Iterator<Item = (Shape, bool)> {
    SHARED
        .into_iter()
        .flat_map(|shape| [(shape, false), (shape, true)])
}

#[test]
fn helpers_leave_when_the_thread_count_falls() {
    each(
        from_both_sides(),
        || workers(4),
        |stage, (shape, is_outside)| {
            let shrink = || stage.set_thread_count(2).unwrap();
            assert_eq!(
                widths(stage, shape, &stage.spawner(), is_outside, shrink),
                [4, 2]
            );
        },
    );
}

#[test]
fn a_running_job_takes_up_added_workers() {
    each(
        from_both_sides(),
        || workers(2),
        |stage, (shape, is_outside)| {
            let grow = || stage.set_thread_count(4).unwrap();
            assert_eq!(
                widths(stage, shape, &stage.spawner(), is_outside, grow),
                [2, 4]
            );
        },
    );
}

#[test]
fn a_running_job_follows_its_cap_or_its_parents() {
    for (before, after, is_parents) in [(4, 2, false), (4, 1, true), (1, 3, false), (2, 4, true)] {
        for (shape, is_outside) in from_both_sides() {
            println!("{before} to {after}, {is_parents}, {shape:?}, {is_outside}");
            Stage::explore(
                3,
                || workers(4),
                move |stage| {
                    let capped = stage.capped(before);
                    let into = if is_parents {
                        capped.group().build().unwrap()
                    } else {
                        capped.clone()
                    };
                    let change = || capped.set_max_running(after);
                    assert_eq!(
                        widths(stage, shape, &into, is_outside, change),
                        [before, after]
                    );
                },
            );
        }
    }
}

#[test]
fn a_job_settles_back_to_the_thread_count_after_its_items_have_blocked() {
    each(
        SHARED,
        || workers(2),
        |stage, shape| {
            let (blocked, late) = (Crowd::default(), Crowd::default());
            let (wait, compute) = (blocked.task(stage.lasting(10)), late.task(stage.lasting(1)));
            let waits = Log::new();
            let item = || match stage.time() {
                0 if waits.count() < 6 => {
                    waits.push(());
                    blocking(&wait)
                }
                ..12 => stage.lasting(1)(),
                _ => compute(),
            };
            shape.run(&stage.spawner(), 6, &item).unwrap();
            assert!(blocked.most() > 2 || shape == Shape::Pipeline);
            assert_eq!(late.most(), 2);
        },
    );
}

#[test]
fn a_loop_starts_no_more_chunks_after_a_panic() {
    on(3, |stage| {
        let starts = Log::new();
        let failed = stage.parallel_for(0..100, |item| {
            starts.push(stage.time());
            stage.lasting(if item == 4 { 1 } else { 4 })();
            assert!(item != 4, "bad item");
        });
        assert_eq!(failed, Err(TaskError::Panicked("bad item".into())));
        assert_eq!((starts.take(), stage.time()), (vec![0, 0, 0, 4, 4, 4], 8));
    });
}

#[test]
fn a_slow_tail_is_shared() {
    on(4, |stage| {
        let slow = stage.lasting(10);
        let item = |item| {
            if item >= 9_996 {
                slow()
            }
        };
        stage.parallel_for(0..10_000, item).unwrap();
        assert_eq!(stage.time(), 10);
    });
}

#[test]
fn a_floating_point_sum_is_the_same_with_any_number_of_workers() {
    let _watchdog = watchdog();
    let items = Vec::from_iter((1..30_000).map(|n| 1.0 / f64::from(n)));
    let sums = [1, 2, 3, 7].map(|count| {
        let sum = ThreadPool::new(count).parallel_reduce(&items, 0.0, |&it| it, |a, b| a + b);
        sum.unwrap().to_bits()
    });
    assert_eq!(sums, [sums[0]; 4]);
    assert_ne!(
        sums[0],
        items.iter().sum::<f64>().to_bits(),
        "grouping makes no difference"
    );
}

#[test]
fn a_reduction_has_yield_points_inside_a_group_of_items() {
    on(2, |stage| {
        let job = submit(stage, &stage.spawner(), |stage| {
            Shape::Reduction.run(&stage.spawner(), 8, &stage.lasting(4))
        });
        stage.sleep_until(10);
        assert_eq!(timed(stage, &stage.with(High), 0).join(), Ok(12));
        stage.cancel_all();
        assert_eq!(job.join(), Ok(Err(TaskError::Cancelled)));
        assert!(stage.time() <= 16);
    });
}

#[test]
fn an_ordered_pipeline_sinks_every_result_before_the_item_that_panicked() {
    on(3, |stage| {
        let mut sunk = Vec::new();
        let map = |item: u64| {
            assert!(item != 6, "bad item");
            stage.lasting(if item == 3 { 30 } else { 1 })();
            item
        };
        let result = stage.pipeline(0..100).run(map, |it| {
            sunk.push(it);
            Ok::<_, ()>(())
        });
        assert_eq!(
            result,
            Err(PipelineError::Task(TaskError::Panicked("bad item".into())))
        );
        assert_eq!(sunk, [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn a_pipeline_and_tasks_of_its_own_priority_both_keep_moving() {
    let cases = (0..4).flat_map(|place| [(place, false), (place, true)]);
    each(
        cases,
        || workers(2),
        |stage, (place, is_outside)| {
            let (plain, weighted) = (stage.capped(0).spawner(), stage.weighted(2).spawner());
            let (into, other) = match place {
                0 => (stage.spawner(), stage.spawner()),
                1 => (weighted.clone(), weighted),
                2 => (plain, stage.spawner()),
                _ => (stage.spawner(), plain),
            };
            let (is_over, sunk) = (AtomicBool::new(false), Log::new());
            let map = |item| {
                if item == 10 {
                    (0..60).for_each(|_| other.post(stage.lasting(1)).unwrap());
                }
                stage.lasting(1)();
            };
            let sink = |()| {
                let left = stage.pending();
                sunk.push(left);
                is_over.fetch_or(sunk.count() > 40 && left < 5, SeqCst);
                Ok::<_, ()>(())
            };
            let input = (0..400).take_while(|_| !is_over.load(SeqCst));
            let run = || into.pipeline(input).window(16).run(map, sink).unwrap();
            if is_outside {
                run()
            } else {
                into.install(run)
            }
            let sunk = sunk.take();
            assert!(sunk.len() < 400, "the tasks starved");
            // In its own group's queue, an outsider's pipeline has its turn after the tasks ahead of it.
            let last_full = sunk.iter().rposition(|&left| left >= 50).unwrap();
            let keeps_moving = match (place, is_outside) {
                (1, true) => sunk.len() > last_full + 20,
                _ => sunk.iter().any(|left| (10..50).contains(left)),
            };
            assert!(keeps_moving, "the pipeline starved: {sunk:?}");
        },
    );
}
