//! What a scope's tasks share with those who wait for them, and those waits.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use millpond_core::internal::{Help, Listener, Mutex, Submitted, Ticket};

use super::failure::{Failure, Stamped};
use super::ledger::{Line, Marks, Serial};
use super::tasks::{Step, Tasks};
use crate::current;
use crate::host::{Engine, nesting};
use crate::{Instant, Platform, TaskError};

pub(super) struct Roster<P: Platform> {
    owner: P::Thread,
    /// Written under the lock.
    cancelled: AtomicBool,
    /// The owner has been unparked.
    is_roused: AtomicBool,
    state: Mutex<P::Lock, State<P>>,
}

struct State<P: Platform> {
    tasks: Tasks<Arc<Roster<P>>>,
    /// Whoever takes this must unpark the owner.
    parked: Option<Parked>,
    failure: Failure,
    cancellation: Option<Cancellation>,
    /// Of tasks with handles. They fail the scope unless they are read.
    held: BTreeMap<Serial, Stamped>,
    /// Whoever takes one must unpark it.
    joiners: BTreeMap<Serial, P::Thread>,
}

/// What a scope that has been cancelled gives, if no task has panicked.
#[derive(Clone, Copy)]
pub(super) enum Cancellation {
    IsTheFailure,
    /// That failure may be noted later than the cancellations that it led to.
    FollowsAFailure,
}

#[derive(Clone, Copy)]
struct Parked {
    can_help: bool,
}

