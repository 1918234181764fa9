//! What a thread is about to do when it offers its turn to the others.

use std::panic::Location;
use std::time::Duration;

use millpond_core::Instant;

use super::objects::ObjectId;

/// A line of the user's code.
pub(crate) type Site = &'static Location<'static>;

/// One step. All but the last are a platform's. Threads and locks are numbered as they appear.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Spawn(usize),
    RefusedSpawn,
    /// A hosted pool is about to take a lock, or to change a task's state.
    Share,
    Lock(u32),
    Unlock(u32),
    Park(Option<Duration>),
    Unpark(usize),
    Sleep(Duration),
    Join(usize),
    ReadClock,
    Linger,
    Pause,
    Yield,
    End,
    Operation(Operation),
}

/// A step of the user's own code. It takes place when its thread is next chosen.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    /// As a rule, the name of the method that was called.
    pub(crate) name: &'static str,
    pub(crate) object: Option<ObjectId>,
    /// A destructor has none.
    pub(crate) site: Option<Site>,
    pub(crate) effect: Effect,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    Write,
    Yield,
    /// A call into a pool.
    Call,
    /// A lock is about to be released.
    Release,
    /// A task is about to be called.
    Begin,
    /// A task has returned, and its pool does not know yet.
    Finish,
    Acquire(Access),
    /// Waits for a signal to the object, until that instant at the latest.
    Await(Instant),
    Park(Option<Duration>),
    Sleep(Duration),
    Join(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// A line of the trace that `run` and `explore` keep.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Step(usize, Action),
    SpuriousWake(usize),
    ClockJump(Duration),
}
