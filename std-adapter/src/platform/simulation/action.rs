//! What a thread is about to do when it offers its turn to the others.

use std::panic::Location;
use std::time::Duration;

use millpond_core::Instant;

use super::{Member, ObjectId};

/// A line of the user's code.
pub(crate) type Site = &'static Location<'static>;

/// One step. All but the last are a platform's. Threads are numbered as they start.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Spawn(usize),
    RefusedSpawn,
    /// A hosted pool is about to take a lock, or to change a task's state.
    Share,
    Lock(ObjectId),
    Unlock(ObjectId),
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

impl Action {
    pub(super) fn sleeps(self) -> bool {
        matches!(self, Self::Park(_) | Self::Sleep(_) | Self::Join(_))
    }
}

/// A step of the user's own code. It takes place when its thread is next chosen.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub(crate) point: Point,
    pub(crate) object: Option<ObjectId>,
    pub(crate) effect: Effect,
}

/// A switch point in the user's code.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    /// As a rule, the name of the method that was called.
    pub(crate) name: &'static str,
    pub(crate) site: Option<Site>,
}

impl Point {
    #[track_caller]
    pub(crate) fn here(name: &'static str) -> Self {
        let site = Some(Location::caller());
        Self { name, site }
    }

    /// For code that cannot know its caller, such as a destructor.
    pub(crate) fn without_site(name: &'static str) -> Self {
        Self { name, site: None }
    }

    /// Lets the other threads run, and returns when `effect` is to take place. Outside a run it
    /// returns `None` at once.
    pub(crate) fn switch(self, effect: Effect) -> Option<()> {
        self.switch_on(None, effect)
    }

    /// As `switch`, for an effect on an object.
    pub(crate) fn switch_on(self, object: Option<ObjectId>, effect: Effect) -> Option<()> {
        let operation = Operation {
            point: self,
            object,
            effect,
        };
        Member::with(|me| me.step(Action::Operation(operation)))
    }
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

impl Access {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self == Self::Exclusive || other == Self::Exclusive
    }
}
