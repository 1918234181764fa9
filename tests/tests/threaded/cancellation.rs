//! Tokens, deadlines, run budgets and cancelling by handle.

use std::thread;
use std::time::Duration;

use millpond::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond::{
    CancelSource, Instant, RejectReason, RejectionPolicy, TaskError, TaskHandle, TaskOptions,
    TaskStatus, ThreadPool,
};
use millpond_tests::{DropCounter, Gate, Log, Probe, occupy, pinned, settle, watchdog};

const HOUR: Duration = Duration::from_secs(3_600);
const NANO: Duration = Duration::from_nanos(1);
const POLICIES: [RejectionPolicy; 5] = [Reject, CallerRuns, Discard, Block, EvictLowest];

fn one_worker(bound: usize, policy: RejectionPolicy) -> (ThreadPool<Probe>, Probe) {
    let probe = Probe::new();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(bound);
    let pool = builder.rejection_policy(policy).build_on(probe.clone());
    (pool.unwrap(), probe)
}

fn within(limit: Duration) -> TaskOptions {
    TaskOptions::new().deadline_in(limit)
}

/// Starts a task that waits at the gate, then reports whether it has been asked to stop.
fn start(pool: &ThreadPool<Probe>, options: TaskOptions) -> (TaskHandle<bool, Probe>, Gate) {
    let gate = Gate::new();
    let wait = gate.waiter();
    let handle = pool.handle_with(options, move |context| {
        assert!(!context.is_cancelled());
        wait();
        context.is_cancelled()
    });
    gate.wait_for(1);
    (handle, gate)
}

#[test]
fn at_submission_cancelled_beats_expired_beats_the_policy() {
    let _watchdog = watchdog();
    let source = CancelSource::new();
    source.cancel();
    let both = within(Duration::ZERO).cancel_token(source.token());
    for policy in POLICIES {
        let (pool, _) = one_worker(1, policy);
        let (gate, log) = (occupy(&pool), Log::new());
        for state in ["room", "full", "stopped"] {
            for (options, reason, error) in [
                (&both, RejectReason::Cancelled, TaskError::Cancelled),
                (
                    &within(Duration::ZERO),
                    RejectReason::Expired,
                    TaskError::Expired,
                ),
            ] {
                let refusal = pool.post_with(options.clone(), log.task(())).unwrap_err();
                assert_eq!(refusal.reason(), reason, "{policy}, {state}");
                assert_eq!(TaskError::from(refusal), error);
                let handle = pool.submit_with(options.clone(), log.task(()));
                assert!(handle.is_finished());
                assert_eq!(handle.reject_reason(), None);
                assert_eq!(handle.join(), Err(error));
            }
            match state {
                "room" => pool.post(|| {}).unwrap(),
                _ => pool.stop(),
            }
        }
        gate.open();
        let metrics = settle(&pool);
        assert_eq!((metrics.cancelled, metrics.expired), (6, 6));
        assert_eq!((metrics.rejected, log.count()), (0, 0));
    }
}

#[test]
fn token_and_deadline_are_checked_again_just_before_a_task_starts() {
    let _watchdog = watchdog();
    let (pool, probe) = one_worker(0, Reject);
    let (gate, source, log) = (occupy(&pool), CancelSource::new(), Log::new());
    probe.advance(HOUR);
    let handles = [
        source.token().into(),
        within(HOUR).cancel_token(source.token()),
        within(HOUR),
        TaskOptions::new().deadline_at(pool.now() + HOUR),
        within(HOUR + NANO),
        CancelSource::new().token().into(),
    ]
    .map(|options| pool.submit_with(options, || {}));
    pool.post_with(source.token(), log.task(())).unwrap();
    pool.post_with(within(HOUR), log.task(())).unwrap();

    source.cancel();
    probe.advance(HOUR);
    gate.open();
    settle(&pool);
    use TaskStatus::{Cancelled, Completed, Expired};
    assert_eq!(
        handles.map(|handle| handle.status()),
        [Cancelled, Cancelled, Expired, Expired, Completed, Completed]
    );
    assert_eq!(log.count(), 0);
}

