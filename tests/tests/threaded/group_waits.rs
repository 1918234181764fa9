//! Whoever waits for a group's work, or works beside it, is neither stranded nor misplaced.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use millpond::mock::{self, MockPlatform};
use millpond::{
    CancelSource, Group, RejectionPolicy, Spawner, TaskError, TaskOptions, TaskSet, ThreadPool,
    WouldDeadlock,
};
use millpond_tests::{OnDrop, assert_balanced, pinned};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn nap(mock: &MockPlatform, millis: u64) -> impl Fn() + Send + use<> {
    let mock = mock.clone();
    move || mock.sleep(ms(millis))
}

fn pool_and_lane(
    mock: &MockPlatform,
    workers: usize,
) -> (ThreadPool<MockPlatform>, Group<MockPlatform>) {
    let pool = ThreadPool::builder()
        .thread_count(workers)
        .build_on(mock.clone())
        .unwrap();
    let lane = pool.group().max_running(1).build().unwrap();
    (pool, lane)
}

#[test]
fn tasks_of_a_lane_that_each_join_a_child_never_overlap() {
    static DEPTH: AtomicUsize = AtomicUsize::new(0);
    static DEEPEST: AtomicUsize = AtomicUsize::new(0);
    let pool = ThreadPool::new(2);
    let lane = pool.group().max_running(1).build().unwrap();
    let (open, gate) = mpsc::channel::<()>();
    lane.post(move || _ = gate.recv()).unwrap();
    for _ in 0..2_000 {
        let parent = || {
            DEEPEST.fetch_max(DEPTH.fetch_add(1, SeqCst) + 1, SeqCst);
            Spawner::current().unwrap().submit(|| ()).join().unwrap();
            DEPTH.fetch_sub(1, SeqCst);
        };
        lane.post(parent).unwrap();
    }
    drop(open);
    lane.wait_idle().unwrap();
    assert_eq!((DEEPEST.load(SeqCst), lane.metrics().completed), (1, 4_001));
}

#[test]
fn a_task_that_is_helped_from_inside_another_pools_task_has_its_own_group() {
    let ours = ThreadPool::new(1);
    let inline = ThreadPool::builder()
        .thread_count(1)
        .rejection_policy(RejectionPolicy::CallerRuns);
    let theirs = inline.build().unwrap();
    let group = ours.group().name("ours").build().unwrap();
    let _namesake = theirs.group().name("theirs").build().unwrap();
    theirs.stop();
    let innermost = move || {
        group
            .submit(|| format!("{:?}", Spawner::current()))
            .join()
            .unwrap()
    };
    let seen = ours
        .submit(move || theirs.submit(innermost).join().unwrap())
        .join()
        .unwrap();
    assert!(seen.contains("ours"), "{seen}");
}

#[test]
fn a_cancelled_closures_drop_is_told_that_it_cannot_wait_for_idleness() {
    mock::run(0, |mock| {
        let (pool, lane) = pool_and_lane(mock, 1);
        pool.post(nap(mock, 10)).unwrap();
        mock.sleep(ms(1));
        let ((sender, answer), same) = (mpsc::channel(), lane.clone());
        let guard = OnDrop::new(move || sender.send(same.wait_idle()).unwrap());
        assert!(lane.submit(move || drop(guard)).cancel());
        assert_eq!(answer.try_recv(), Ok(Err(WouldDeadlock)));
    });
}

#[test]
fn a_scope_that_waits_for_a_place_in_a_stopped_pool_keeps_its_limits() {
    mock::explore(0..20, |mock| {
        let (pool, lane) = pool_and_lane(mock, 1);
        lane.post(nap(mock, 10_000)).unwrap();
        mock.sleep(ms(1));
        pool.stop();
        let run = |options: TaskOptions| {
            (
                lane.with(options).scope(|scope| scope.spawn(|| ())),
                mock.elapsed(),
            )
        };
        assert_eq!(
            run(TaskOptions::new().deadline_in(ms(5))),
            (Err(TaskError::Expired), ms(6))
        );

        let (source, pause) = (CancelSource::new(), nap(mock, 4));
        let token = source.token();
        let canceller = mock.spawn_thread(move || {
            pause();
            source.cancel();
        });
        assert_eq!(run(token.into()), (Err(TaskError::Cancelled), ms(10)));
        canceller.join();
        pool.shutdown();
        assert_balanced(&lane.metrics());
    });
}

