//! The machine under the mock: real threads that take turns, on a virtual clock.
//!
//! A [`Run`] is one execution of a test. Only one of its threads runs at a time. At each switch
//! point that thread announces its next [`Action`], and the run's [`World`] picks who goes on.
//!
//! It is here, and not in `mock`, because [`StdPlatform`](super::StdPlatform) defers to it inside
//! `mock::check`. It only decides and records: `mock` has the public names, and writes the reports.

mod action;
mod actors;
mod choice;
mod history;
mod objects;
mod panics;
mod run;
mod step;
mod threads;
mod user;
mod world;

pub(crate) use self::action::{Access, Action, Effect, Operation, Point, Site};
pub(crate) use self::actors::{ActorId, Call, Role};
pub(crate) use self::choice::{Choice, Choices, Deviation, Moment, Plan};
pub(crate) use self::history::{Entry, Event, TraceLine, Value};
pub(crate) use self::objects::{Identity, ObjectId};
pub(crate) use self::panics::PanicRecord;
pub(crate) use self::run::{Main, Member, PARALLELISM, Run, RunThread};
pub(crate) use self::threads::{Hold, Need};
pub(crate) use self::world::{Fault, Rules, START, World};
