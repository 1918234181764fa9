//! What happened in a run, in the user's terms and in order.

use std::time::Duration;

use super::action::Operation;
use super::cast::{ActorId, Call};

#[derive(Clone, Copy)]
pub(crate) enum Scene {
    Did(Operation),
    /// It could not go on with this.
    Blocked(Operation),
    BlockedIn(Call),
    /// It is a future, and this poll was not ready.
    SuspendedIn(Call),
    /// It could have gone on with this, but another thread ran.
    Preempted(Operation),
    TimedOut(Operation),
    /// Its last operation left this in an atomic.
    Left(Value),
    Started(ActorId),
    /// With the index of the record.
    Panicked(usize),
    /// Time passed while threads could run.
    Stall(Duration),
    /// Nothing could run until this long after the start.
    ClockJump(Duration),
}

#[derive(Clone, Copy)]
pub(crate) enum Value {
    Flag(bool),
    Signed(i64),
    Unsigned(u64),
}
