//! The `serde` feature.

use millpond::{
    Metrics, Priority, QueuePolicy, RejectReason, RejectionPolicy, SchedulingPolicy, TaskStatus,
    ThreadPool,
};
use millpond_tests::{settle, watchdog};
use serde_json::{from_value, json, to_value};

#[test]
fn policies_and_statuses_are_written_as_their_names_and_read_back() {
    let values = (
        Priority::Highest,
        QueuePolicy::Lifo,
        SchedulingPolicy::AffinityThenLeastLoaded,
        RejectionPolicy::CallerRuns,
        RejectReason::QueueFull,
        TaskStatus::Evicted,
    );
    let names = json!([
        "highest",
        "lifo",
        "affinity_then_least_loaded",
        "caller_runs",
        "queue_full",
        "evicted"
    ]);
    assert_eq!(to_value(values).unwrap(), names);
    assert_eq!(Some(values), from_value(names).ok());
}

#[test]
fn a_config_file_may_spell_a_policy_as_a_command_line_does() {
    for spelling in ["evict-lowest", "EvictLowest", " EVICT_LOWEST "] {
        assert_eq!(
            from_value(json!(spelling)).ok(),
            Some(RejectionPolicy::EvictLowest)
        );
    }
}

#[test]
fn a_bad_policy_is_named_with_the_valid_ones() {
    let error = |value| from_value::<QueuePolicy>(value).unwrap_err().to_string();
    assert_eq!(
        error(json!("random")),
        r#""random": unknown queue policy; expected one of: priority, fifo, lifo"#
    );
    assert!(error(json!(3)).contains("the name of a queue policy"));
}

#[test]
fn metrics_are_exported_by_field_name_and_read_back() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    (0..2).for_each(|_| pool.post(|| ()).unwrap());
    pool.shutdown();
    pool.post(|| ()).unwrap_err();
    let metrics = settle(&pool);
    let exported = json!({
        "submitted": 3, "completed": 2, "panicked": 0, "cancelled": 0, "expired": 0, "evicted": 0,
        "discarded": 0, "rejected": 1, "caller_runs": 0, "stolen": 0, "overran": 0,
        "pending": 0, "active": 0,
    });
    assert_eq!(to_value(metrics).unwrap(), exported);
    assert_eq!(from_value(exported).ok(), Some(metrics));
}

#[test]
fn metrics_from_another_release_can_be_read() {
    let metrics: Metrics = from_value(json!({ "completed": 5, "unheard_of": 1 })).unwrap();
    assert_eq!((metrics.completed, metrics.rejected), (5, 0));
}
