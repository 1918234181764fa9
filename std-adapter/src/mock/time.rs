//! Stands in for `std::time`.

use std::ops::{Add, AddAssign, Sub, SubAssign};
pub use std::time::{Duration, SystemTimeError, TryFromFloatSecsError};
use std::{fmt, time};

use crate::platform::simulation::{Effect, Member, Point};

/// As [`std::time::UNIX_EPOCH`].
pub const UNIX_EPOCH: SystemTime = SystemTime::UNIX_EPOCH;

/// From the epoch to 2030-01-01 00:00 UTC. The real date would spoil replay.
const FIRST_DATE: Duration = Duration::from_secs(1_893_456_000);

/// As [`std::time::Instant`]. Inside a run it reads the virtual clock, and that is a switch point.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(time::Instant);

impl Instant {
    /// The time now.
    #[track_caller]
    pub fn now() -> Self {
        Point::here("Instant::now").switch(Effect::Read);
        Self::without_switching()
    }

    pub(super) fn without_switching() -> Self {
        let in_run = Member::with(|me| me.run.began + me.world().elapsed());
        Self(in_run.unwrap_or_else(time::Instant::now))
    }

    /// The time since this instant, or zero if it is still to come.
    #[track_caller]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0)
    }

    /// The time since `earlier`, or `None` if that is later.
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_duration_since(earlier.0)
    }

    /// The same as [`duration_since`](Self::duration_since).
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

/// As [`std::time::SystemTime`], to and from which it converts. Each run begins at 2030-01-01 00:00
/// UTC, and its date follows the virtual clock. Reading it there is a switch point.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemTime(time::SystemTime);

impl SystemTime {
    /// 1970-01-01 00:00 UTC.
    pub const UNIX_EPOCH: Self = Self(time::UNIX_EPOCH);

    /// The date and time now.
    #[track_caller]
    pub fn now() -> Self {
        Point::here("SystemTime::now").switch(Effect::Read);
        let in_run = Member::with(|me| UNIX_EPOCH + FIRST_DATE + me.world().elapsed());
        in_run.unwrap_or_else(|| Self(time::SystemTime::now()))
    }

    /// The time since this date.
    ///
    /// # Errors
    ///
    /// If it is still to come.
    #[track_caller]
    pub fn elapsed(&self) -> Result<Duration, SystemTimeError> {
        Self::now().duration_since(*self)
    }

    /// The time since `earlier`.
    ///
    /// # Errors
    ///
    /// If that is later.
    pub fn duration_since(&self, earlier: Self) -> Result<Duration, SystemTimeError> {
        self.0.duration_since(earlier.0)
    }
}

impl From<time::SystemTime> for SystemTime {
    fn from(date: time::SystemTime) -> Self {
        Self(date)
    }
}

impl From<SystemTime> for time::SystemTime {
    fn from(date: SystemTime) -> Self {
        date.0
    }
}

/// What the two kinds of reading have in common. Each wraps std's.
macro_rules! readings {
    ($($name:ident),+) => {$(
        impl $name {
            /// `None` if the sum cannot be represented.
            pub fn checked_add(&self, duration: Duration) -> Option<Self> {
                self.0.checked_add(duration).map(Self)
            }

            /// `None` if the difference cannot be represented.
            pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
                self.0.checked_sub(duration).map(Self)
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;

            fn add(self, duration: Duration) -> Self {
                Self(self.0 + duration)
            }
        }

        impl AddAssign<Duration> for $name {
            fn add_assign(&mut self, duration: Duration) {
                self.0 += duration;
            }
        }

        impl Sub<Duration> for $name {
            type Output = Self;

            fn sub(self, duration: Duration) -> Self {
                Self(self.0 - duration)
            }
        }

        impl SubAssign<Duration> for $name {
            fn sub_assign(&mut self, duration: Duration) {
                self.0 -= duration;
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

readings!(Instant, SystemTime);
