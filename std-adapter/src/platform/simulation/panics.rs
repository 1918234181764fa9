//! The panics of a run, and what became of each.

use super::cast::{ActorId, CallId, Cast};
use super::threads::Threads;

/// What the process's panic hook was told.
pub(crate) struct Outcry {
    pub(crate) place: Option<String>,
    pub(crate) message: Option<String>,
}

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
    pub(crate) place: Option<String>,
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

    /// Whether it has yet to reach the end of its task or thread, which are still running.
    pub(crate) fn is_unwinding(&self, threads: &Threads) -> bool {
        let thread = &threads[self.thread];
        self.stage == Stage::Raised && thread.unwinding && thread.need.is_some()
    }

    /// Whether a call that has yet to return, such as a scope, will hand it to its caller.
    pub(crate) fn is_on_its_way(&self, cast: &Cast) -> bool {
        match (self.stage, self.within) {
            (Stage::Caught, Some(call)) => cast.is_active(call),
            _ => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Panics(Vec<PanicRecord>);

impl Panics {
    pub(crate) fn all(&self) -> &[PanicRecord] {
        &self.0
    }

    /// Returns the index of the new record.
    pub(super) fn raise(
        &mut self,
        thread: usize,
        actor: ActorId,
        outcry: Outcry,
        cast: &Cast,
    ) -> usize {
        self.0.push(PanicRecord {
            actor,
            place: outcry.place,
            message: outcry.message,
            thread,
            stage: Stage::Raised,
            within: cast.enclosing_call(actor),
        });
        self.0.len() - 1
    }

    /// Returns false unless `actor` has raised such a panic.
    pub(super) fn catch(&mut self, actor: ActorId, message: Option<&str>) -> bool {
        let raised = self.latest(message, |it| it.actor == actor && it.stage == Stage::Raised);
        raised.map(|it| it.stage = Stage::Caught).is_some()
    }

    /// Where a panic with this message began. One that is resumed does not pass the hook again.
    pub(super) fn place_of(&mut self, message: Option<&str>) -> Option<String> {
        self.latest(message, |_| true)?.place.clone()
    }

    pub(super) fn store(&mut self, thread: usize) {
        let is_it = |it: &&mut PanicRecord| it.thread == thread && it.stage == Stage::Caught;
        if let Some(record) = self.0.iter_mut().rfind(is_it) {
            record.stage = Stage::Stored;
        }
    }

    /// A payload has no identity, so of two with one message this may mark the other.
    pub(crate) fn read(&mut self, message: Option<&str>) {
        if let Some(record) = self.latest(message, |it| it.stage == Stage::Stored) {
            record.stage = Stage::Read;
        }
    }

    pub(super) fn read_from(&mut self, actor: ActorId) {
        let is_it = |it: &&mut PanicRecord| it.actor == actor && it.stage == Stage::Stored;
        if let Some(record) = self.0.iter_mut().rfind(is_it) {
            record.stage = Stage::Read;
        }
    }

    /// Returns false if this run has caught no such panic.
    pub(super) fn lose(&mut self, message: Option<&str>) -> bool {
        let caught = self.latest(message, |it| {
            matches!(it.stage, Stage::Caught | Stage::Stored)
        });
        caught.map(|it| it.stage = Stage::Lost).is_some()
    }

    fn latest(
        &mut self,
        message: Option<&str>,
        is_wanted: impl Fn(&PanicRecord) -> bool,
    ) -> Option<&mut PanicRecord> {
        let mut records = self.0.iter_mut();
        records.rfind(|it| it.message.as_deref() == message && is_wanted(it))
    }
}
