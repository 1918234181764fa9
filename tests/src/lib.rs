//! Helpers shared by the tests.

mod allocator;
mod drops;
mod gate;
mod log;
mod probe;
mod waker;
mod watchdog;

pub use crate::allocator::{CountingAllocator, Ledger};
pub use crate::drops::{DropCounter, DropToken, OnDrop};
pub use crate::gate::Gate;
pub use crate::log::Log;
pub use crate::probe::{Probe, locks_held};
pub use crate::waker::{poll_with, waker_from};
pub use crate::watchdog::{PATIENCE, Watchdog, eventually, watchdog};
