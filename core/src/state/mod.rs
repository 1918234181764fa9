//! The engine's state, in parts that own their fields.
//!
//! A part runs no user code, calls no platform and wakes nobody: it returns whom to wake. `idle`,
//! `lifecycle` and `timers` share the engine's one state lock. What they let others read without it
//! is in a type of its own, whose methods ask for the locked half as proof that it is held.

mod counters;
mod idle;
mod lifecycle;
mod room;
mod searchers;
#[cfg(feature = "std")]
mod staff;
mod timer_store;
mod timers;
mod turns;

pub use self::counters::{Counter, add_counts};
pub(crate) use self::counters::{Counters, WorkerCounters};
pub(crate) use self::idle::{Idle, Timekeeping};
pub use self::lifecycle::{Gate, Idleness, Lifecycle};
pub(crate) use self::room::{Grant, Producers};
pub use self::room::{Producer, Room};
pub use self::searchers::Searchers;
#[cfg(feature = "std")]
pub use self::staff::MAX_WORKERS;
#[cfg(feature = "std")]
pub(crate) use self::staff::{Absence, Bulletin, Duty, Roused, Spare, Staff, Wait};
#[cfg(feature = "alloc")]
pub(crate) use self::timer_store::GrowableTimers;
pub(crate) use self::timer_store::{TimerId, TimerStore};
pub(crate) use self::timers::{ClockWatch, Due, Repeat, Timers, Version};