#[test]
fn a_relative_deadline_counts_from_the_submitting_call() {
    let _watchdog = watchdog();
    let (pool, probe) = one_worker(0, Reject);
    let options = within(HOUR);
    for _ in 0..2 {
        probe.advance(2 * HOUR);
        assert_eq!(pool.submit_with(options.clone(), || 1).join(), Ok(1));
    }
}

#[test]
fn the_longest_duration_means_never() {
    let _watchdog = watchdog();
    let (pool, probe) = one_worker(0, Reject);
    probe.advance(HOUR);
    assert_eq!(pool.now() + Duration::MAX, Instant::NEVER);
    let (handle, gate) = start(&pool, within(Duration::MAX).run_budget(Duration::MAX));
    probe.advance(500 * 365 * 24 * HOUR);
    gate.open();
    assert_eq!(handle.join(), Ok(false));
    assert_eq!(settle(&pool).overran, 0);
    assert_eq!(pool.shutdown_timeout(Duration::MAX), Ok(()));
}

#[test]
fn cancelling_a_waiting_task_resolves_it_drops_it_and_frees_its_place_at_once() {
    let _watchdog = watchdog();
    let (pool, _) = one_worker(1, Reject);
    let (_gate, drops, source) = (occupy(&pool), DropCounter::new(), CancelSource::new());
    for n in 1..=200 {
        let handle = pool.submit_with(source.token(), drops.task());
        assert!(handle.cancel());
        assert_eq!((drops.count(), pool.pending()), (n, 0));
        assert_eq!(handle.status(), TaskStatus::Cancelled);
        assert!(!handle.cancel());
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
    }
    assert!(!source.token().is_cancelled());
}

#[test]
fn cancel_says_true_exactly_when_it_kept_the_task_from_running() {
    let _watchdog = watchdog();
    let (pool, log) = (ThreadPool::new(2), Log::new());
    let mut expected = Vec::new();
    for batch in 0..200 {
        let submit = |n| (n, pool.submit(log.task(n)));
        for (n, handle) in Vec::from_iter((batch * 20..batch * 20 + 20).map(submit)) {
            if handle.cancel() {
                assert_eq!(handle.join(), Err(TaskError::Cancelled));
            } else {
                assert_eq!(handle.join(), Ok(()));
                expected.push(n);
            }
        }
    }
    assert_eq!(settle(&pool).completed, expected.len() as u64);
    let mut ran = log.take();
    ran.sort_unstable();
    assert_eq!(ran, expected);
}

#[test]
fn a_running_task_is_told_of_each_kind_of_cancellation_and_still_delivers() {
    let _watchdog = watchdog();
    for cause in ["nothing", "handle", "token", "deadline", "budget", "all"] {
        let ((pool, probe), source) = (one_worker(0, Reject), CancelSource::new());
        let options = match cause {
            "deadline" => within(HOUR),
            "budget" => TaskOptions::new().run_budget(HOUR),
            _ => source.token().into(),
        };
        let (handle, gate) = start(&pool, options);
        match cause {
            "handle" => assert!(!handle.cancel()),
            "token" => source.cancel(),
            "all" => assert_eq!(pool.cancel_all(), 0),
            _ => probe.advance(HOUR + NANO),
        }
        assert_eq!(handle.status(), TaskStatus::Running);
        gate.open();
        assert_eq!(handle.join(), Ok(cause != "nothing"), "{cause}");
        assert_eq!(source.token().is_cancelled(), cause == "token");

        let next = pool.handle(|context| context.is_cancelled());
        assert_eq!(next.join(), Ok(false), "after {cause}");
        let metrics = settle(&pool);
        assert_eq!(metrics.completed, 2);
        assert_eq!(metrics.overran, u64::from(cause == "budget"));
    }
}

#[test]
fn cancel_all_clears_the_queues_and_flags_every_running_task() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(2);
    let pool = builder.build_on(Probe::new()).unwrap();
    let running = [1, 2].map(|n| start(&pool, pinned(n)));
    let queued = [1, 2].map(|n| pool.submit_with(pinned(n), || {}));
    assert_eq!(pool.cancel_all(), 2);
    assert_eq!(queued.map(|h| h.status()), [TaskStatus::Cancelled; 2]);
    for (handle, gate) in running {
        gate.open();
        assert_eq!(handle.join(), Ok(true));
    }
}

