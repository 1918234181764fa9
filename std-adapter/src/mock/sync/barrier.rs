//! A meeting point.

use std::fmt;
use std::time::Duration;

use super::monitor::Monitor;
use crate::platform::simulation::Point;

/// As [`std::sync::Barrier`].
pub struct Barrier {
    size: usize,
    arrivals: Monitor<u64>,
}

/// As [`std::sync::BarrierWaitResult`].
#[derive(Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl BarrierWaitResult {
    /// True for one thread of each meeting.
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}

impl Barrier {
    /// One at which `size` threads meet. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new(size: usize) -> Self {
        Self {
            size,
            arrivals: Monitor::new("Barrier", 0),
        }
    }

    /// Blocks until that many threads have called this. It can then be used again.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        let point = Point::here("wait");
        self.arrivals.switch(point);
        let mine = self.arrivals.with(|arrivals| {
            *arrivals += 1;
            *arrivals
        });
        let last = mine.next_multiple_of(self.size.max(1) as u64);
        let is_leader = mine == last;
        if is_leader {
            self.arrivals.notify();
        }
        let all_here = |arrivals: &mut u64| (*arrivals >= last).then_some(());
        self.arrivals.wait_for(point, Duration::MAX, all_here);
        BarrierWaitResult { is_leader }
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}
