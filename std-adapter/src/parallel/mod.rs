//! Cutting one piece of work up among the workers: `join` and the loops.

mod caller;
mod chunks;
mod driver;
mod fill;
mod head_start;
mod join;
mod limits;
mod loops;
mod pace;

pub use self::join::join;
pub(crate) use self::limits::Limits;