#[test]
fn a_worker_stops_running_the_tasks_ahead_once_the_one_it_waits_for_is_dead() {
    type Wait = fn(Spawner<MockPlatform>) -> Result<(), TaskError>;
    let waits: [Wait; 2] = [
        |lane| lane.submit(|| ()).join(),
        |lane| lane.scope(|scope| scope.spawn(|| ())),
    ];
    for wait in waits {
        mock::run(0, move |mock| {
            let ((pool, lane), mock) = (pool_and_lane(mock, 1), mock.clone());
            let waiter = pool.submit(move || {
                (0..100).for_each(|_| lane.post(nap(&mock, 10)).unwrap());
                (
                    wait(lane.with(TaskOptions::new().deadline_in(ms(15)))),
                    mock.elapsed(),
                )
            });
            assert_eq!(waiter.join(), Ok((Err(TaskError::Expired), ms(20))));
        });
    }
}

#[test]
fn a_stranger_that_a_lanes_task_helps_cannot_run_inline_in_its_place() {
    mock::run(0, |mock| {
        let (pool, other) = pool_and_lane(mock, 1);
        let lane = pool.group().max_running(1).max_queue_size(1);
        let lane = lane
            .rejection_policy(RejectionPolicy::CallerRuns)
            .build()
            .unwrap();
        let same = lane.clone();
        let holder = lane.submit(move || {
            same.post(|| ()).unwrap();
            other.submit(move || same.post(|| ()).is_err()).join()
        });
        assert_eq!(holder.join(), Ok(Ok(true)));
    });
}

#[test]
fn every_workers_own_queue_gets_its_turns_beside_a_busy_group() {
    mock::run(0, |mock| {
        let (pool, _) = pool_and_lane(mock, 2);
        let group = pool.group().build().unwrap();
        pool.post_with(pinned(1), nap(mock, 5)).unwrap();
        pool.post_with(pinned(2), nap(mock, 10)).unwrap();
        mock.sleep(ms(1));
        for _ in 0..300 {
            group.post(nap(mock, 10)).unwrap();
            pool.post_with(pinned(2), nap(mock, 10)).unwrap();
        }
        pool.submit_with(pinned(1), || ()).join().unwrap();
        assert_eq!(mock.elapsed(), ms(15));
    });
}

#[test]
fn a_token_stops_due_work_that_waits_behind_a_cap() {
    mock::run(0, |mock| {
        let (pool, lane) = pool_and_lane(mock, 2);
        let (source, ran) = (CancelSource::new(), Arc::new(AtomicBool::new(false)));
        lane.post(nap(mock, 1_000)).unwrap();
        let flag = Arc::clone(&ran);
        lane.with(source.token())
            .post_after(ms(5), move || flag.store(true, SeqCst))
            .unwrap();
        mock.sleep(ms(100));
        assert_eq!(lane.pending(), 1);
        source.cancel();
        pool.shutdown();
        assert_eq!((ran.load(SeqCst), lane.metrics().cancelled), (false, 1));
    });
}

#[test]
fn a_second_cancel_returns_only_once_every_child_is_cancelled() {
    let root = CancelSource::new();
    let children = Vec::from_iter((0..100_000).map(|_| root.child()));
    let ends = [children.first().unwrap(), children.last().unwrap()];
    std::thread::scope(|scope| {
        scope.spawn(|| root.cancel());
        while !ends.iter().any(|child| child.is_cancelled()) {
            std::thread::yield_now();
        }
        root.cancel();
        assert!(ends.iter().all(|child| child.is_cancelled()));
    });
}

/// The set's reader wants its turns back while the future is using one of them. The future has lent the
/// other on, and the reader must not keep that from being borrowed.
#[test]
fn a_lender_that_waits_for_its_lane_does_not_hold_up_the_cap_round_it() {
    mock::explore(0..200, |mock| {
        let pool = ThreadPool::builder().thread_count(1);
        let pool = pool.build_on(mock.clone()).unwrap();
        let parent = pool.group().max_running(1).build().unwrap();
        let (own, other) = (parent.lane("own"), parent.lane("other"));
        let spawner = own.clone();
        let reader = own.submit(move || {
            let pause = spawner.sleep(ms(4));
            let future = spawner.spawn_future(async move {
                pause.await.unwrap();
                other.post(|| ()).unwrap();
                other.submit(|| 42).join()
            });
            TaskSet::from_iter([future]).wait_next()
        });
        assert_eq!(reader.join(), Ok(Some((0, Ok(Ok(42))))));
    });
}
