//! Cutting one piece of work up among the workers: `join` and the loops.

mod chunks;
mod crew;
mod fill;
mod head_start;
mod join;
mod loops;
mod standing;
mod warrant;

pub use self::join::join;
pub(crate) use self::warrant::Warrant;
