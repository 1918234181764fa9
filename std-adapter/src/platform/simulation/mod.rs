//! The machine under the mock: real threads that take turns, on a virtual clock.
//!
//! It is here, and not in `mock`, because [`StdPlatform`](super::StdPlatform) defers to it inside
//! `mock::check`. It only decides and records: `mock` has the public names, and writes the reports.

mod action;
mod cast;
mod choice;
mod locks;
mod objects;
mod panics;
mod run;
mod story;
mod threads;
mod world;

pub(crate) use self::action::{Access, Action, Effect, Event, Operation, Site};
pub(crate) use self::cast::{ActorId, Call, Role};
pub(crate) use self::choice::{Choice, Deviation, Moment, Plan};
pub(crate) use self::locks::{Hold, LockId};
pub(crate) use self::objects::{Object, ObjectId};
pub(crate) use self::panics::{Outcry, PanicRecord};
pub(crate) use self::run::{Main, Member, PARALLELISM, Run, is_abandoned};
pub(crate) use self::story::{Scene, Value};
pub(crate) use self::threads::Need;
pub(crate) use self::world::{Fault, Rules, START, World};
