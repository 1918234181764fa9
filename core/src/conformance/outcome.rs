//! What is checked, and how it went.

use core::fmt;

/// The error says what the platform did wrong.
pub(super) type Finding = Result<(), &'static str>;

/// One part of the contract. Checks are made in the order listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Check {
    /// The clock does not go backwards on one thread.
    Clock,
    /// A park takes the token, and the next sleeps until its timeout, as the clock shows. Some may
    /// return early, but not all.
    TimedPark,
    /// An unpark that comes before the park is remembered.
    EarlyUnpark,
    /// A spawned thread runs its entry.
    Spawn,
    /// A thread's handle equals its own, and no other's.
    Identity,
    /// An unpark wakes another thread, whether its timeout is short, enormous or absent.
    Wake,
    /// The clock does not go backwards from one thread to another.
    SharedClock,
    /// The lock excludes, also once a second lock has been taken and released inside it.
    Exclusion,
    /// Joining and unparking a thread that has ended is harmless.
    LateUnpark,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Clock => "clock",
            Self::TimedPark => "timed_park",
            Self::EarlyUnpark => "early_unpark",
            Self::Spawn => "spawn",
            Self::Identity => "identity",
            Self::Wake => "wake",
            Self::SharedClock => "shared_clock",
            Self::Exclusion => "exclusion",
            Self::LateUnpark => "late_unpark",
        })
    }
}

/// How a [`Check`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Outcome {
    /// No fault was seen.
    Passed,
    /// The platform broke its contract in the way described.
    Failed(&'static str),
    /// It relies on something that an earlier check found broken.
    Skipped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Failed(fault) => write!(f, "FAILED: {fault}"),
            Self::Skipped => f.write_str("skipped after an earlier failure"),
        }
    }
}
