//! Waiting for room is fair, strands nobody, and wakes few.

use std::task::Waker;
use std::time::Duration;

use millpond::{Priority, QueuePolicy, TaskOptions};
use millpond_tests::{
    Death, HOUR, Kind, Log, Plan, Producer, Rig, SECOND, block_on, millis, pinned, poll_with,
};

const TASK_TIME: Duration = millis(1);

/// One waiter, and a later rival that asks for each place as it comes free.
#[derive(Clone, Copy, Debug)]
struct Contest {
    waiter: (Producer, Priority),
    rival: (Producer, Priority),
    pinned: bool,
    most_overtakes: usize,
}

/// Awaits room on an executor that takes half a task's time to answer each wake.
fn await_room_slowly(rig: &Rig, options: TaskOptions) {
    let mut room = rig.when_ready(options, rig.lasting(TASK_TIME));
    let slow = std::future::poll_fn(|context| {
        rig.mock.sleep(TASK_TIME / 2);
        room.as_mut().poll(context)
    });
    block_on(&rig.mock, slow);
}

fn the_waiter_gets_its_turn(rig: &Rig, contest: Contest) {
    let options = move |priority| {
        if contest.pinned {
            pinned(1).priority(priority)
        } else {
            TaskOptions::from(priority)
        }
    };
    rig.occupy(SECOND);
    rig.fill(TASK_TIME);
    let overtakes = Log::new();
    let seen = overtakes.clone();
    let waiter = rig.spawn(move |rig| {
        match contest.waiter {
            (Producer::Blocks, priority) => {
                drop(rig.submit(options(priority), rig.lasting(TASK_TIME)))
            }
            (Producer::Awaits, priority) => await_room_slowly(rig, options(priority)),
        }
        seen.count()
    });

    let (producer, priority) = contest.rival;
    // The rival comes between the waiter's wake and its next try.
    let lead = match contest.waiter.0 {
        Producer::Blocks => Duration::ZERO,
        Producer::Awaits => TASK_TIME / 4,
    };
    for n in 0..contest.most_overtakes as u32 + 10 {
        rig.sleep_until(SECOND + TASK_TIME * n + lead);
        rig.produce(producer, options(priority), rig.lasting(TASK_TIME));
        overtakes.push(());
    }
    let overtakes = waiter.join();
    assert!(overtakes <= contest.most_overtakes, "{overtakes} overtook");
}

/// Holds the contest between every two ways of waiting that a pool of `plan` offers.
fn contests(plan: Plan, waiter: Priority, rival: Priority, most_overtakes: usize) {
    let ways = || Producer::ALL.into_iter().filter(|way| way.0 == plan.kind);
    for (_, waits) in ways() {
        for (_, competes) in ways() {
            for pinned in [false, true] {
                let contest = Contest {
                    waiter: (waits, waiter),
                    rival: (competes, rival),
                    pinned,
                    most_overtakes,
                };
                plan.bound(4).explore(contest, the_waiter_gets_its_turn);
            }
        }
    }
}

#[test]
fn no_later_producer_of_lower_priority_overtakes_a_waiter() {
    for kind in Kind::PER_WORKER {
        contests(Plan::new(kind), Priority::Highest, Priority::Lowest, 0);
        contests(Plan::new(kind), Priority::Normal, Priority::Low, 0);
    }
}

#[test]
fn at_most_256_producers_of_its_own_priority_overtake_a_waiter() {
    for kind in Kind::ALL {
        let plan = Plan::new(kind).seeds(1);
        contests(plan, Priority::Normal, Priority::Normal, 256);
    }
}

#[test]
fn producers_are_equal_where_priority_is_ignored() {
    for kind in Kind::ALL {
        let (plan, queue) = (Plan::new(kind).seeds(1), QueuePolicy::Fifo);
        let plan = Plan { queue, ..plan };
        contests(plan, Priority::Lowest, Priority::Highest, 256);
    }
}

fn hosted_producers() -> impl Iterator<Item = (Kind, Producer)> {
    (Producer::ALL.into_iter()).filter(|&(kind, _)| kind != Kind::Static)
}

