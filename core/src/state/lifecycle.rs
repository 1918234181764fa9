//! Starting, stopping and closing.
//!
//! A stop shuts the gate, which producers read under their queue's lock, and then takes each of
//! those locks once. From there on no ordinary task can arrive unseen, and the pool is *draining*.
//! The first moment at which it is also idle *closes* it, and the workers leave.

use crate::RejectReason;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::const_fn;

/// The half that is read without the lock: whether submissions are accepted.
pub struct Gate(AtomicU8);

impl Gate {
    const NOT_STARTED: u8 = 0;
    const OPEN: u8 = 1;
    const STOPPED: u8 = 2;
    /// Stopped by a failed start, and shut to late submissions too.
    const ABANDONED: u8 = 3;

    const_fn! {
        pub fn new() -> Self {
            Self(AtomicU8::new(Self::NOT_STARTED))
        }
    }

    /// A caller that [holds the pool open](Lifecycle::hold_open) gets past a stop.
    #[inline]
    pub fn check(&self, holds_open: bool) -> Result<(), RejectReason> {
        self.check_with(|| holds_open)
    }

    /// As [`check`](Self::check), but asks only after a stop.
    #[inline]
    pub(crate) fn check_with(&self, holds_open: impl FnOnce() -> bool) -> Result<(), RejectReason> {
        let state = self.0.load(Acquire);
        if state == Self::OPEN {
            return Ok(());
        }
        match state {
            Self::NOT_STARTED => Err(RejectReason::NotStarted),
            Self::STOPPED if holds_open() => Ok(()),
            _ => Err(RejectReason::Stopped),
        }
    }

    #[inline]
    pub(crate) fn is_started(&self) -> bool {
        self.0.load(Acquire) != Self::NOT_STARTED
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.0.load(Acquire) >= Self::STOPPED
    }

    /// Has no effect if a stop came first.
    pub fn open(&self, lifecycle: &mut Lifecycle) {
        debug_assert!(lifecycle.phase != Phase::New);
        self.advance(Self::OPEN);
    }

    pub fn shut(&self, _locked: &mut Lifecycle) {
        self.advance(Self::STOPPED);
    }

    /// Closes the pool by force: some of its workers never started, so will never fall asleep.
    pub fn abandon(&self, lifecycle: &mut Lifecycle) {
        self.advance(Self::ABANDONED);
        lifecycle.phase = Phase::Closed;
    }

    fn advance(&self, state: u8) {
        self.0.store(state.max(self.0.load(Relaxed)), Release);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    New,
    Running,
    Draining,
    Closed,
}

/// What it means that nothing is queued or running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idleness {
    Quiet,
    /// The pool has closed just now.
    Closing,
}

/// The half under the lock.
pub struct Lifecycle {
    phase: Phase,
    /// Workers that have yet to run their stop hook.
    live: usize,
    /// Late submissions in progress.
    holds: usize,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self::NEW
    }
}

impl Lifecycle {
    pub const NEW: Self = Self {
        phase: Phase::New,
        live: 0,
        holds: 0,
    };

    pub(crate) fn live(&self) -> usize {
        self.live
    }

    /// Returns false if the pool has been started or stopped before.
    pub fn start(&mut self, workers: usize) -> bool {
        let is_new = self.phase == Phase::New;
        if is_new {
            (self.phase, self.live) = (Phase::Running, workers);
        }
        is_new
    }

    /// A thread is about to be started. The pool cannot close until it sleeps or has gone.
    #[cfg(feature = "std")]
    pub fn add_worker(&mut self) {
        debug_assert!(!self.is_closed());
        self.live += 1;
    }

    /// A thread has ended, or could not be started.
    #[cfg(feature = "std")]
    pub fn remove_worker(&mut self) {
        self.live -= 1;
    }

    /// No ordinary task can arrive any more.
    pub fn drain(&mut self) {
        self.phase = self.phase.max(Phase::Draining);
    }

    /// Keeps the pool from closing until [`let_close`](Self::let_close), unless it has closed.
    pub fn hold_open(&mut self) -> bool {
        self.holds += usize::from(!self.is_closed());
        !self.is_closed()
    }

    pub fn let_close(&mut self) {
        debug_assert!(self.holds > 0);
        self.holds -= 1;
    }

    pub fn is_draining(&self) -> bool {
        self.phase == Phase::Draining
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// Whether nothing is queued or running, given how many workers are `sleeping`.
    ///
    /// With every worker asleep and the lock held, no task can be on its way out of a queue, so
    /// `nothing_queued` can be believed.
    pub fn is_quiet(&self, sleeping: usize, nothing_queued: impl FnOnce() -> bool) -> bool {
        debug_assert!(self.is_closed() || sleeping <= self.live);
        self.is_closed() || (sleeping == self.live && self.holds == 0 && nothing_queued())
    }

    /// The pool is quiet. A draining one closes, unless timed work is still to be run or cancelled.
    pub fn settle(&mut self, has_timers: bool) -> Idleness {
        if !self.is_draining() || has_timers {
            return Idleness::Quiet;
        }
        self.phase = Phase::Closed;
        Idleness::Closing
    }

    pub(crate) fn workers_ended(&mut self, count: usize) {
        debug_assert!(self.is_closed() && count <= self.live);
        self.live -= count;
    }

    pub fn has_ended(&self) -> bool {
        self.live == 0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn running(workers: usize) -> (Gate, Lifecycle) {
        let (gate, mut lifecycle) = (Gate::new(), Lifecycle::NEW);
        assert_eq!(gate.check(true), Err(RejectReason::NotStarted));
        assert!(lifecycle.start(workers));
        gate.open(&mut lifecycle);
        (gate, lifecycle)
    }

    #[test]
    fn a_stop_stands_and_lets_only_late_submissions_by() {
        let (gate, mut lifecycle) = running(1);
        assert_eq!(gate.check(false), Ok(()));
        gate.shut(&mut lifecycle);
        gate.open(&mut lifecycle);
        assert!(!lifecycle.start(1));
        assert_eq!(
            [false, true].map(|late| gate.check(late).is_ok()),
            [false, true]
        );
        gate.abandon(&mut lifecycle);
        assert_eq!(gate.check(true), Err(RejectReason::Stopped));
    }

    #[test]
    fn it_is_quiet_only_with_every_worker_asleep_and_nothing_on_its_way() {
        let (_, mut lifecycle) = running(2);
        assert!(!lifecycle.is_quiet(1, || true) && !lifecycle.is_quiet(2, || false));
        assert!(lifecycle.hold_open() && !lifecycle.is_quiet(2, || true));
        lifecycle.let_close();
        assert!(lifecycle.is_quiet(2, || true));
    }

    #[test]
    fn it_closes_once_when_draining_and_out_of_timers() {
        let (_, mut lifecycle) = running(2);
        assert_eq!(lifecycle.settle(false), Idleness::Quiet);
        lifecycle.drain();
        let settled = [true, false, false].map(|has_timers| lifecycle.settle(has_timers));
        assert_eq!(
            settled,
            [Idleness::Quiet, Idleness::Closing, Idleness::Quiet]
        );
        assert!(!lifecycle.hold_open());
        lifecycle.workers_ended(1);
        assert!(!lifecycle.has_ended());
        lifecycle.workers_ended(1);
        assert!(lifecycle.has_ended());
    }
}
