//! Runs a Millpond pool on FreeRTOS, with static tasks and no heap.
//!
//! ```no_run
//! use millpond_core::{Config, Scheduler};
//! use millpond_freertos::{FreeRtos, Stacks};
//!
//! static STACKS: Stacks<2, 2048> = Stacks::new();
//! // SAFETY: this firmware deletes no task, and its handlers run at a priority the kernel allows.
//! const PLATFORM: FreeRtos = unsafe { FreeRtos::new(&STACKS, 2) };
//! static POOL: Scheduler<FreeRtos, 2, 16> = Scheduler::new(PLATFORM, Config::new());
//!
//! POOL.start().expect("a stack for each worker");
//! ```
//!
//! The application supplies an implementation of `critical-section`, and names the directory of
//! its `FreeRTOSConfig.h` in `FREERTOS_CONFIG_DIR`. The README beside this crate lists the other settings.
#![no_std]

mod fixed;
mod kernel;
mod platform;
mod stacks;

pub use crate::fixed::{Fixed, Settings};
pub use crate::platform::{FreeRtos, SpawnError, Thread};
pub use crate::stacks::Stacks;