#[test]
fn a_run_budget_counts_running_time_only_and_overrides_the_default() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let builder = ThreadPool::builder()
        .thread_count(1)
        .default_run_budget(HOUR);
    let pool = builder.build_on(probe.clone()).unwrap();
    let run_for = |time| {
        let probe = probe.clone();
        move || probe.advance(time)
    };
    pool.post(run_for(2 * HOUR)).unwrap();
    assert_eq!(settle(&pool).overran, 1);

    let generous = TaskOptions::new().run_budget(3 * HOUR);
    pool.post_with(generous, run_for(2 * HOUR)).unwrap();
    pool.post(run_for(HOUR / 2)).unwrap();
    let metrics = settle(&pool);
    assert_eq!((metrics.overran, metrics.completed), (1, 3));
}

#[test]
fn a_blocking_join_expires_at_the_deadline_with_no_worker_free() {
    let _watchdog = watchdog();
    let (pool, probe) = one_worker(0, Reject);
    let (_gate, drops) = (occupy(&pool), DropCounter::new());
    let handle = pool.submit_with(within(Duration::from_millis(1)), drops.task());
    let joiner = thread::spawn(|| handle.join());
    probe.wait_until_parked(1);
    probe.advance(Duration::from_millis(1));
    assert_eq!(joiner.join().unwrap(), Err(TaskError::Expired));
    assert_eq!((drops.count(), pool.pending()), (1, 0));
}

#[test]
fn a_join_waits_past_the_deadline_for_a_task_that_has_started() {
    let _watchdog = watchdog();
    let (pool, probe) = one_worker(0, Reject);
    let (handle, gate) = start(&pool, within(HOUR));
    probe.advance(2 * HOUR);
    let joiner = thread::spawn(|| handle.join());
    // The joiner, and the timer's thread.
    probe.wait_until_parked(2);
    gate.open();
    assert_eq!(joiner.join().unwrap(), Ok(true));
}

#[test]
fn a_full_queue_sheds_dead_tasks_before_its_policy_applies() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        for death in [TaskStatus::Expired, TaskStatus::Cancelled] {
            let ((pool, probe), source) = (one_worker(3, policy), CancelSource::new());
            let _gate = occupy(&pool);
            let mortal = within(HOUR).cancel_token(source.token());
            let queued = [within(9 * HOUR), mortal, TaskOptions::new()]
                .map(|options| pool.submit_with(options, || {}));
            match death {
                TaskStatus::Expired => probe.advance(HOUR),
                _ => source.cancel(),
            }
            let refusal = pool.try_post(TaskOptions::new(), || {}).unwrap_err();
            assert_eq!(refusal.reason(), RejectReason::QueueFull);
            assert_eq!(queued[1].status(), TaskStatus::Queued);

            assert_eq!(pool.submit(|| {}).status(), TaskStatus::Queued, "{policy}");
            let statuses = queued.each_ref().map(|handle| handle.status());
            assert_eq!(statuses, [TaskStatus::Queued, death, TaskStatus::Queued]);

            probe.advance(9 * HOUR);
            assert_eq!(pool.submit(|| {}).status(), TaskStatus::Queued, "{policy}");
            assert_eq!(queued[0].status(), TaskStatus::Expired);
        }
    }
}

#[test]
fn a_token_outlives_its_source_and_serves_several_pools() {
    let _watchdog = watchdog();
    let source = CancelSource::new();
    let token = source.token();
    let pools = [(); 2].map(|()| one_worker(1, Reject).0);
    let _gates = pools.each_ref().map(occupy);
    for pool in &pools {
        pool.post_with(token.clone(), || {}).unwrap();
        assert!(pool.post(|| {}).is_err());
    }
    source.cancel();
    drop(source);
    assert!(token.is_cancelled());
    for pool in &pools {
        pool.post(|| {}).unwrap();
    }
}
