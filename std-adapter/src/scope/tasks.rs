//! A scope's unfinished tasks, and what its owner should do about them next.

use std::collections::{BTreeMap, BTreeSet};

use millpond_core::internal::{Help, Listener, Submitted, Ticket};
use millpond_core::{Instant, TaskError};

/// Numbers a scope's tasks in the order they were spawned.
pub(super) type Serial = u64;

#[derive(Default)]
pub(super) struct Tasks {
    spawned: Serial,
    unfinished: BTreeMap<Serial, Entry>,
    /// The owner has tried to run every queued task up to this one, but for the `untried`.
    tried_up_to: Serial,
    untried: Vec<Serial>,
    /// The group may be at its cap, and no task has been roused since the owner last tried one.
    is_held_back: bool,
    by_deadline: BTreeSet<(Instant, Serial)>,
    /// Tasks that have been condemned, or whose tokens have been cancelled.
    suspects: Vec<Serial>,
    failure: Option<TaskError>,
}

#[derive(Default)]
pub(super) struct Entry {
    /// `None` until the pool has answered.
    task: Option<Submitted>,
    is_suspect: bool,
    _listener: Option<Listener>,
}

/// What the owner does next.
pub(super) enum Step {
    /// It must then say how it [`tried`](Tasks::tried).
    Help(Serial, Ticket),
    EndIfDead(Submitted),
    /// Park, until this instant at the latest.
    Wait(Instant),
    Leave(Option<TaskError>),
}

impl Tasks {
    pub(super) fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub(super) fn have_deadlines(&self) -> bool {
        !self.by_deadline.is_empty()
    }

    pub(super) fn add(&mut self) -> Serial {
        self.spawned += 1;
        self.unfinished.insert(self.spawned, Entry::default());
        self.spawned
    }

    /// Says where a task is queued. Returns whether even an owner that cannot help must know.
    pub(super) fn locate(
        &mut self,
        serial: Serial,
        task: Submitted,
        listener: &mut Option<Listener>,
    ) -> Option<bool> {
        let entry = self.unfinished.get_mut(&serial)?;
        let is_suspect =
            entry.is_suspect || task.token.as_ref().is_some_and(|it| it.is_cancelled());
        let deadline = (task.deadline, serial);
        (entry.task, entry._listener) = (Some(task), listener.take());
        self.untried
            .extend((serial <= self.tried_up_to).then_some(serial));
        self.suspects.extend(is_suspect.then_some(serial));
        if deadline.0 != Instant::NEVER {
            self.by_deadline.insert(deadline);
        }
        Some(is_suspect || self.by_deadline.first() == Some(&deadline))
    }

    pub(super) fn tried(&mut self, serial: Serial, help: Help) {
        self.is_held_back &= help == Help::Later;
        // In a serial group, help may have gone to a task that was ahead of it.
        if help != Help::Impossible && self.unfinished.contains_key(&serial) {
            self.untried.push(serial);
        }
    }

    pub(super) fn suspect(&mut self, serial: Serial) {
        self.is_held_back = false;
        if let Some(entry) = self.unfinished.get_mut(&serial) {
            entry.is_suspect = true;
            self.suspects.push(serial);
        }
    }

    pub(super) fn remove(&mut self, serial: Serial) -> Option<Entry> {
        let entry = self.unfinished.remove(&serial)?;
        if let Some(task) = &entry.task {
            self.by_deadline.remove(&(task.deadline, serial));
        }
        Some(entry)
    }

    pub(super) fn tickets(&self) -> Vec<Ticket> {
        self.unfinished
            .values()
            .filter_map(|entry| Some(entry.task.as_ref()?.ticket))
            .collect()
    }

    /// Keeps the first panic, or else the first failure. Returns the one that lost, if any.
    pub(super) fn fail(&mut self, error: TaskError) -> Option<TaskError> {
        let is_panic = |error: &TaskError| matches!(error, TaskError::Panicked(_));
        match &self.failure {
            Some(first) if is_panic(first) || !is_panic(&error) => Some(error),
            _ => self.failure.replace(error),
        }
    }

    /// `now` may be any instant that has passed.
    pub(super) fn next_step(&mut self, can_help: bool, now: Instant) -> Step {
        if self.is_empty() {
            return Step::Leave(self.failure.take());
        }
        while let Some(serial) = self.suspects.pop().or_else(|| self.pop_expired(now)) {
            if let Some(task) = self.task(serial) {
                return Step::EndIfDead(task.clone());
            }
        }
        let can_help = can_help && !self.is_held_back;
        while can_help && let Some(serial) = self.untried.pop().or_else(|| self.next_untried()) {
            if let Some(ticket) = self.task(serial).map(|task| task.ticket) {
                self.is_held_back = true;
                return Step::Help(serial, ticket);
            }
        }
        Step::Wait(
            self.by_deadline
                .first()
                .map_or(Instant::NEVER, |first| first.0),
        )
    }

    fn pop_expired(&mut self, now: Instant) -> Option<Serial> {
        self.by_deadline.first().filter(|first| first.0 <= now)?;
        self.by_deadline.pop_first().map(|(_, serial)| serial)
    }

    fn next_untried(&mut self) -> Option<Serial> {
        self.tried_up_to = *self.unfinished.range(self.tried_up_to + 1..).next()?.0;
        Some(self.tried_up_to)
    }

    fn task(&self, serial: Serial) -> Option<&Submitted> {
        self.unfinished.get(&serial)?.task.as_ref()
    }
}
