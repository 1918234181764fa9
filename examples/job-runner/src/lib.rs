//! Runs a file of steps that hash, compress and copy files.
//!
//! Each step is a future, so it holds no worker while it waits for another step or backs off. Each
//! attempt is a closure, and the copies share a group with a cap. `schedule.rs` has all of that.

mod action;
mod graph;
mod order;
mod output;
mod place;
mod plan;
mod quote;
mod schedule;

pub use crate::action::Action;
pub use crate::plan::{Plan, Step};
pub use crate::quote::quoted;
pub use crate::schedule::{Outcome, Site, run};
