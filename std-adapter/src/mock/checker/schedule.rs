//! A schedule as one word, which a shell leaves alone: `7/2.5r3/0.9s1000`.
//!
//! That is the seed, and then each deviation: an actor, its step, and whom to run or for how many
//! nanoseconds to stall. A schedule of a test's second check ends in `@2`, and so on.

use std::fmt;
use std::time::Duration;

use crate::platform::simulation::{ActorId, Choice, Deviation, Moment};

pub(super) struct Schedule {
    /// Which of the test's checks it is for, counting from 1.
    pub(super) check: u64,
    pub(super) seed: u64,
    pub(super) deviations: Vec<Deviation>,
}

impl Schedule {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (text, check) = text.trim().split_once('@').unwrap_or((text.trim(), "1"));
        let mut parts = text.split('/');
        Some(Self {
            check: check.parse().ok().filter(|&check| check > 0)?,
            seed: parts.next()?.parse().ok()?,
            deviations: parts.map(parse_deviation).collect::<Option<_>>()?,
        })
    }
}

fn parse_deviation(text: &str) -> Option<Deviation> {
    let (actor, rest) = text.split_once('.')?;
    let (step, number) = rest.split_once(['r', 's'])?;
    let choice = if rest.contains('r') {
        Choice::Run(ActorId(number.parse().ok()?))
    } else {
        Choice::Stall(Duration::from_nanos(number.parse().ok()?))
    };
    let moment = Moment(ActorId(actor.parse().ok()?), step.parse().ok()?);
    Some(Deviation(moment, choice))
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        for Deviation(Moment(ActorId(actor), step), choice) in &self.deviations {
            match choice {
                Choice::Run(ActorId(next)) => write!(f, "/{actor}.{step}r{next}")?,
                Choice::Stall(time) => write!(f, "/{actor}.{step}s{}", time.as_nanos())?,
            }
        }
        match self.check {
            1 => Ok(()),
            check => write!(f, "@{check}"),
        }
    }
}
