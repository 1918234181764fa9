//! Looks for a seed that fails, makes sure of it, and shrinks its schedule.

mod failure;
mod panic_hook;
mod schedule;
mod search;
mod shrink;
mod trial;

pub use self::failure::Failure;
pub(super) use self::search::search;
pub(super) use self::trial::Test;
