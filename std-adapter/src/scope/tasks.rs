//! A scope's unfinished tasks, and what its owner should do about them next.

use std::collections::BTreeSet;
use std::sync::Arc;

use millpond_core::Instant;
use millpond_core::internal::{Help, Listener, Submitted, Ticket};

use super::ledger::{Ledger, Line, Marks, Page, Serial};

pub(super) struct Tasks<O> {
    unfinished: Ledger<O, Entry>,
    /// The owner has tried to run every queued task before this one, but for the `untried`.
    first_untried: Serial,
    untried: Vec<Serial>,
    /// The group may be at its cap, and no task has been roused since the owner last tried one.
    is_held_back: bool,
    by_deadline: BTreeSet<(Instant, Serial)>,
    /// Tasks that have been condemned, or whose tokens have been cancelled.
    suspects: Vec<Serial>,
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
    Leave,
}

impl<O> Tasks<O> {
    pub(super) fn new() -> Self {
        Self {
            unfinished: Ledger::new(),
            first_untried: Serial::default(),
            untried: Vec::new(),
            is_held_back: false,
            by_deadline: BTreeSet::new(),
            suspects: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub(super) fn have_deadlines(&self) -> bool {
        !self.by_deadline.is_empty()
    }

    pub(super) fn add(&mut self, owner: impl FnOnce() -> O) -> (Arc<Marks<O>>, Line) {
        self.unfinished.add(owner)
    }

    pub(super) fn is_unfinished(&self, serial: Serial) -> bool {
        self.unfinished.get(serial).is_some()
    }

    /// Says where a task is queued. Returns whether even an owner that cannot help must know.
    pub(super) fn locate(
        &mut self,
        serial: Serial,
        task: Submitted,
        listener: &mut Option<Listener>,
    ) -> Option<bool> {
        let entry = self.unfinished.entry_mut(serial)?;
        let is_suspect =
            entry.is_suspect || task.token.as_ref().is_some_and(|it| it.is_cancelled());
        let deadline = (task.deadline, serial);
        (entry.task, entry._listener) = (Some(task), listener.take());
        self.untried
            .extend((serial < self.first_untried).then_some(serial));
        self.suspects.extend(is_suspect.then_some(serial));
        if deadline.0 != Instant::NEVER {
            self.by_deadline.insert(deadline);
        }
        Some(is_suspect || self.by_deadline.first() == Some(&deadline))
    }

    pub(super) fn tried(&mut self, serial: Serial, help: Help) {
        self.is_held_back &= help == Help::Later;
        // In a serial group, help may have gone to a task that was ahead of it.
        if help != Help::Impossible && self.is_unfinished(serial) {
            self.untried.push(serial);
        }
    }

    pub(super) fn suspect(&mut self, serial: Serial) {
        self.is_held_back = false;
        if let Some(entry) = self.unfinished.get_mut(serial) {
            entry.is_suspect = true;
            self.suspects.push(serial);
        }
    }

    /// Forgets the tasks around `serial`, if they have all ended. They are to be dropped outside the lock.
    pub(super) fn tidy(&mut self, serial: Serial) -> Option<Page<O, Entry>> {
        let page = self.unfinished.tidy(serial)?;
        if self.have_deadlines() {
            for (serial, entry) in page.entries() {
                let deadline = entry.task.as_ref().map_or(Instant::NEVER, |it| it.deadline);
                self.by_deadline.remove(&(deadline, serial));
            }
        }
        Some(page)
    }

    /// As [`tidy`](Self::tidy), for all of them.
    pub(super) fn close(&mut self) -> impl Sized + use<O> {
        self.unfinished.take_pages()
    }

    pub(super) fn tickets(&self) -> Vec<Ticket> {
        let ticket = |entry: &Entry| Some(entry.task.as_ref()?.ticket);
        self.unfinished.unfinished().filter_map(ticket).collect()
    }

    /// `now` may be any instant that has passed.
    pub(super) fn next_step(&mut self, can_help: bool, now: Instant) -> Step {
        self.unfinished.expect_waiter();
        if self.is_empty() {
            return Step::Leave;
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
        let serial = self.unfinished.first_from(self.first_untried)?;
        self.first_untried = serial.next();
        Some(serial)
    }

    pub(super) fn task(&self, serial: Serial) -> Option<&Submitted> {
        self.unfinished.get(serial)?.task.as_ref()
    }
}
