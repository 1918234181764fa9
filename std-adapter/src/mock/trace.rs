//! The record of a run. Threads and locks are numbered as they appear, never by address.

use std::fmt;
use std::time::Duration;

/// What a thread did at one step.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Spawn(usize),
    RefusedSpawn,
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
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Step(usize, Action),
    SpuriousWake(usize),
    ClockJump(Duration),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spawn(thread) => write!(f, "spawns thread {thread}"),
            Self::RefusedSpawn => f.write_str("is refused a thread"),
            Self::Lock(lock) => write!(f, "asks for lock {lock}"),
            Self::Unlock(lock) => write!(f, "releases lock {lock}"),
            Self::Park(None) => f.write_str("parks"),
            Self::Park(Some(timeout)) => write!(f, "parks for up to {timeout:?}"),
            Self::Unpark(thread) => write!(f, "unparks thread {thread}"),
            Self::Sleep(duration) => write!(f, "sleeps for {duration:?}"),
            Self::Join(thread) => write!(f, "joins thread {thread}"),
            Self::ReadClock => f.write_str("reads the clock"),
            Self::Linger => f.write_str("lingers"),
            Self::Pause => f.write_str("pauses"),
            Self::Yield => f.write_str("yields"),
            Self::End => f.write_str("ends"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(thread, action) => write!(f, "thread {thread} {action}"),
            Self::SpuriousWake(thread) => write!(f, "thread {thread} wakes spuriously"),
            Self::ClockJump(elapsed) => write!(f, "the clock jumps to {elapsed:?}"),
        }
    }
}
