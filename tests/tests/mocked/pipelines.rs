//! Pipelines: their order, their bound, and how they stop.

use std::cell::Cell;
use std::convert::Infallible;
use std::panic::resume_unwind;
use std::rc::Rc;

use millpond::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond::{CancelSource, PipelineError, Priority, TaskError, this_worker};
use millpond_tests::{Crowd, DropCounter, Log, Stage, pinned, workers};

const SEEDS: u64 = 15;

fn on(count: usize, scenario: impl Fn(&Stage) + Send + Sync + 'static) {
    Stage::explore(SEEDS, move || workers(count), scenario);
}

fn into<T>(sunk: &mut Vec<T>) -> impl FnMut(T) -> Result<(), Infallible> {
    |result| {
        sunk.push(result);
        Ok(())
    }
}

/// Gives each item back after that many milliseconds.
fn slowly(stage: &Stage) -> impl Fn(u64) -> u64 + Sync {
    |length| {
        stage.lasting(length)();
        length
    }
}

#[test]
fn results_come_in_input_order_or_else_as_they_finish() {
    on(3, |stage| {
        let (mut ordered, mut unordered) = (Vec::new(), Vec::new());
        let pipeline = || stage.pipeline([30, 10, 20]);
        pipeline().run(slowly(stage), into(&mut ordered)).unwrap();
        let finishing = pipeline().unordered();
        finishing.run(slowly(stage), into(&mut unordered)).unwrap();
        assert_eq!((ordered, unordered), (vec![30, 10, 20], vec![10, 20, 30]));
        assert_eq!(stage.time(), 60);
    });
}

#[test]
fn no_more_than_the_window_is_drawn_and_not_yet_sunk() {
    // The default is 4 a worker, since these items are slow.
    for (window, expected) in [(1, 1), (5, 5), (0, 8)] {
        on(2, move |stage| {
            // Neither the input nor the sink is `Send`.
            let (in_flight, most) = (Rc::new(Cell::new(0)), Cell::new(0));
            let input = [50].into_iter().chain([1; 30]).inspect(|_| {
                in_flight.set(in_flight.get() + 1);
                most.set(most.get().max(in_flight.get()));
            });
            let sink = |_| {
                in_flight.update(|count| count - 1);
                Ok::<_, ()>(())
            };
            let ended = stage
                .pipeline(input)
                .window(window)
                .run(slowly(stage), sink);
            assert_eq!((ended, most.get(), in_flight.get()), (Ok(()), expected, 0));
        });
    }
}

#[test]
fn a_finished_result_is_sunk_before_more_is_drawn() {
    on(2, |stage| {
        let mut sunk_at = Vec::new();
        let input = (0..4).inspect(|_| stage.lasting(10)()).map(|_| 1);
        let mut note = into(&mut sunk_at);
        let sink = move |_| note(stage.time());
        stage.pipeline(input).run(slowly(stage), sink).unwrap();
        assert_eq!(sunk_at, [20, 30, 40, 41]);
    });
}

#[test]
fn items_that_turn_slow_are_still_shared() {
    on(2, |stage| {
        let input = std::iter::repeat_n(0, 300).chain([10; 40]);
        let map = |length| (length > 0).then(stage.lasting(length));
        stage.pipeline(input).run(map, |_| Ok::<_, ()>(())).unwrap();
        assert!(stage.time() <= 240, "{}", stage.time());
    });
}

#[test]
fn a_state_is_made_at_most_once_a_thread() {
    on(2, |stage| {
        let (made, mut uses) = (Log::new(), Vec::new());
        let input = (0..20).inspect(|n| stage.lasting(n % 3)());
        let init = || {
            made.push(this_worker::id());
            this_worker::id()
        };
        let map = |maker: &mut _, _| *maker == this_worker::id() && this_worker::inside();
        let ended = stage.pipeline(input).run_with(init, map, into(&mut uses));
        assert_eq!((ended, uses), (Ok(()), vec![true; 20]));
        let made = made.take();
        assert!(made.len() == 1 || made.len() == 2 && made[0] != made[1]);
    });
}

#[test]
fn whatever_stops_it_is_returned_and_everything_is_dropped_once() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Cause {
        SinkError,
        SinkPanic,
        MapPanic,
        InputPanic,
        Token,
        CancelAll,
    }
    use Cause::*;
    for cause in [SinkError, SinkPanic, MapPanic, InputPanic, Token, CancelAll] {
        on(2, move |stage| {
            let (source, drops, drawn) = (CancelSource::new(), DropCounter::new(), Cell::new(0));
            let panic_at = |n, place| {
                if (n, place) == (7, cause) {
                    resume_unwind(Box::new("seven"));
                }
            };
            let input = (0..).map(|n| {
                panic_at(n, InputPanic);
                drawn.set(drawn.get() + 1);
                (n, drops.token())
            });
            let map = |item: (u64, _)| {
                stage.lasting(item.0 % 3)();
                panic_at(item.0, MapPanic);
                match (item.0, cause) {
                    (7, Token) => source.cancel(),
                    (7, CancelAll) => _ = stage.cancel_all(),
                    _ => {}
                }
                item
            };
            let sink = |(n, _)| {
                panic_at(n, SinkPanic);
                if (n, cause) == (7, SinkError) {
                    Err(n)
                } else {
                    Ok(())
                }
            };
            let spawner = stage.with(source.token());
            let ended = spawner.pipeline(input).window(4).run(map, sink);
            let expected = match cause {
                SinkError => PipelineError::Sink(7),
                Token | CancelAll => PipelineError::Task(TaskError::Cancelled),
                _ => PipelineError::Task(TaskError::Panicked("seven".into())),
            };
            assert_eq!(ended, Err(expected), "{cause:?}");
            assert!(drawn.get() <= 11, "{cause:?}: {drawn:?}");
            assert_eq!(drops.count(), drawn.get());
        });
    }
}

