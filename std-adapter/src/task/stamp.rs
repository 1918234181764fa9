//! What timings and limits on waiting need to know of a task.

use crate::queue::Lane;
use crate::{Instant, Priority};

const PRIORITY_BITS: u32 = 3;
/// 73 years. A limit of this or more is none.
const NO_LIMIT: u64 = u64::MAX >> PRIORITY_BITS;

/// It is two words, to fit beside an inline closure.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// `NEVER` unless the task is timed, or has a limit on its wait.
    pub(crate) queued_at: Instant,
    /// How many nanoseconds it may wait, and below those its priority.
    limit_and_priority: u64,
}

impl Stamp {
    pub(crate) const NONE: Self = Self {
        queued_at: Instant::NEVER,
        limit_and_priority: NO_LIMIT << PRIORITY_BITS,
    };

    #[inline]
    pub(crate) fn new(queued_at: Instant, start_by: Instant, priority: Priority) -> Self {
        let limit = match start_by {
            Instant::NEVER => NO_LIMIT,
            _ => nanos_between(queued_at, start_by).min(NO_LIMIT),
        };
        Self {
            queued_at,
            limit_and_priority: limit << PRIORITY_BITS | priority as u64,
        }
    }

    #[inline]
    fn limit(self) -> Option<u64> {
        Some(self.limit_and_priority >> PRIORITY_BITS).filter(|&limit| limit != NO_LIMIT)
    }

    #[inline]
    pub(crate) fn has_limit(self) -> bool {
        self.limit().is_some()
    }

    /// The earlier of its deadline and the end of its `max_queue_delay`.
    #[inline]
    pub(crate) fn start_by(self) -> Instant {
        self.limit().map_or(Instant::NEVER, |limit| {
            Instant::from_nanos(self.queued_at.as_nanos() + limit)
        })
    }

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        Lane::priority_at((self.limit_and_priority % (1 << PRIORITY_BITS)) as usize)
    }

    /// It reads the clock only if it has to.
    #[inline]
    pub(crate) fn has_expired(self, now: impl FnOnce() -> Instant) -> bool {
        self.has_limit() && now() >= self.start_by()
    }

    /// Whether it has used a quarter of its time to wait, and has not expired.
    #[inline]
    pub(crate) fn is_behind(self, now: Instant) -> bool {
        self.limit()
            .is_some_and(|limit| (limit / 4..limit).contains(&nanos_between(self.queued_at, now)))
    }
}

/// 0 if `to` is the earlier.
#[inline]
pub(crate) fn nanos_between(from: Instant, to: Instant) -> u64 {
    to.as_nanos().saturating_sub(from.as_nanos())
}
