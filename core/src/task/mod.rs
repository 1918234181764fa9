//! A task: its closure, its limits, where its result goes, and how it ends.

#[cfg(feature = "alloc")]
mod begun;
mod context;
mod ending;
mod job;
mod limits;
#[cfg(feature = "alloc")]
mod observed;
#[cfg(feature = "alloc")]
mod patient;
mod slot;
mod work;

#[cfg(feature = "alloc")]
pub use self::begun::Turn;
pub use self::context::{TaskContext, prefaced};
pub(crate) use self::ending::{Ending, Progress, Step, Terms};
pub use self::ending::{Fate, Notice, Supervisor};
pub use self::job::Job;
pub(crate) use self::job::Work;
pub use self::limits::Limits;
#[cfg(feature = "alloc")]
pub use self::observed::Observer;
pub(crate) use self::slot::ToSlot;
pub use self::slot::{Slot, SlotRef};
pub use self::work::Receipt;
pub(crate) use self::work::{Body, Call, MaybeLimits, Plain, Posted, Repeating, WithContext};
