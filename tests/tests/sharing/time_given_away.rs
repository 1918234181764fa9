//! The time for which a task has given way is not its own.

use millpond::Priority::{High, Low};
use millpond::{TaskOptions, checkpoint};
use millpond_tests::{Stage, millis, pinned, workers};
use serde_json::Value;

use crate::common::{MockSpawner, on, on_pool, submit};

/// Runs a job of two halves of 4, which gives way between them for 8. Returns its last `checkpoint`.
fn interrupted(stage: &Stage, job: &MockSpawner, urgent: &MockSpawner) -> bool {
    stage
        .post_with(pinned(2).priority(High), stage.lasting(100))
        .unwrap();
    stage.sleep_until(1);
    let job = submit(stage, &job.with(Low), |stage| {
        (0..2).try_for_each(|_| {
            stage.lasting(4)();
            checkpoint()
        })
    });
    stage.sleep_until(2);
    urgent.post_with(High, stage.lasting(8)).unwrap();
    let result = job.join().unwrap();
    assert_eq!(stage.time(), 17);
    stage.wait_idle().unwrap();
    result.is_ok()
}

#[test]
fn its_run_time_leaves_it_out() {
    on_pool(
        || workers(2).collect_timings(true),
        |stage| {
            let group = stage.group().name("batch").build().unwrap();
            interrupted(stage, &group, &stage.spawner());
            for times in [
                stage.stats().run_time(Some(Low)),
                group.stats().run_time(None),
            ] {
                assert_eq!((times.count(), times.mean()), (1, millis(8)));
            }
        },
    );
}

#[test]
fn its_budget_leaves_it_out_and_its_deadline_does_not() {
    let cases = [
        (TaskOptions::new().run_budget(millis(9)), true, 0),
        (TaskOptions::new().run_budget(millis(7)), false, 1),
        (TaskOptions::new().deadline_in(millis(15)), false, 0),
    ];
    for (options, goes_on, overran) in cases {
        on(2, move |stage| {
            assert_eq!(
                interrupted(stage, &stage.with(options.clone()), &stage.spawner()),
                goes_on
            );
            assert_eq!(stage.metrics().overran, overran);
        });
    }
}

#[test]
fn its_group_is_not_charged_for_it() {
    on(2, |stage| {
        let (batch, quiet) = (stage.weighted(1), stage.weighted(1));
        interrupted(stage, &batch, &quiet);
        assert_eq!([batch, quiet].map(|it| it.busy_time().as_millis()), [8, 8]);
    });
}

#[test]
fn the_timeline_shows_the_task_only_while_it_runs() {
    on_pool(
        || workers(2).record_timeline(10),
        |stage| {
            interrupted(
                stage,
                &stage.with(TaskOptions::new().label("job")),
                &stage.spawner(),
            );
            let mut text = Vec::new();
            stage.write_timeline(&mut text).unwrap();
            let trace: Value = serde_json::from_slice(&text).unwrap();
            let events = trace["traceEvents"].as_array().unwrap().iter();
            let runs = events.filter(|it| it["ph"] == "X" && it["name"] == "job");
            let runs =
                Vec::from_iter(runs.map(|it| ["ts", "dur"].map(|key| it[key].as_f64().unwrap())));
            let origin = runs[0][0];
            assert_eq!(runs, [[origin, 4e3], [origin + 12e3, 4e3]]);
        },
    );
}
