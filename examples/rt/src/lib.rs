//! Runs a Millpond pool on the `rt` kernel, whose tasks are all declared at compile time.
//!
//! ```ignore
//! use millpond_core::{Config, Scheduler};
//! use millpond_rt::{Rt, Seat, Settings, serve};
//!
//! static SEATS: [Seat; 2] = [const { Seat::new() }; 2];
//! rt::task!(serve(&SEATS[0]), 2048, 3);
//! rt::task!(serve(&SEATS[1]), 2048, 3);
//!
//! struct Workers;
//! impl Settings for Workers {
//!     const SEATS: &[Seat] = &SEATS;
//! }
//! static POOL: Scheduler<Rt<Workers>, 2, 16> = Scheduler::new(Rt::PLATFORM, Config::new());
//! ```
//!
//! The application supplies an implementation of `critical-section`, and calls [`tick`] every
//! millisecond.
#![no_std]

mod platform;
mod seat;
mod token;

pub use crate::platform::{NoFreeSeat, Rt, Settings, tick};
pub use crate::seat::{Seat, serve};
pub use crate::token::{MAX_TASKS, Thread};
