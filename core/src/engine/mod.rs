//! The one scheduler that every pool runs: the order of steps, over parts that own the state.
//!
//! A task is handed over in `submit`, enters its queue in `enqueue`, is taken in `step`, and ends in
//! `finish`. A module calls only those in the rows below its own:
//!
//! | Layer          | Modules                                         |
//! |----------------|-------------------------------------------------|
//! | what is called | `submit`, `step`, `lifecycle`, `owner`          |
//! | going without  | `reject`, then `wait`                           |
//! | in and out     | `enqueue`, then `due`, then `timed`, `remove`   |
//! | telling others | `clock`, `idleness`, then `room`, then `wake`   |
//! | ending a task  | `finish`                                        |
//! | the state      | `inspect`, then `parts`, then `local`, `hooks`  |

mod clock;
mod due;
mod enqueue;
mod finish;
mod hooks;
mod idleness;
mod inspect;
mod lifecycle;
mod local;
mod owner;
mod parts;
mod reject;
mod remove;
mod room;
mod step;
mod submit;
mod timed;
mod wait;
mod wake;

pub use self::hooks::Hooks;
pub(crate) use self::local::Seat;
pub use self::parts::Engine;
pub(crate) use self::step::Step;
