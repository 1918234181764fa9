//! Sharing the work of one task: what `join` and the loops are built on.
//!
//! A thread [offers](offer) work from its own stack, at the cost of two swaps. Other workers learn of it
//! from a *steal request*, which is begun work with the task's priority and group. So forks need no
//! scheduler and no sleep protocol of their own.

mod board;
mod kept;
mod stack;

pub(crate) use self::board::{Role, forking};
pub(crate) use self::stack::{Left, Work, apart, is_forking, offer, offer_later};
