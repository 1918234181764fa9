//! Wraps a job to time it, or to run it in its submitter's span. Other jobs are left as they are.

mod monitor;
mod observation;
mod recorder;
#[cfg_attr(not(feature = "tracing"), path = "no_span.rs")]
mod span;
#[cfg_attr(not(feature = "timeline"), allow(dead_code))]
mod timeline;
#[cfg(feature = "timeline")]
mod trace;

pub use self::monitor::RunningTask;
pub(crate) use self::monitor::{Monitor, MonitoredPool, Monitoring, Submission};
pub(crate) use self::observation::{PollObserver, apart, unwrap, unwrap_refused, wrap};
pub(crate) use self::span::Span;
#[cfg(feature = "timeline")]
pub(crate) use self::trace::write_timeline;
