//! Points on a platform's clock.

use core::ops::{Add, Sub};
use core::time::Duration;

/// A reading of a [`Platform`](crate::Platform)'s clock, in nanoseconds from an origin that the platform chose.
///
/// All arithmetic saturates. The last instant, 584 years from the origin, means "never".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// An instant that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    /// The instant `nanos` nanoseconds after the origin.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the origin.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    pub const fn duration_since(self, earlier: Self) -> Duration {
        let nanos = self.0.saturating_sub(earlier.0);
        if cfg!(target_pointer_width = "64") {
            Duration::from_nanos(nanos)
        } else {
            without_division(nanos)
        }
    }

    #[inline]
    pub(crate) const fn plus(self, nanos: Nanos) -> Self {
        Self(self.0.saturating_add(nanos.0))
    }

    /// Whether this instant has come. Reads no clock for [`NEVER`](Self::NEVER).
    #[inline]
    pub(crate) fn has_passed(self, now: impl FnOnce() -> Self) -> bool {
        self != Self::NEVER && now() >= self
    }
}

/// As [`Duration::from_nanos`], which would cost a small chip the routine for 64-bit division.
const fn without_division(mut nanos: u64) -> Duration {
    const SECOND: u64 = 1_000_000_000;
    let mut seconds = 0;
    while nanos >= SECOND {
        // A second is a little under 2^30 ns, so each round takes out over nine tenths.
        let whole = if nanos >> 30 == 0 { 1 } else { nanos >> 30 };
        (seconds, nanos) = (seconds + whole, nanos - whole * SECOND);
    }
    Duration::new(seconds, nanos as u32)
}

/// A [`Duration`] in half the space, saturating at "for ever".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Nanos(pub(crate) u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const FOR_EVER: Self = Self(u64::MAX);

    pub(crate) const fn new(duration: Duration) -> Self {
        let whole_seconds = duration.as_secs().saturating_mul(1_000_000_000);
        Self(whole_seconds.saturating_add(duration.subsec_nanos() as u64))
    }

    /// The instant this long from now. Reads no clock for [`FOR_EVER`](Self::FOR_EVER).
    #[inline]
    pub(crate) fn after(self, now: impl FnOnce() -> Instant) -> Instant {
        if self == Self::FOR_EVER {
            return Instant::NEVER;
        }
        now().plus(self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.plus(Nanos::new(duration))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(Nanos::new(duration).0))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn nanoseconds_convert_exactly_without_division() {
        let edges = (0..64).map(|bit| 1 << bit).chain([1_000_000_000, u64::MAX]);
        for nanos in edges.flat_map(|edge| [edge - 1, edge]) {
            assert_eq!(without_division(nanos), Duration::from_nanos(nanos));
        }
    }
}
