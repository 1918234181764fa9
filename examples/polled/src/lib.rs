//! Three ways to run a [polled scheduler](millpond_core::polled) on a Cortex-M. Copy the one you need.
//!
//! | Module | Tasks run | A request for a poll |
//! |---|---|---|
//! | [`main_loop`] | between the loop's other duties | sets a flag |
//! | [`pend_sv`] | ahead of the main loop, behind every interrupt | pends the exception |
//! | [`async_task`] | in turn with an executor's other tasks | wakes the task |
//!
//! Each has a platform, and a function to which you pass `|| POOL.poll()`.
#![no_std]

pub mod async_task;
pub mod clock;
pub mod main_loop;
pub mod pend_sv;
