//! Joins that would end on a fixed pool with deep stacks, and so must end when threads come and go.

use millpond::mock::{self, MockPlatform};
use millpond::{Spawner, blocking, this_worker};
use oorandom::Rand32;

use millpond_tests::{Crowd, Log, Stage, millis, pinned, worker, workers};

use crate::common::Roll;

type MockSpawner = Spawner<MockPlatform>;

const SMALL_STACK: usize = 256 << 10;

/// Leaves one worker, and returns at 1.
fn shrink(stage: &Stage) {
    stage.set_thread_count(1).unwrap();
    stage.sleep_until(1);
}

/// Nests joins until a spare has taken over, and calls `last` there.
fn on_a_spare<T: Send + 'static>(
    spawner: MockSpawner,
    last: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (joiner, inner) = (this_worker::id(), spawner.clone());
    let next = move || {
        if this_worker::id() == joiner {
            on_a_spare(inner, last)
        } else {
            last()
        }
    };
    let ballast = std::hint::black_box([0_u8; 8 << 10]);
    let value = spawner.submit(next).join().unwrap();
    std::hint::black_box(&ballast);
    value
}

#[test]
fn any_number_of_tasks_can_wait_for_a_queue_whose_worker_has_gone() {
    for spares in [0, 1, 256] {
        let builder = move || workers(2).max_spare_threads(spares);
        Stage::explore(10, builder, |stage| {
            shrink(stage);
            let joiners = [0, 1, 2, 3].map(|n| {
                let (elsewhere, pause) = (stage.spawner().with(pinned(2)), stage.lasting(1));
                stage.submit(move || {
                    blocking(pause);
                    elsewhere.submit(move || n).join().unwrap()
                })
            });
            assert_eq!(joiners.map(|it| it.join().unwrap()), [0, 1, 2, 3]);
        });
    }
}

#[test]
fn a_pinned_task_starts_though_the_pool_is_full_of_tasks_that_wait_for_its_joiner() {
    // The queue of a worker that rests, and of one that has gone.
    for queue in [1, 2] {
        Stage::explore(
            10,
            || workers(2),
            move |stage| {
                shrink(stage);
                let [short, long] = [2, 4].map(|length| stage.lasting(length));
                stage.post_with(pinned(1), move || blocking(short)).unwrap();
                let elsewhere = stage.spawner().with(pinned(queue));
                stage.sleep_until(2);
                let joiner = stage.submit(move || {
                    blocking(long);
                    elsewhere.submit(|| 42).join().unwrap()
                });
                assert_eq!(stage.submit(|| joiner.join().unwrap()).join(), Ok(42));
            },
        );
    }
}

#[test]
fn a_scope_can_wait_for_many_queues_beside_other_waiters() {
    Stage::explore(
        20,
        || workers(3),
        |stage| {
            shrink(stage);
            let owners = [(); 4].map(|()| {
                let (spawner, pause) = (stage.spawner(), stage.lasting(1));
                stage.submit(move || {
                    blocking(&pause);
                    spawner.scope(|scope| {
                        scope.spawn_with(pinned(2), &pause);
                        scope.spawn_with(pinned(3), || ());
                    })
                })
            });
            assert!(owners.into_iter().all(|it| it.join() == Ok(Ok(()))));
        },
    );
}

#[test]
fn tasks_that_join_work_pinned_to_a_parked_worker_stay_within_the_limit_on_spares() {
    mock::explore(0..10, |platform| {
        let roll = Roll::default();
        let pool = roll
            .taken_by(workers(2).max_spare_threads(4))
            .build_on(platform.clone())
            .unwrap();
        pool.set_thread_count(1).unwrap();
        platform.sleep(millis(1));
        let elsewhere = pool.spawner().with(pinned(2));
        let spawner = pool.spawner();
        pool.post(move || {
            let mut ahead: Vec<_> = (0..20).map(|_| elsewhere.submit(|| ())).collect();
            for elsewhere in vec![elsewhere; 20] {
                spawner
                    .post(move || elsewhere.submit(|| ()).join().unwrap())
                    .unwrap();
            }
            ahead.pop().unwrap().join().unwrap();
        })
        .unwrap();
        assert_eq!(millpond_tests::settle(&pool).completed, 61);
        assert!(roll.ever_started() < 8, "{}", roll.ever_started());
    });
}

