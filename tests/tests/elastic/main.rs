//! Threads that come and go: resizing, `blocking`, and the spares that take over a long chain of joins.

mod blocking;
mod chains;
mod common;
mod forks;
mod futures;
mod joins;
mod resizing;
mod small_stacks;
