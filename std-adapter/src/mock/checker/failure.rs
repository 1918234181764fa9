//! What `check` has found.

use std::fmt;

/// A run of [`check`](crate::mock::check) that failed. It prints as the whole report, whose wording
/// may change.
#[derive(Clone, thiserror::Error)]
#[error("{report}")]
pub struct Failure {
    pub(super) seed: u64,
    pub(super) preemptions: usize,
    pub(super) report: String,
}

impl Failure {
    /// The first seed that failed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How often the schedule in the report, which has been shrunk, switches away from code that
    /// could have gone on.
    pub fn preemptions(&self) -> usize {
        self.preemptions
    }
}

/// The report too, since this is what `unwrap` prints.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report)
    }
}