#[test]
fn a_visitor_that_waits_does_not_hold_up_its_own_queue() {
    let builder = || workers(3).max_spare_threads(0);
    Stage::explore(20, builder, |stage| {
        shrink(stage);
        let [first, second, third] = [1, 2, 3].map(|n| stage.spawner().with(pinned(n)));
        let home = first.clone();
        let middle = move || home.submit(|| 42).join().unwrap();
        let outer = second.submit(move || third.submit(middle).join().unwrap());
        assert_eq!(outer.join(), Ok(42));
        stage.wait_idle().unwrap();
        assert_eq!(first.submit(this_worker::id).join(), Ok(Some(worker(1))));
    });
}

#[test]
fn a_visitor_holds_its_own_queue_while_it_is_inside_a_task_of_that_queue() {
    let builder = || workers(3);
    Stage::explore(20, builder, |stage| {
        shrink(stage);
        let [first, second, third] = [1, 2, 3].map(|n| stage.spawner().with(pinned(n)));
        let (log, slow) = (Log::new(), stage.lasting(10));
        let (home, next) = (first.clone(), stage.logged(&log, "next", 0));
        let spawner = stage.spawner();
        let middle = move || {
            let joiner = move || home.submit(next).join().unwrap();
            spawner.post(joiner).unwrap();
            third.submit(|| blocking(slow)).join().unwrap();
        };
        second
            .post(move || first.submit(middle).join().unwrap())
            .unwrap();
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), [("next", 11)]);
    });
}

#[test]
fn a_deep_chain_can_end_in_a_task_that_is_pinned_to_its_first_worker() {
    let builder = || workers(1).stack_size(SMALL_STACK);
    Stage::explore(10, builder, |stage| {
        let (spawner, home) = (stage.spawner(), stage.spawner().with(pinned(1)));
        let last = move || home.submit(|| 42).join().unwrap();
        let inner = spawner.clone();
        let chain = move || on_a_spare(spawner, move || on_a_spare(inner, last));
        assert_eq!(stage.submit(chain).join(), Ok(42));
    });
}

#[test]
fn a_deep_chain_can_end_in_the_full_group_that_it_began_in() {
    let builder = || workers(1).stack_size(SMALL_STACK);
    Stage::explore(10, builder, |stage| {
        let (spawner, group) = (stage.spawner(), stage.capped(1));
        let member = MockSpawner::clone(&group);
        let last = move || member.submit(|| 42).join().unwrap();
        let chain = group.submit(move || on_a_spare(spawner, last));
        assert_eq!(chain.join(), Ok(42));
    });
}

/// Submits a task to the queue at `rank` in `order`. It may wait for one to a later queue.
fn link(
    stage: &Stage,
    order: &[(u32, Crowd); 3],
    rank: usize,
    seed: u32,
) -> impl FnOnce() + Send + use<> {
    let (queue, crowd) = &order[rank];
    let (inner, order) = (stage.clone(), order.clone());
    let task = crowd.task(move || {
        let mut random = Rand32::new(seed.into());
        let pause = inner.lasting(random.rand_range(0..3).into());
        match random.rand_range(0..2) {
            0 => pause(),
            _ => blocking(pause),
        }
        let next = rank + random.rand_range(1..3) as usize;
        if next < order.len() {
            link(&inner, &order, next, random.rand_u32())();
        }
    });
    let handle = stage.submit_with(pinned(*queue), task);
    move || handle.join().unwrap()
}

#[test]
fn pinned_tasks_that_wait_in_no_circle_end_one_at_a_time_through_any_resizes() {
    for program in 0..60 {
        let builder = move || workers(3).max_spare_threads(program as usize % 4);
        Stage::explore(3, builder, move |stage| {
            let mut random = Rand32::new(program);
            let mut order = [1, 2, 3].map(|queue| (queue, Crowd::default()));
            (0..3).for_each(|at| order.swap(at, random.rand_range(0..3) as usize));
            let mut joins = Vec::new();
            for _ in 0..16 {
                match random.rand_range(0..7) {
                    0 => stage.set_thread_count(1).unwrap(),
                    1 => stage
                        .set_thread_count(random.rand_range(1..5) as usize)
                        .unwrap(),
                    2 => stage.lasting(1)(),
                    3 => stage.post(stage.lasting(1)).unwrap(),
                    rank => joins.push(link(stage, &order, rank as usize % 2, random.rand_u32())),
                }
            }
            joins.into_iter().for_each(|join| join());
            assert!(order.iter().all(|(_, crowd)| crowd.most() <= 1));
        });
    }
}
