//! Wraps a job to time it, or to run it in its submitter's span. Other jobs are left as they are.

mod observation;
mod recorder;
#[cfg_attr(not(feature = "tracing"), path = "no_span.rs")]
mod span;
mod stopwatch;

pub(crate) use self::observation::{apart, unwrap, wrap};
pub(crate) use self::stopwatch::{TimedPool, Timings};
