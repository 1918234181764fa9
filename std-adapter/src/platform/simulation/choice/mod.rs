//! Who runs next, and whether time passes first.

mod sampler;
mod stalls;
mod tasks;
mod threads;

pub(super) use self::stalls::Stalls;
pub(crate) use self::tasks::{Choice, Choices, Deviation, Moment, Plan, TaskChooser};
pub(super) use self::threads::ThreadChooser;
use super::{ActorId, Effect, Operation};

pub(super) enum Chooser {
    /// Under `run` and `explore`.
    Threads(ThreadChooser),
    /// Under `check`.
    Tasks(TaskChooser),
}

/// A thread that can go on, with all that a choice may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) thread: usize,
    pub(crate) actor: ActorId,
    /// `None` if it is inside a pool, or has yet to start.
    pub(crate) operation: Option<Operation>,
    /// Whether that operation is its first.
    pub(crate) is_fresh: bool,
    /// Of the operation's object.
    pub(crate) family: Option<u32>,
    /// For how many choices in a row it has been passed over.
    pub(crate) waited: u32,
}

impl Candidate {
    fn effect(&self) -> Option<Effect> {
        self.operation.map(|operation| operation.effect)
    }

    fn is_yielding(&self) -> bool {
        matches!(self.effect(), Some(Effect::Yield | Effect::Sleep(_)))
    }

    /// Whether it is in the middle of the user's code, so that to run another is to preempt it.
    fn is_under_way(&self) -> bool {
        !self.is_fresh
            && !self.is_yielding()
            && !matches!(self.effect(), None | Some(Effect::Begin))
    }

    /// Whether the order of the two next steps may matter. Calls on pools count as on one object.
    fn conflicts_with(&self, other: &Self) -> bool {
        let (Some(own), Some(other)) = (self.operation, other.operation) else {
            return false;
        };
        let effects = [own.effect, other.effect];
        own.object == other.object
            && effects != [Effect::Read; 2]
            && !effects.contains(&Effect::Begin)
    }
}
