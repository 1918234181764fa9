//! What a task is stored in. A plain `post` lies inline in its queue's [`Job`]. Every other task is
//! a [`Task`]: one recycled block with a state word, the closure or future, and then its result.

mod block;
mod body;
mod cell;
mod job;
mod owner;
mod route;
mod stamp;
mod state;
mod terms;
mod waiters;

pub(crate) use self::block::{Block, Depot};
pub(crate) use self::body::Once;
pub(crate) use self::cell::{BodyMut, Claim, Output, Parts, Shared, StoredPanic, Task, Unread};
pub(crate) use self::job::{Inline, Job, Trailer};
pub(crate) use self::owner::{Anchor, Owner};
pub(crate) use self::route::Route;
pub(crate) use self::stamp::{Stamp, nanos_between};
pub(crate) use self::state::{Outcome, Snapshot};
pub(crate) use self::terms::{Budget, Terms};
pub(crate) use self::waiters::Waiter;
