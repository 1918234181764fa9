//! What can be read off a queue of jobs.

use millpond_core::internal::Queue;
use millpond_core::{Instant, Lock};

use super::TwoSided;
use crate::backlog::age;
use crate::job::Job;

impl<L: Lock> TwoSided<L, Job> {
    /// When its oldest task was handed over, if the pool notes that.
    pub(in crate::backlog) fn waiting_since(&self) -> Option<Instant> {
        if self.occupied().is_empty() {
            return None;
        }
        self.with_both(|intake, outlet| {
            let lanes = outlet.each_lane().chain(intake.store.each_lane());
            lanes.filter_map(age::waiting_since).min()
        })
    }
}
