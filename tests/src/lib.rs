//! Helpers shared by the tests.

mod allocator;
mod bell;
#[cfg(doctest)]
mod compile_fail;
mod drops;
mod gate;
mod log;
#[cfg(doctest)]
mod manual;
mod pools;
mod probe;
mod rig;
mod stage;
mod waker;
mod watchdog;

pub use crate::allocator::{CountingAllocator, Ledger};
pub use crate::bell::{Bell, yield_now};
pub use crate::drops::{DropCounter, DropToken, OnDrop};
pub use crate::gate::Gate;
pub use crate::log::Log;
pub use crate::pools::{
    assert_balanced, occupy, occupy_worker, pinned, queue_lengths, settle, take_locks, worker,
};
pub use crate::probe::{Probe, locks_held};
pub use crate::rig::{AnyHandle, Death, HOUR, Kind, Plan, Producer, Rig, SECOND, Wait, millis};
pub use crate::stage::{Crowd, MockGroup, Stage, steps, tree, workers};
pub use crate::waker::{block_on, poll_with, waker_from};
pub use crate::watchdog::{PATIENCE, Watchdog, eventually, watchdog};
