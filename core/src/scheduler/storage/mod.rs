//! Where a static scheduler keeps what waits. Nothing here takes a lock or calls the platform, and
//! no step takes longer in a larger scheduler.

mod job;
mod limits;
mod queue;
mod work_lists;

pub(super) use self::job::{
    Buffer, Completion, Job, PanicHandler, Posted, Repeating, Source, Staged, Work,
};
pub(super) use self::limits::{Earliest, Expiry, Limits};
pub(super) use self::queue::{Queue, Slot, Vacant};
pub(super) use self::work_lists::{Fields, List, Node, NodeOwner, WorkLists};
