//! Each policy, on a pool whose only worker is busy and whose only slot is taken.

use millpond_core::RejectionPolicy::{self, CallerRuns, Discard, EvictLowest, Reject};
use millpond_core::{Config, Priority, RejectReason, TaskError};

use super::fixture::*;

static SLOT: ResultSlot<()> = ResultSlot::new();

pub fn with_policy(policy: RejectionPolicy, case: fn(&'static Pool)) {
    with_pool(Config::new().rejection_policy(policy), 1, 1, case);
}

/// Leaves a task that logs 0 in the only slot.
pub fn fill() {
    occupy(0);
    pool().post_with(Priority::Low, logs(0)).unwrap();
}

pub fn reject_hands_the_closure_back() {
    with_policy(Reject, |pool| {
        fill();
        pool.post(logs(1)).unwrap_err().into_inner()();
        let refused = join(pool.submit(&SLOT, logs(2)).unwrap());
        assert_eq!(refused, Err(TaskError::Rejected(RejectReason::QueueFull)));
        assert_eq!(drain(), [1, 0]);
        assert_eq!(pool.metrics().rejected, 2);
    });
}

pub fn caller_runs_before_the_call_returns() {
    with_policy(CallerRuns, |pool| {
        fill();
        pool.post(logs(1)).unwrap();
        assert_eq!(take_log(), [1]);
        assert_eq!((pool.metrics().caller_runs, pool.pending()), (1, 1));
    });
}

pub fn discard_drops_the_task() {
    with_policy(Discard, |pool| {
        fill();
        pool.post(logs(1)).unwrap();
        let discarded = join(pool.submit(&SLOT, logs(2)).unwrap());
        assert_eq!(discarded, Err(TaskError::Discarded));
        assert_eq!(drain(), [0]);
        assert_eq!(pool.metrics().discarded, 2);
    });
}

pub fn evict_lowest_makes_room_for_more_urgent_work() {
    with_policy(EvictLowest, |pool| {
        occupy(0);
        let victim = pool.submit_with(Priority::Low, &SLOT, logs(0)).unwrap();
        assert!(pool.post_with(Priority::Low, logs(1)).is_err());
        pool.post_with(Priority::High, logs(2)).unwrap();
        assert_eq!(join(victim), Err(TaskError::Evicted));
        assert_eq!(drain(), [2]);
    });
}

pub fn an_interrupt_is_refused_whatever_the_policy() {
    for policy in [Reject, CallerRuns, Discard, EvictLowest] {
        with_policy(policy, refuse_an_interrupt);
    }
}

pub fn refuse_an_interrupt(pool: &'static Pool) {
    fill();
    board::set_alarm(1_000, || {
        let refused = super::fixture::pool().try_post(Priority::High, logs(1));
        assert_eq!(refused.unwrap_err().reason(), RejectReason::QueueFull);
    });
    wait_for(|| pool.metrics().rejected == 1);
    assert_eq!(drain(), [0]);
}
