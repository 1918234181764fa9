//! Identifiers of workers and tasks.

use core::fmt;
use core::num::{NonZeroU32, NonZeroU64};

/// A worker of a pool. Ids count from 1.
///
/// As an affinity, an id past the pool's last wraps round, so any key can serve as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct WorkerId(NonZeroU32);

impl WorkerId {
    /// The worker numbered `n`, or `None` for 0.
    pub const fn new(n: u32) -> Option<Self> {
        match NonZeroU32::new(n) {
            Some(n) => Some(Self(n)),
            None => None,
        }
    }

    /// The worker at `index`, counting from 0. An index too large for an id, such as a hash,
    /// wraps round modulo `u32::MAX`.
    pub const fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add((index % u32::MAX as usize) as u32))
    }

    /// The worker's position, counting from 0.
    pub const fn index(self) -> usize {
        (self.0.get() - 1) as usize
    }

    /// The worker's number, counting from 1.
    pub const fn get(self) -> u32 {
        self.0.get()
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A task. A pool gives each a different id, in no particular order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TaskId(NonZeroU64);

impl TaskId {
    /// For a task that has neither a handle nor a context to show its id.
    pub(crate) const UNSEEN: Self = Self(NonZeroU64::MAX);

    /// The id `n`, or `None` for 0.
    pub const fn new(n: u64) -> Option<Self> {
        match NonZeroU64::new(n) {
            Some(n) => Some(Self(n)),
            None => None,
        }
    }

    /// The id as a number.
    pub const fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
