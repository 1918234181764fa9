//! The simulated system: who waits for what, what time it is, and who runs next.

mod state;
mod step;
mod user;

pub(crate) use self::state::{Fault, Rules, START, World};
