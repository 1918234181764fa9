//! The stable names of policies, priorities and statuses.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use millpond::{
    ParseNameError, Priority, QueuePolicy, RejectReason, RejectionPolicy, SchedulingPolicy,
    TaskStatus,
};

/// Checks every spelling of every variant, and that an unknown name lists them all.
#[track_caller]
fn check_names<T>(variants: &[T], names: &str)
where
    T: Copy + Debug + Display + PartialEq + FromStr<Err = ParseNameError>,
{
    let printed: Vec<_> = variants.iter().map(T::to_string).collect();
    assert_eq!(printed.join(", "), names);
    for (&variant, name) in variants.iter().zip(printed) {
        for spelling in [
            name.to_uppercase(),
            name.replace('_', "-"),
            format!("{variant:?}"),
            format!(" \t{name}\n"),
            name,
        ] {
            assert_eq!(spelling.parse(), Ok(variant), "{spelling:?}");
        }
    }
    for unknown in ["", "_", "nonsense", "lo"] {
        let error = unknown.parse::<T>().unwrap_err().to_string();
        assert!(error.ends_with(names), "{error}");
    }
}

#[test]
fn priorities_are_named_and_ordered() {
    use Priority::*;
    let all = [Lowest, Low, Normal, High, Highest];
    check_names(&all, "lowest, low, normal, high, highest");
    assert!(all.is_sorted_by(|a, b| a < b));
    assert_eq!(Priority::default(), Normal);
}

#[test]
fn queue_policies_are_named_and_each_predicate_picks_one() {
    use QueuePolicy::*;
    let all = [Priority, Fifo, Lifo];
    check_names(&all, "priority, fifo, lifo");
    assert_eq!(all.map(QueuePolicy::uses_priority), [true, false, false]);
    assert_eq!(all.map(QueuePolicy::is_fifo), [false, true, false]);
    assert_eq!(all.map(QueuePolicy::is_lifo), [false, false, true]);
    assert_eq!(QueuePolicy::default(), Priority);
}

#[test]
fn scheduling_policies_are_named() {
    use SchedulingPolicy::*;
    check_names(
        &[RoundRobin, LeastLoaded, Affinity, AffinityThenLeastLoaded],
        "round_robin, least_loaded, affinity, affinity_then_least_loaded",
    );
    assert_eq!(SchedulingPolicy::default(), AffinityThenLeastLoaded);
}

#[test]
fn rejection_policies_are_named_and_each_predicate_picks_one() {
    use RejectionPolicy::*;
    let all = [Reject, CallerRuns, Discard, Block, EvictLowest];
    check_names(&all, "reject, caller_runs, discard, block, evict_lowest");
    for policy in all {
        assert_eq!(policy.reports_rejection(), policy == Reject);
        assert_eq!(policy.runs_on_caller(), policy == CallerRuns);
        assert_eq!(policy.discards_task(), policy == Discard);
    }
    assert_eq!(RejectionPolicy::default(), Reject);
}

#[test]
fn statuses_are_named() {
    use TaskStatus::*;
    check_names(
        &[
            Created, Queued, Running, Completed, Panicked, Cancelled, Expired, Evicted, Discarded,
            Rejected,
        ],
        "created, queued, running, completed, panicked, cancelled, expired, evicted, discarded, \
         rejected",
    );
}

#[test]
fn reject_reasons_are_named() {
    use RejectReason::*;
    check_names(
        &[QueueFull, Stopped, NotStarted, Cancelled, Expired],
        "queue_full, stopped, not_started, cancelled, expired",
    );
}