/// Futures that have begun to wait for room, and that nobody polls.
fn neglected(rig: &Rig, count: usize, waker: &Waker) -> Vec<impl Future + Unpin> {
    let start = |_| {
        let mut future = rig.when_ready(TaskOptions::new(), || ());
        assert!(poll_with(&mut future, waker).is_pending());
        future
    };
    (0..count).map(start).collect()
}

/// Waits for room, and returns when it came.
fn admission(rig: &Rig, producer: Producer) -> Duration {
    rig.produce(producer, TaskOptions::new(), || ());
    rig.now()
}

#[test]
fn futures_that_nobody_polls_lose_their_turn_when_a_worker_runs_out_of_work() {
    for (kind, producer) in hosted_producers() {
        for (workers, futures) in [(1, 1), (1, 5), (2, 5)] {
            let plan = Plan::new(kind).workers(workers).bound(1);
            plan.explore((producer, futures), |rig, (producer, futures)| {
                rig.occupy(SECOND);
                rig.fill(SECOND);
                let futures = neglected(rig, futures, Waker::noop());
                assert!(admission(rig, producer) <= 2 * SECOND);

                rig.sleep_until(HOUR);
                assert_eq!(admission(rig, producer), HOUR, "on an idle pool");
                // They have lost a turn, and nothing else.
                for future in futures.into_iter().rev() {
                    block_on(&rig.mock, future);
                }
                assert_eq!(rig.now(), HOUR);
            });
        }
    }
}

#[test]
fn a_woken_future_holds_back_only_one_place() {
    for (kind, producer) in hosted_producers() {
        Plan::new(kind).bound(2).explore(producer, |rig, producer| {
            rig.occupy(HOUR);
            let queued = [(); 2].map(|()| rig.submit(TaskOptions::new(), || ()));
            let _slow = neglected(rig, 1, Waker::noop());
            let next = rig.spawn(move |rig| admission(rig, producer));
            rig.sleep_until(SECOND);
            assert!(queued.iter().all(|task| task.cancel()));
            assert_eq!(next.join(), SECOND);
        });
    }
}

#[test]
fn a_woken_future_that_is_dropped_gives_up_its_place() {
    for (kind, producer) in hosted_producers() {
        Plan::new(kind).bound(1).explore(producer, |rig, producer| {
            rig.occupy(HOUR);
            let queued = rig.submit(TaskOptions::new(), || ());
            let futures = neglected(rig, 3, Waker::noop());
            let next = rig.spawn(move |rig| admission(rig, producer));
            assert!(queued.cancel());
            rig.sleep_until(SECOND);
            drop(futures);
            assert!(next.join() <= SECOND);
        });
    }
}

/// Has a crowd wait for one place, which is freed by `death`, or else by its task starting.
fn one_place_wakes_few(rig: &Rig, (producer, death): (Producer, Option<Death>)) {
    const CROWD: usize = 40;
    rig.occupy(if death.is_some() { HOUR } else { SECOND });
    let options = death.map_or_else(TaskOptions::new, |death| rig.dying(death, SECOND));
    rig.submit(options, rig.lasting(HOUR));
    let crowd = [(); CROWD].map(|()| rig.spawn(move |rig| admission(rig, producer)));

    // Whoever is woken in vain parks again.
    let before = rig.parks();
    rig.sleep_until(2 * SECOND);
    let parks = rig.parks() - before;
    assert!(parks <= CROWD / 4, "{parks} parks");
    crowd.into_iter().for_each(|waiter| _ = waiter.join());
}

#[test]
fn one_freed_place_wakes_few_producers() {
    for (kind, producer) in Producer::ALL {
        let plan = Plan::new(kind).bound(1).seeds(2);
        plan.explore((producer, None), one_place_wakes_few);
    }
}

#[test]
fn one_dead_task_wakes_few_producers() {
    for (kind, producer) in Producer::ALL {
        for death in Death::ALL {
            let plan = Plan::new(kind).bound(1).seeds(2);
            plan.explore((producer, Some(death)), one_place_wakes_few);
        }
    }
}
