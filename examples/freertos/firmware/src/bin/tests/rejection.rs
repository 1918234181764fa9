//! Each policy, on a pool whose only worker is busy and whose only place is taken.

use core::time::Duration;

use firmware::board;
use millpond_core::RejectionPolicy::{self, Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond_core::{Config, Priority, RejectReason, ResultSlot, TaskError};
use millpond_freertos::FreeRtos;

use crate::fixture::*;

static SLOT: ResultSlot<FreeRtos, ()> = ResultSlot::new();

fn with_policy(policy: RejectionPolicy, case: fn(&'static Pool)) {
    with_pool(Config::new().rejection_policy(policy), 1, 1, case);
}

/// Leaves a task that logs 0 in the only place.
fn fill() {
    occupy(0);
    pool().post_with(Priority::Low, logs(0)).unwrap();
}

pub fn reject_hands_the_closure_back() {
    with_policy(Reject, |pool| {
        fill();
        pool.post(logs(1)).unwrap_err().into_inner()();
        let refused = pool.submit(&SLOT, logs(2)).unwrap().join();
        assert_eq!(refused, Err(TaskError::Rejected(RejectReason::QueueFull)));
        assert_eq!(drain(), [1, 0]);
        assert_eq!(pool.metrics().rejected, 2);
    });
}

pub fn caller_runs_on_the_submitting_task() {
    with_policy(CallerRuns, |pool| {
        fill();
        let on_worker = move || log(pool.current_worker().is_some().into());
        pool.post(on_worker).unwrap();
        assert_eq!(take_log(), [0]);
        assert_eq!((pool.metrics().caller_runs, pool.pending()), (1, 1));
    });
}

pub fn discard_drops_the_task() {
    with_policy(Discard, |pool| {
        fill();
        pool.post(logs(1)).unwrap();
        let discarded = pool.submit(&SLOT, logs(2)).unwrap().join();
        assert_eq!(discarded, Err(TaskError::Discarded));
        assert_eq!(drain(), [0]);
        assert_eq!(pool.metrics().discarded, 2);
    });
}

pub fn block_waits_for_room() {
    with_policy(Block, |pool| {
        fill();
        let wait = Duration::from_millis(5);
        let before = pool.now();
        board::set_alarm(2 * wait.subsec_nanos(), open_gate);
        pool.post(logs(1)).unwrap();
        assert!(pool.now() - before > wait);
        assert_eq!(drain(), [0, 1]);
    });
}

pub fn evict_lowest_makes_room_for_more_urgent_work() {
    with_policy(EvictLowest, |pool| {
        occupy(0);
        let victim = pool.submit_with(Priority::Low, &SLOT, logs(0)).unwrap();
        assert!(pool.post_with(Priority::Low, logs(1)).is_err());
        pool.post_with(Priority::High, logs(2)).unwrap();
        assert_eq!(victim.join(), Err(TaskError::Evicted));
        assert_eq!(drain(), [2]);
    });
}

pub fn an_interrupt_is_refused_whatever_the_policy() {
    for policy in [Reject, CallerRuns, Discard, Block, EvictLowest] {
        with_policy(policy, |_| {
            fill();
            board::set_alarm(1_000, || {
                let refused = pool().try_post(Priority::High, logs(1)).unwrap_err();
                assert_eq!(refused.reason(), RejectReason::QueueFull);
            });
            wait_for(|| pool().metrics().rejected == 1);
            assert_eq!(drain(), [0]);
        });
    }
}
