//! What a run records for its report.

use std::time::Duration;

use super::{Action, ActorId, Call, Operation};

/// A line of the trace that `run` and `explore` keep. The numbers are threads.
#[derive(Clone, Copy)]
pub(crate) enum TraceLine {
    Step(usize, Action),
    SpuriousWake(usize),
    ClockJump(Duration),
}

/// An entry in the history that `check` keeps, which is in the user's terms.
pub(crate) struct Entry {
    pub(crate) actor: ActorId,
    pub(crate) event: Event,
    /// What the event left in an atomic.
    pub(crate) value: Option<Value>,
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Did(Operation),
    /// The actor could not go on with this.
    Blocked(Operation),
    BlockedIn(Call),
    /// The actor is a future, and this poll was not ready.
    SuspendedIn(Call),
    /// The actor could have gone on with this, but another thread ran.
    Preempted(Operation),
    TimedOut(Operation),
    Started(ActorId),
    /// With the index of the panic's record.
    Panicked(usize),
    /// Time passed while threads could run.
    Stall(Duration),
    /// Nothing could run until this long after the start.
    ClockJump(Duration),
}

pub(crate) enum Value {
    Flag(bool),
    Number(i128),
}
