//! How long the tasks in a lane have waited, found without a walk along it.

use millpond_core::Instant;

use crate::job::Job;

/// How many jobs with no time noted, such as timed work, are passed over at the front of a lane.
const MOST_PASSED: usize = 64;

/// When the first of `lane`, which is in order of arrival, was handed over.
pub(super) fn waiting_since<'a>(lane: impl Iterator<Item = &'a mut Job>) -> Option<Instant> {
    lane.take(MOST_PASSED + 1).find_map(Job::waiting_since)
}
