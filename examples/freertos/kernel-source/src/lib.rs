//! Finds the FreeRTOS kernel inside the `freertos-next` crate.
//!
//! As a build dependency this keeps that crate's Rust on the host: it does not compile for targets
//! without compare-and-swap.

/// The directory that holds `tasks.c`.
pub const DIR: &str = env!("KERNEL_DIR");
