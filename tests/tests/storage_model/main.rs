//! Growable and fixed storage, alone and inside a pool, against a model that is one sorted list.

mod model;
mod subjects;

use millpond::{Priority, QueuePolicy};
use millpond_tests::watchdog;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::model::{Admission, Arrival, Model};
use self::subjects::{CAPACITY, FixedPool, FixedQueue, HostedPool, HostedQueue, Subject};

#[derive(Clone, Debug)]
enum Step {
    /// Pushes the pattern, repeated, until there have been this many pushes.
    Push(Vec<Arrival>, usize),
    Pop(usize),
    /// Cancels this many neighbouring tasks.
    Cancel(Index, usize),
    /// Lets every deadline pass.
    Age,
    SetBound(usize),
    Clear,
}

/// Mostly a few, and sometimes enough to cross the 64-entry chunks of growable storage.
fn count() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..4_usize, 1 => 60..140_usize]
}

fn step() -> impl Strategy<Value = Step> {
    use Priority::*;
    let priority = select(&[Lowest, Low, Normal, High, Highest][..]);
    let arrival = (priority, any::<bool>(), prop::bool::weighted(0.2));
    let arrival = arrival.prop_map(|(priority, pinned, mortal)| Arrival {
        priority,
        pinned,
        mortal,
    });
    let pattern = prop::collection::vec(arrival, 1..4);
    let bound = prop_oneof![Just(0), 1..6_usize, 60..2 * CAPACITY];
    prop_oneof![
        10 => (pattern, count()).prop_map(|(pattern, count)| Step::Push(pattern, count)),
        6 => count().prop_map(Step::Pop),
        4 => (any::<Index>(), count()).prop_map(|(first, count)| Step::Cancel(first, count)),
        2 => bound.prop_map(Step::SetBound),
        1 => Just(Step::Age),
        1 => Just(Step::Clear),
    ]
}

fn replay<S: Subject>(policy: QueuePolicy, steps: Vec<Step>) {
    let _watchdog = watchdog();
    let mut subject = S::new(policy);
    let mut model = Model::new(policy, S::CAPACITY, S::IS_POOL);
    let mut labels = 1..;
    for step in steps.into_iter().chain([Step::Pop(usize::MAX)]) {
        match step {
            Step::Push(pattern, count) => {
                for (arrival, label) in pattern.into_iter().cycle().take(count).zip(&mut labels) {
                    let Admission { accepted, ended } = model.push(label, arrival);
                    assert_eq!(subject.push(label, arrival), accepted, "task {label}");
                    for (label, status) in ended {
                        subject.expect_status(label, status);
                    }
                }
            }
            Step::Pop(count) => {
                for label in std::iter::from_fn(|| model.pop()).take(count) {
                    assert_eq!(subject.pop(), label);
                }
            }
            Step::Cancel(first, count) if S::IS_POOL && model.len() > 0 => {
                for label in model.cancel(first.index(model.len()), count) {
                    subject.cancel(label);
                }
            }
            Step::Cancel(..) => {}
            Step::Age => {
                model.age();
                subject.age();
            }
            Step::SetBound(bound) => {
                model.set_bound(bound);
                subject.set_bound(bound);
            }
            Step::Clear => assert_eq!(subject.clear(), model.clear()),
        }
        assert_eq!(subject.fill(), (model.len(), model.is_full()));
    }
    subject.finish();
}

fn check<S: Subject>(cases: u32) {
    // Priority order has the most to get wrong, so it is drawn twice as often.
    let policy = prop_oneof![
        2 => Just(QueuePolicy::Priority),
        1 => Just(QueuePolicy::Fifo),
        1 => Just(QueuePolicy::Lifo),
    ];
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    });
    let scripts = (policy, prop::collection::vec(step(), 1..50));
    let outcome = runner.run(&scripts, |(policy, steps)| {
        replay::<S>(policy, steps);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn the_growable_task_queue_matches_the_model() {
    check::<HostedQueue>(200);
}

#[test]
fn the_fixed_task_queue_matches_the_model() {
    check::<FixedQueue>(200);
}

#[test]
fn a_worker_of_the_hosted_pool_matches_the_model() {
    check::<HostedPool>(100);
}

#[test]
fn a_worker_of_the_static_scheduler_matches_the_model() {
    check::<FixedPool>(100);
}
