//! The one scheduler that every pool runs: the order of steps, over parts that own the state.
//!
//! A task is handed over in `submit`, enters its queue in `enqueue`, is taken in `step`, and ends in
//! `finish`. A module calls only those in the rows below its own:
//!
//! | Layer          | Modules                                                      |
//! |----------------|--------------------------------------------------------------|
//! | in turns       | `resumable`                                                  |
//! | what is called | `submit`, `schedule`, `step`, `lifecycle`, `owner`           |
//! | threads        | `absence`, `duty`, `resize`                                  |
//! | going without  | `reject`, then `wait`                                        |
//! | in             | `enqueue`, then `request`                                    |
//! | out            | `due`, then `group_timer`, then `timed`, `remove`            |
//! | telling others | `clock`, `idleness`, then `room`, then `wake`, then `staffing` |
//! | ending a task  | `finish`                                                     |
//! | the state      | `inspect`, `inlet`, then `parts`, then `arrival`, `local`, `hooks` |

#[cfg(feature = "std")]
mod absence;
mod arrival;
mod clock;
mod due;
#[cfg(feature = "std")]
mod duty;
mod enqueue;
#[cfg(feature = "std")]
mod errand;
mod finish;
#[cfg(feature = "std")]
mod group_timer;
mod hooks;
mod idleness;
mod inlet;
mod inspect;
mod lifecycle;
mod local;
mod owner;
mod parts;
mod reject;
mod remove;
mod request;
#[cfg(feature = "std")]
mod resize;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
mod resumable;
mod room;
mod schedule;
#[cfg(feature = "std")]
mod staffing;
mod step;
mod submit;
mod timed;
mod wait;
mod wake;

pub use self::arrival::Target;
pub use self::hooks::Hooks;
pub use self::parts::Engine;
#[cfg(feature = "std")]
pub use self::resize::ResizeError;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use self::resumable::Charter;
pub(crate) use self::step::Step;
