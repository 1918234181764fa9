//! Who runs next, and whether time passes first.

mod candidate;
mod director;
mod sampler;
mod stalls;
mod strategy;

pub(super) use self::candidate::Candidate;
pub(crate) use self::director::{Choice, Deviation, Director, Moment, Plan};
pub(super) use self::stalls::Stalls;
pub(super) use self::strategy::Strategy;
