//! A task: its closure, its limits, where its result goes, and how it ends.

mod context;
mod ending;
mod job;
mod limits;
mod slot;
mod work;

pub use self::context::TaskContext;
pub use self::ending::{Ending, Fate, Observer, Progress, Supervisor};
pub(crate) use self::ending::{Step, Unsupervised};
pub use self::job::{Job, Work};
pub(crate) use self::limits::Limited;
pub use self::limits::Limits;
pub use self::slot::{Slot, ToSlot};
pub use self::work::{Body, Call, Plain, Receipt, WithContext};
pub(crate) use self::work::{Posted, Repeating};
