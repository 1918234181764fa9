//! Runs a Millpond pool on the bare harts of QEMU's RISC-V `virt`, with no kernel.
//!
//! Hart 0 is the application's. Each of the others calls [`serve`], and runs one worker at a time.
//! Interrupt handlers on any hart may call `try_post`.
#![no_std]

#[cfg(not(target_feature = "a"))]
compile_error!("harts that share a pool need RISC-V's A extension: build for riscv32imac");

mod clint;
mod lock;
mod platform;

pub use crate::lock::MaskingSpinLock;
pub use crate::platform::{HARTS, Harts, NoFreeHart, Thread, serve};
