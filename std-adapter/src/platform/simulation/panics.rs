//! The panics of a run, and what became of each.
//!
//! A payload has no identity, so a record is found by its message. Of two panics with one message,
//! the wrong one may be marked.

use super::actors::CallId;
use super::{ActorId, Event, World};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// If its thread has stopped unwinding, some `catch_unwind` has it.
    Raised,
    /// It has ended a task or a thread.
    Caught,
    /// It waits in a handle.
    Stored,
    Read,
    /// Nobody can read it any more.
    Lost,
}

pub(crate) struct PanicRecord {
    pub(crate) actor: ActorId,
    /// `None` if the mock's panic hook has been replaced.
    pub(crate) location: Option<String>,
    pub(crate) message: Option<String>,
    thread: usize,
    stage: Stage,
    within: Option<CallId>,
}

impl PanicRecord {
    /// Whether it has ended a task or a thread, and no code has looked at it.
    pub(crate) fn is_unread(&self) -> bool {
        matches!(self.stage, Stage::Stored | Stage::Lost)
    }

    /// Whether it would fail the run, as things stand.
    pub(crate) fn is_unhandled(&self, world: &World) -> bool {
        let thread = &world.threads[self.thread];
        match self.stage {
            Stage::Raised => thread.unwinding && !thread.has_ended(),
            // A call that has yet to return, such as a scope, will hand it to its caller.
            Stage::Caught => self.within.is_some_and(|call| world.actors.is_active(call)),
            Stage::Stored | Stage::Lost => !world.rules.allow_task_panics,
            Stage::Read => false,
        }
    }

    fn says(&self, message: Option<&str>) -> bool {
        self.message.as_deref() == message
    }
}

impl World {
    /// The running thread has begun to panic.
    pub(crate) fn raise_panic(&mut self, location: Option<String>, message: Option<&str>) {
        self.record(Event::Panicked(self.panics.len()));
        self.panics.push(PanicRecord {
            actor: self.actor(),
            location,
            message: message.map(str::to_owned),
            thread: self.running,
            stage: Stage::Raised,
            within: self.actors.enclosing_call(self.actor()),
        });
    }

    /// A panic has ended the running task or thread.
    pub(crate) fn catch_panic(&mut self, message: Option<&str>) {
        let actor = self.actor();
        let is_raised = |panic: &PanicRecord| panic.actor == actor && panic.says(message);
        if !self.advance(Stage::Raised, Stage::Caught, is_raised) {
            // A panic that is resumed does not pass the hook again.
            let original = self.panics.iter().rfind(|panic| panic.says(message));
            self.raise_panic(original.and_then(|panic| panic.location.clone()), message);
            self.advance(Stage::Raised, Stage::Caught, is_raised);
        }
    }

    /// The panic that the running thread has just caught now waits in a handle.
    pub(crate) fn store_panic(&mut self) {
        let thread = self.running;
        self.advance(Stage::Caught, Stage::Stored, |panic| panic.thread == thread);
    }

    pub(crate) fn read_panic(&mut self, message: Option<&str>) {
        self.advance(Stage::Stored, Stage::Read, |panic| panic.says(message));
    }

    /// Somebody has been given the panic that ended `thread`, if one did.
    pub(crate) fn read_panic_of(&mut self, thread: usize) {
        let actor = self.threads[thread].owner;
        self.advance(Stage::Stored, Stage::Read, |panic| panic.actor == actor);
    }

    /// A panic that was caught has nobody left to read it.
    pub(crate) fn lose_panic(&mut self, message: Option<&str>) {
        let is_caught = |panic: &&mut PanicRecord| {
            matches!(panic.stage, Stage::Caught | Stage::Stored) && panic.says(message)
        };
        if let Some(panic) = self.panics.iter_mut().rfind(is_caught) {
            panic.stage = Stage::Lost;
        } else {
            self.catch_panic(message);
            self.advance(Stage::Caught, Stage::Lost, |panic| panic.says(message));
        }
    }

    /// Moves the latest panic that `matches` from one stage to another. False if there is none.
    fn advance(&mut self, from: Stage, to: Stage, matches: impl Fn(&PanicRecord) -> bool) -> bool {
        let mut panics = self.panics.iter_mut();
        let found = panics.rfind(|panic| panic.stage == from && matches(panic));
        found.map(|panic| panic.stage = to).is_some()
    }
}
