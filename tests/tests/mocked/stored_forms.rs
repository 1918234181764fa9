//! What users have stored must go on opening: format 1, with field names (JSON) and without (postcard).
//! Nothing here may change.

use std::fmt::Debug;

use millpond::{
    Metrics, Priority, QueuePolicy, RejectReason, RejectionPolicy, SchedulingPolicy, TaskStatus,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn is_stored_as<T>(value: T, json: &str, bytes: &[u8])
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
    assert_eq!(postcard::to_allocvec(&value).unwrap(), bytes);
    assert_eq!(serde_json::from_str::<T>(json).unwrap(), value);
    assert_eq!(postcard::take_from_bytes(bytes), Ok((value, &[][..])));
}

macro_rules! are_stored_by_name {
    ($($Enum:ident: $($Variant:ident $name:literal),+;)+) => {$($(
        let bytes = [&[$name.len() as u8], $name.as_bytes()].concat();
        is_stored_as($Enum::$Variant, concat!('"', $name, '"'), &bytes);
    )+)+};
}

#[test]
fn every_policy_priority_and_status_keeps_its_form() {
    are_stored_by_name! {
        Priority: Lowest "lowest", Low "low", Normal "normal", High "high", Highest "highest";
        QueuePolicy: Priority "priority", Fifo "fifo", Lifo "lifo";
        SchedulingPolicy: RoundRobin "round_robin", LeastLoaded "least_loaded", Affinity "affinity",
            AffinityThenLeastLoaded "affinity_then_least_loaded";
        RejectionPolicy: Reject "reject", CallerRuns "caller_runs", Discard "discard", Block "block",
            EvictLowest "evict_lowest";
        TaskStatus: Created "created", Queued "queued", Running "running", Completed "completed",
            Panicked "panicked", Cancelled "cancelled", Expired "expired", Evicted "evicted",
            Discarded "discarded", Rejected "rejected";
        RejectReason: QueueFull "queue_full", Stopped "stopped", NotStarted "not_started",
            Cancelled "cancelled", Expired "expired";
    }
}

#[test]
fn metrics_keep_their_fields_and_their_order() {
    let mut m = Metrics::default();
    (m.submitted, m.completed, m.panicked, m.cancelled) = (300, 2, 3, 4);
    (m.expired, m.evicted, m.discarded, m.rejected) = (5, 6, 7, 8);
    (m.caller_runs, m.stolen, m.overran, m.pending, m.active) = (9, 10, 11, 12, 13);
    let json = concat!(
        r#"{"submitted":300,"completed":2,"panicked":3,"cancelled":4,"expired":5,"evicted":6,"#,
        r#""discarded":7,"rejected":8,"caller_runs":9,"stolen":10,"overran":11,"#,
        r#""pending":12,"active":13}"#,
    );
    is_stored_as(m, json, &[0xac, 2, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]);
}
