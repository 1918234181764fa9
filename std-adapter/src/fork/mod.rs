//! Sharing the work of one task: what `join` and the loops are built on.
//!
//! A *fork* is work that a thread, its *owner*, [offers](offer) from its own stack, at the cost of one
//! atomic swap. Other workers learn of it from a *steal request*: a small job, queued with the task's
//! priority and group, that tries to steal a fork when it runs. So forks need no scheduler and no
//! sleep protocol of their own.
//!
//! `stack` holds the list of forks and all the unsafe code. `deque` connects that list to a pool.

mod deque;
mod stack;

pub(crate) use self::deque::{Role, as_part_of, forking};
pub(crate) use self::stack::{
    Left, Work, WorkOnce, apart, is_forking, offer, offer_later, offer_once,
};
