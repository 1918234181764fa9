//! The parts of a pool's state that the static schedulers and the hosted pools share.
//!
//! Each makes one kind of decision. It runs no user code, calls no platform and wakes nobody: it
//! returns whom to wake.

mod counters;
mod lifecycle;
mod room;
mod searchers;
mod turns;

pub use self::counters::{Counter, add_counts};
pub use self::lifecycle::{Gate, Idleness, Lifecycle};
pub use self::room::{Producer, Room};
pub use self::searchers::Searchers;
