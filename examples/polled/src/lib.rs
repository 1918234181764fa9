//! Two ways to run a [polled scheduler](millpond_core::polled) outside an interrupt. Copy the one you need.
//!
//! | Module | Tasks run | A request for a poll |
//! |---|---|---|
//! | [`main_loop`] | between the loop's other duties | sets a flag |
//! | [`async_task`] | in turn with an executor's other tasks | wakes the task |
//!
//! Each is a trigger for the [Cortex-M port](millpond_cortex_m), whose own triggers are interrupts.
#![no_std]

pub mod async_task;
pub mod main_loop;
