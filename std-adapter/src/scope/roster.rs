//! A scope's unfinished tasks, and its owner's wait for them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use millpond_core::internal::{
    Call, Ending, Engine, Fate, Host, Mutex, Plain, Receipt, Supervisor, Ticket, Work,
};

use crate::pool::Hosted;
use crate::{Platform, TaskError};

type Closure = Box<dyn FnOnce() + Send>;

/// Numbers a scope's tasks in the order they were spawned.
type Serial = u64;

pub(super) struct Roster<P: Platform> {
    owner: P::Thread,
    /// Written under the lock.
    cancelled: AtomicBool,
    state: Mutex<P::Lock, State>,
}

#[derive(Default)]
struct State {
    spawned: Serial,
    /// Unfinished tasks that the owner has not tried to run. `None` until the task is queued.
    untried: BTreeMap<Serial, Option<Ticket>>,
    /// The other unfinished tasks: running, or pinned to some other worker.
    tried: BTreeMap<Serial, Ticket>,
    failure: Option<TaskError>,
    /// What the owner is parked for. Whoever takes this must unpark it.
    awaited: Option<Awaited>,
}

#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    End,
    EndOrTask,
}

/// What the owner does next.
enum Step {
    Help(Ticket),
    Park,
    Leave(Option<TaskError>),
}

impl State {
    fn is_empty(&self) -> bool {
        self.untried.is_empty() && self.tried.is_empty()
    }

    fn next_step(&mut self, awaited: Awaited) -> Step {
        self.awaited = None;
        if self.is_empty() {
            return Step::Leave(self.failure.take());
        }
        let queued = |(&serial, &ticket): (_, &Option<_>)| Some((serial, ticket?));
        if awaited == Awaited::EndOrTask
            && let Some((serial, ticket)) = self.untried.iter().find_map(queued)
        {
            self.untried.remove(&serial);
            self.tried.insert(serial, ticket);
            return Step::Help(ticket);
        }
        self.awaited = Some(awaited);
        Step::Park
    }

    /// Keeps the first panic, or else the first failure. Returns the one that lost, if any.
    fn fail(&mut self, error: TaskError) -> Option<TaskError> {
        let is_panic = |error: &TaskError| matches!(error, TaskError::Panicked(_));
        match &self.failure {
            Some(first) if is_panic(first) || !is_panic(&error) => Some(error),
            _ => self.failure.replace(error),
        }
    }
}

impl<P: Platform> Roster<P> {
    pub(super) fn new(owner: P::Thread) -> Self {
        Self {
            owner,
            cancelled: AtomicBool::new(false),
            state: Mutex::new(State::default()),
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Makes a task of `f`, which the owner will wait for.
    pub(super) fn enter(self: &Arc<Self>, f: Closure) -> (Serial, Scoped<P>) {
        let serial = self.state.with(|state| {
            state.spawned += 1;
            state.untried.insert(state.spawned, None);
            state.spawned
        });
        let receipt = Membership {
            roster: self.clone(),
            serial,
            resolved: false,
        };
        let body = Plain(f);
        (serial, Scoped(Call { body, receipt }))
    }

    /// Says where a task is queued. Returns false if `cancel` has come and gone without seeing it.
    pub(super) fn offer(&self, serial: Serial, ticket: Ticket) -> bool {
        let (awaited, cancelled) = self.state.with(|state| {
            let awaited = state.untried.get_mut(&serial).and_then(|entry| {
                *entry = Some(ticket);
                state.awaited.take_if(|a| *a == Awaited::EndOrTask)
            });
            (awaited, self.is_cancelled())
        });
        self.wake_owner(awaited);
        !cancelled
    }

    /// Keeps every task from starting, and returns those that may be in a queue.
    pub(super) fn cancel(&self) -> Vec<Ticket> {
        self.state.with(|state| {
            if self.cancelled.swap(true, Relaxed) {
                return Vec::new();
            }
            let untried = state.untried.values().flatten();
            untried.chain(state.tried.values()).copied().collect()
        })
    }

    /// Blocks the owner until every task has ended, and returns the scope's failure, if any.
    pub(super) fn wait(&self, engine: &Engine<Hosted<P>>) -> Option<TaskError> {
        let awaited = match Hosted::current_worker(engine) {
            Some(_) => Awaited::EndOrTask,
            None => Awaited::End,
        };
        loop {
            match self.state.with(|state| state.next_step(awaited)) {
                Step::Help(ticket) => _ = engine.help(ticket),
                Step::Park => engine.platform().park(&self.owner, None),
                Step::Leave(panic @ Some(TaskError::Panicked(_))) => return panic,
                Step::Leave(_) if self.is_cancelled() => return Some(TaskError::Cancelled),
                Step::Leave(failure) => return failure,
            }
        }
    }

    fn wake_owner(&self, awaited: Option<Awaited>) {
        if awaited.is_some() {
            P::unpark(&self.owner);
        }
    }
}

/// A scope's task. `Call` drops its body before its receipt, however it ends.
pub(super) struct Scoped<P: Platform>(Call<Plain<Closure>, Membership<P>>);

impl<P: Platform> Work for Scoped<P> {
    fn end(self, ending: &Ending<'_>) {
        let cancelled = self.0.receipt.roster.is_cancelled();
        let fate = if cancelled { Fate::CANCEL } else { ending.fate };
        self.0.end(&Ending { fate, ..*ending });
    }
}

/// A task's place in the roster, given up on drop.
struct Membership<P: Platform> {
    roster: Arc<Roster<P>>,
    serial: Serial,
    resolved: bool,
}

impl<P: Platform> Receipt<()> for Membership<P> {
    fn resolve(mut self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        self.resolved = true;
        if let Err(error) = outcome
            && let Some(TaskError::Panicked(unseen)) = self.roster.state.with(|s| s.fail(error))
        {
            supervisor.report(unseen);
        }
    }
}

impl<P: Platform> Drop for Membership<P> {
    fn drop(&mut self) {
        let awaited = self.roster.state.with(|state| {
            // Its submission unwound, as it does if a tracing subscriber panics.
            if !self.resolved {
                state.failure.get_or_insert(TaskError::Cancelled);
            }
            if state.untried.remove(&self.serial).is_none() {
                state.tried.remove(&self.serial);
            }
            state.is_empty().then(|| mem::take(&mut state.awaited))?
        });
        self.roster.wake_owner(awaited);
    }
}