#[test]
fn an_evicted_task_stops_it_and_is_named() {
    let builder = || workers(1).max_queue_size(1).rejection_policy(EvictLowest);
    Stage::explore(100, builder, |stage| {
        stage.occupy(10);
        let run = |stage: &Stage| stage.pipeline(0..9).run(drop, Ok::<(), ()>);
        let caller = stage.spawn(run);
        stage.sleep_until(2);
        stage.post_with(Priority::High, || ()).unwrap();
        assert_eq!(caller.join(), Err(PipelineError::Task(TaskError::Evicted)));
    });
}

#[test]
fn it_works_on_its_own_only_worker() {
    on(1, |stage| {
        let mut sunk = Vec::new();
        let run = || stage.pipeline(0..50).window(3).run(|n| n, into(&mut sunk));
        assert_eq!(stage.join(run, || ()).0, Ok(()));
        assert_eq!(sunk, Vec::from_iter(0..50));
    });
}

#[test]
fn the_caller_maps_what_a_full_or_stopped_pool_refuses() {
    for policy in [Reject, CallerRuns, Discard, Block, EvictLowest] {
        let builder = move || workers(1).max_queue_size(1).rejection_policy(policy);
        Stage::explore(3, builder, |stage| {
            let on_worker = || {
                let mut sunk = Vec::new();
                let ended = stage
                    .pipeline(0..9)
                    .run(|_| this_worker::inside(), into(&mut sunk));
                ended.map(|()| sunk)
            };
            stage.occupy(10);
            stage.post(|| ()).unwrap();
            assert_eq!((on_worker(), stage.time()), (Ok(vec![false; 9]), 1));
            stage.shutdown();
            assert_eq!(on_worker(), Ok(vec![false; 9]));
        });
    }
}

#[test]
fn it_obeys_its_groups_cap_and_gives_way_to_an_urgent_task() {
    on(2, |stage| {
        let (crowd, log) = (Crowd::default(), Log::new());
        let item = crowd.task(stage.lasting(10));
        let capped = stage.capped(1).pipeline(0..4).run(|_| item(), Ok::<(), ()>);
        assert_eq!((capped, crowd.most(), stage.time()), (Ok(()), 1, 40));

        let map = |index| {
            if index == 3 {
                let urgent = stage.logged(&log, (), 0);
                stage.post_with(Priority::High, urgent).unwrap();
            }
            item();
        };
        stage.pipeline(0..20).run(map, Ok::<(), ()>).unwrap();
        assert!(matches!(log.take()[..], [((), 50..=60)]));
    });
}

#[test]
fn an_eviction_is_named_though_the_other_tasks_are_then_cancelled() {
    let builder = || workers(2).max_queue_size(1).rejection_policy(EvictLowest);
    Stage::explore(200, builder, |stage| {
        stage.occupy(10);
        let caller = stage.spawn(|stage| stage.pipeline(0..9).window(2).run(drop, Ok::<(), ()>));
        stage.sleep_until(2);
        stage.post_with(Priority::High, || ()).unwrap();
        assert_eq!(caller.join(), Err(PipelineError::Task(TaskError::Evicted)));
    });
}

#[test]
fn one_that_has_ended_does_not_wait_for_the_task_it_gave_way_to() {
    for (items, sunk) in [(2, Ok(())), (9, Err(()))] {
        on(1, move |stage| {
            let map = |index| {
                if index == 1 {
                    stage.post_with(Priority::High, stage.lasting(100)).unwrap();
                }
                stage.lasting(10)();
            };
            let sink = |()| {
                stage.sleep_until(15);
                sunk
            };
            let ended = stage.pipeline(0..items).run(map, sink);
            let expected = sunk.map_err(PipelineError::Sink);
            assert_eq!((ended, stage.time()), (expected, 20));
        });
    }
}

#[test]
fn a_caller_that_is_a_worker_goes_on_mapping_behind_a_slow_item() {
    on(2, |stage| {
        let (lengths, mut sunk) = ([100, 10, 10, 10, 10, 10], Vec::new());
        let run = || stage.pipeline(lengths).run(slowly(stage), into(&mut sunk));
        assert_eq!(
            stage.scope(|scope| scope.submit(run).join()),
            Ok(Ok(Ok(())))
        );
        assert_eq!((sunk, stage.time()), (lengths.to_vec(), 100));
    });
}

#[test]
fn a_task_with_nothing_left_to_do_does_not_hold_up_the_end() {
    Stage::explore(
        SEEDS,
        || workers(2).work_sharing(false),
        |stage| {
            stage.post_with(pinned(2), stage.lasting(1_000)).unwrap();
            stage.post_with(pinned(1), stage.lasting(5)).unwrap();
            stage.sleep_until(1);
            let mut sunk = Vec::new();
            let ended = stage.pipeline([1, 1]).run(slowly(stage), into(&mut sunk));
            assert_eq!((ended, sunk, stage.time()), (Ok(()), vec![1, 1], 17));
            assert_eq!(stage.metrics().cancelled, 1);
        },
    );
}

#[test]
fn a_pipeline_on_a_free_pool_cancels_nothing() {
    on(3, |stage| {
        let ended = stage.pipeline(0..3).run(|it| it, into(&mut Vec::new()));
        assert_eq!(
            (ended, stage.time(), stage.metrics().cancelled),
            (Ok(()), 0, 0)
        );
    });
}
