//! What watches tasks: timings, the list of running tasks, the timeline, and `tracing` spans.

mod groups;
mod monitor;
mod observation;
mod recorder;
#[cfg_attr(not(feature = "tracing"), path = "no_span.rs")]
mod span;
#[cfg_attr(not(feature = "timeline"), allow(dead_code))]
mod timeline;
#[cfg(feature = "timeline")]
mod trace;

#[cfg(feature = "prometheus")]
pub(crate) use self::groups::Totals;
pub(crate) use self::groups::{GroupRecord, Names};
pub use self::monitor::RunningTask;
pub(crate) use self::monitor::{Monitor, Monitoring, Submission};
pub(crate) use self::observation::{Observation, apart};
pub(crate) use self::span::Span;
#[cfg(feature = "timeline")]
pub(crate) use self::trace::write_timeline;