impl<P: Platform> Roster<P> {
    pub(super) fn new(owner: P::Thread) -> Self {
        let state = State {
            tasks: Tasks::new(),
            parked: None,
            failure: Failure::default(),
            cancellation: None,
            held: BTreeMap::new(),
            joiners: BTreeMap::new(),
        };
        Self {
            owner,
            cancelled: AtomicBool::new(false),
            is_roused: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Adds a task, which the owner will wait for until it is struck off its page.
    pub(super) fn enter(self: &Arc<Self>) -> (Arc<Marks<Arc<Self>>>, Line) {
        (self.state).with(|state| state.tasks.add(|| Arc::clone(self)))
    }

    pub(super) fn locate(&self, serial: Serial, task: Submitted, mut listener: Option<Listener>) {
        self.update(serial, |tasks, parked| {
            let is_urgent = tasks.locate(serial, task, &mut listener);
            is_urgent.is_some_and(|is_urgent| is_urgent || parked.is_some_and(|it| it.can_help))
        });
    }

    /// Has its waiters see whether a task is dead, or may now be helped with.
    pub(super) fn suspect(&self, serial: Serial) {
        self.update(serial, |tasks, _| {
            tasks.suspect(serial);
            true
        });
    }

    /// Returns a failure that nobody will be given.
    pub(super) fn fail(&self, error: TaskError) -> Option<TaskError> {
        self.state.with(|state| match (error, state.cancellation) {
            (error @ TaskError::Cancelled, Some(_)) => Some(error),
            (error, _) => state.failure.note(error),
        })
    }

    /// Keeps a task's failure for its handle.
    pub(super) fn hold(&self, serial: Serial, error: TaskError) {
        (self.state).with(|state| state.held.insert(serial, state.failure.stamp(error)));
    }

    /// A task has been struck off, and somebody may be waiting for that.
    pub(super) fn tidy(&self, serial: Serial) {
        let mut _page = None;
        self.update(serial, |tasks, _| {
            _page = tasks.tidy(serial);
            tasks.is_empty()
        });
    }

    /// Keeps every task from starting, and returns whether that is new.
    pub(super) fn cancel(&self, cancellation: Cancellation) -> bool {
        self.state.with(|state| {
            self.cancelled.store(true, Relaxed);
            state.cancellation.replace(cancellation).is_none()
        })
    }

    /// Of the tasks that may be in a queue.
    pub(super) fn tickets(&self) -> Vec<Ticket> {
        self.state.with(|state| state.tasks.tickets())
    }

    /// Blocks the owner until every task has ended, or until `is_ready`. Whoever makes that true must
    /// unpark the owner.
    pub(super) fn wait(
        &self,
        engine: &Engine<P>,
        deferred: nesting::Mark,
        is_ready: Option<&dyn Fn() -> bool>,
    ) {
        let can_help = engine.current_worker().is_some() || current::is_in_any_group();
        let mut now = Instant::ZERO;
        let (mut helped, mut pinned_elsewhere) = (None, None);
        loop {
            deferred.run_deferred();
            let is_done = is_ready.is_some_and(|is_ready| is_ready());
            let (step, have_deadlines) = self.state.with(|state| {
                if let Some((serial, help)) = helped.take() {
                    state.tasks.tried(serial, help);
                }
                let step = (!is_done).then(|| state.tasks.next_step(can_help, now));
                state.parked = matches!(step, Some(Step::Wait(_))).then_some(Parked { can_help });
                self.is_roused.store(false, Relaxed);
                (step, state.tasks.have_deadlines())
            });
            match step {
                None | Some(Step::Leave) => return,
                Some(Step::Help(serial, ticket)) => {
                    let help = engine.help(ticket);
                    if help != Help::Given && engine.is_pinned_elsewhere(ticket) {
                        pinned_elsewhere = Some(ticket);
                    }
                    helped = Some((serial, help));
                    if have_deadlines {
                        now = engine.now();
                    }
                }
                Some(Step::EndIfDead(task)) => _ = engine.end_if_dead(&task),
                Some(Step::Wait(Instant::NEVER)) => {
                    let is_roused = || self.is_roused.load(Acquire);
                    if is_ready.is_some() || !engine.platform().linger(is_roused) {
                        park(engine, &self.owner, None, pinned_elsewhere);
                    }
                }
                Some(Step::Wait(deadline)) => {
                    now = engine.now();
                    if now < deadline {
                        park(engine, &self.owner, Some(deadline - now), pinned_elsewhere);
                    }
                }
            }
        }
    }

    /// The scope's failure, if any, once every task has ended.
    pub(super) fn close(&self, engine: &Engine<P>) -> Option<TaskError> {
        let (_pages, mut failure, unread, cancellation) = self.state.with(|state| {
            let (failure, unread) = (mem::take(&mut state.failure), mem::take(&mut state.held));
            (state.tasks.close(), failure, unread, state.cancellation)
        });
        for unread in unread.into_values() {
            if let Some(TaskError::Panicked(unseen)) = failure.note_stamped(unread) {
                engine.report(unseen);
            }
        }
        match (failure.take(), cancellation) {
            (failure @ Some(TaskError::Panicked(_)), _)
            | (failure @ Some(_), Some(Cancellation::FollowsAFailure))
            | (failure, None) => failure,
            (_, Some(_)) => Some(TaskError::Cancelled),
        }
    }

    pub(super) fn has_ended(&self, serial: Serial) -> bool {
        !self.state.with(|state| state.tasks.is_unfinished(serial))
    }

    /// Blocks until one task has ended, and takes its failure. If its spawn was deferred, that was after
    /// `deferred`.
    pub(super) fn join(
        &self,
        engine: &Engine<P>,
        serial: Serial,
        deferred: nesting::Mark,
    ) -> Option<TaskError> {
        let (platform, me) = (engine.platform(), engine.platform().current());
        loop {
            let mut failure = None;
            let unfinished = self.state.with(|state| {
                if !state.tasks.is_unfinished(serial) {
                    failure = state.held.remove(&serial);
                    return None;
                }
                state.joiners.insert(serial, me.clone());
                Some(state.tasks.task(serial).cloned())
            });
            match unfinished {
                None => return failure.map(|it| it.error),
                Some(None) if deferred.has_deferred() => deferred.run_deferred(),
                Some(None) => platform.park(&me, None),
                Some(Some(task)) => {
                    let left =
                        (task.deadline != Instant::NEVER).then(|| task.deadline - engine.now());
                    if !engine.end_if_dead(&task)
                        && engine.help_within_stack(task.ticket) != Help::Given
                    {
                        let timeout = left.filter(|left| !left.is_zero());
                        park(engine, &me, timeout, Some(task.ticket));
                    }
                }
            }
        }
    }

    /// Makes a `change`, which is given how the owner is parked, and says whether to wake it. Whoever is
    /// joining the task `serial` is woken in any case.
    fn update(
        &self,
        serial: Serial,
        change: impl FnOnce(&mut Tasks<Arc<Self>>, Option<Parked>) -> bool,
    ) {
        let (wakes_owner, joiner) = self.state.with(|state| {
            let wakes = change(&mut state.tasks, state.parked) && state.parked.take().is_some();
            (wakes, state.joiners.remove(&serial))
        });
        if wakes_owner {
            self.is_roused.store(true, Release);
            P::unpark(&self.owner);
        }
        joiner.iter().for_each(P::unpark);
    }
}

/// Parks the caller, who has had to leave the task `awaited` to another thread.
fn park<P: Platform>(
    engine: &Engine<P>,
    me: &P::Thread,
    timeout: Option<Duration>,
    awaited: Option<Ticket>,
) {
    let mut park = || engine.platform().park(me, timeout);
    if !awaited.is_some_and(|ticket| engine.make_way(ticket, &mut park)) {
        engine.stand_by(&mut park);
    }
}
