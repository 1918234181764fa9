//! Why a worker cannot simply take the next task from the workers' queues. It is one load to see that
//! there is no reason.

use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Some group has a task that may start. This is work for the sleep protocol, as an open lane is.
const RUNNABLE: u8 = 1;
/// Time is being charged, to ungrouped tasks too.
const METERED: u8 = 2;
/// The pool has had begun work outside the groups. It is never cleared.
const BEGUN: u8 = 4;
/// Threads are coming or going, and the engine must have its say before each task.
const DIVERTED: u8 = 8;

/// Written only when it changes.
#[derive(Default)]
pub(super) struct Detours(AtomicU8);

impl Detours {
    #[inline]
    pub(super) fn any(&self) -> bool {
        self.0.load(Acquire) != 0
    }

    #[inline]
    pub(super) fn groups_are_busy(&self) -> bool {
        self.0.load(Acquire) & (RUNNABLE | METERED) != 0
    }

    #[inline]
    pub(super) fn groups_are_runnable(&self) -> bool {
        self.0.load(Acquire) & RUNNABLE != 0
    }

    #[inline]
    pub(super) fn is_metered(&self) -> bool {
        self.0.load(Relaxed) & METERED != 0
    }

    /// Called under the groups' lock. Returns whether they have just become runnable.
    #[inline(always)]
    pub(super) fn set_for_groups(&self, is_runnable: bool, is_metered: bool) -> bool {
        let flags = (u8::from(is_runnable) * RUNNABLE) | (u8::from(is_metered) * METERED);
        let changed = (self.0.load(Relaxed) ^ flags) & (RUNNABLE | METERED);
        if changed != 0 {
            self.0.fetch_xor(changed, Release);
        }
        changed & flags & RUNNABLE != 0
    }

    pub(super) fn divert(&self, divert: bool) {
        match divert {
            true => self.0.fetch_or(DIVERTED, Release),
            false => self.0.fetch_and(!DIVERTED, Release),
        };
    }

    #[inline]
    pub(super) fn may_have_begun(&self) -> bool {
        self.0.load(Acquire) & BEGUN != 0
    }

    #[inline]
    pub(super) fn expect_begun(&self) {
        if !self.may_have_begun() {
            self.0.fetch_or(BEGUN, Release);
        }
    }
}
