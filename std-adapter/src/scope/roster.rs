//! What a scope's tasks share with its owner, and the owner's wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

use millpond_core::internal::{
    Listener, Mutex, Notice, Receipt, Submitted, Supervisor, Target, Ticket,
};

use super::tasks::{Serial, Step, Tasks};
use crate::current;
use crate::host::{Engine, nesting};
use crate::{Instant, Platform, Spawner, TaskError, TaskOptions};

type Closure = Box<dyn FnOnce() + Send>;

pub(super) struct Roster<P: Platform> {
    owner: P::Thread,
    /// Written under the lock.
    cancelled: AtomicBool,
    state: Mutex<P::Lock, State>,
}

#[derive(Default)]
struct State {
    tasks: Tasks,
    /// Whoever takes this must unpark the owner.
    parked: Option<Parked>,
}

#[derive(Clone, Copy)]
struct Parked {
    can_help: bool,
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
    pub(super) fn enter(self: &Arc<Self>, f: Closure) -> Scoped<P> {
        let serial = self.state.with(|state| state.tasks.add());
        let member = Member {
            roster: Arc::clone(self),
            serial,
        };
        Scoped {
            f,
            membership: Membership {
                member,
                resolved: false,
            },
        }
    }

    /// Keeps every task from starting, and returns those that may be in a queue.
    pub(super) fn cancel(&self) -> Vec<Ticket> {
        self.state
            .with(|state| match self.cancelled.swap(true, Relaxed) {
                true => Vec::new(),
                false => state.tasks.tickets(),
            })
    }

    /// Blocks the owner until every task has ended, and returns the scope's failure, if any.
    pub(super) fn wait(&self, engine: &Engine<P>, deferred: nesting::Mark) -> Option<TaskError> {
        let can_help = engine.current_worker().is_some() || current::is_in_any_group();
        let mut now = Instant::ZERO;
        let mut helped = None;
        loop {
            deferred.run_deferred();
            let (step, have_deadlines) = self.state.with(|state| {
                if let Some((serial, help)) = helped.take() {
                    state.tasks.tried(serial, help);
                }
                let step = state.tasks.next_step(can_help, now);
                state.parked = matches!(step, Step::Wait(_)).then_some(Parked { can_help });
                (step, state.tasks.have_deadlines())
            });
            match step {
                Step::Help(serial, ticket) => {
                    helped = Some((serial, engine.help(ticket)));
                    if have_deadlines {
                        now = engine.now();
                    }
                }
                Step::EndIfDead(task) => _ = engine.end_if_dead(&task),
                Step::Wait(Instant::NEVER) => engine.platform().park(&self.owner, None),
                Step::Wait(deadline) => {
                    now = engine.now();
                    if now < deadline {
                        engine.platform().park(&self.owner, Some(deadline - now));
                    }
                }
                Step::Leave(panic @ Some(TaskError::Panicked(_))) => return panic,
                Step::Leave(_) if self.is_cancelled() => return Some(TaskError::Cancelled),
                Step::Leave(failure) => return failure,
            }
        }
    }

    /// Makes a `change`, which is given how the owner is parked, and says whether to wake it.
    fn update(&self, change: impl FnOnce(&mut Tasks, Option<Parked>) -> bool) {
        let wake = |state: &mut State| {
            change(&mut state.tasks, state.parked) && state.parked.take().is_some()
        };
        if self.state.with(wake) {
            P::unpark(&self.owner);
        }
    }
}

/// A scope's task. Here and in the engine, its closure is dropped before its membership.
pub(super) struct Scoped<P: Platform> {
    f: Closure,
    membership: Membership<P>,
}

impl<P: Platform> Scoped<P> {
    /// Queues it, or else runs it.
    pub(super) fn submit(self, spawner: &Spawner<P>, options: TaskOptions) {
        let (member, f) = (self.membership.member.clone(), self.f);
        let task = (spawner.engine).submit_to(target(spawner), options, |_| f(), self.membership);
        member.locate(&spawner.engine, task);
    }

    /// Queues it, or else gives it back.
    pub(super) fn offer(self, spawner: &Spawner<P>, options: TaskOptions) -> Result<(), Self> {
        let member = self.membership.member.clone();
        match (spawner.engine).offer_to(target(spawner), options, self.f, self.membership) {
            Ok(task) => member.locate(&spawner.engine, task),
            Err((f, membership)) => return Err(Self { f, membership }),
        }
        Ok(())
    }
}

fn target<P: Platform>(spawner: &Spawner<P>) -> Target<'_, P> {
    Target {
        is_scoped: true,
        ..spawner.target()
    }
}

struct Member<P: Platform> {
    roster: Arc<Roster<P>>,
    serial: Serial,
}

impl<P: Platform> Member<P> {
    fn locate(&self, engine: &Engine<P>, task: Submitted) {
        let ticket = task.ticket;
        let mut listener = (task.token.as_ref()).and_then(|it| Listener::new(it, self.waker()));
        self.roster.update(|tasks, parked| {
            let is_urgent = tasks.locate(self.serial, task, &mut listener);
            is_urgent.is_some_and(|is_urgent| is_urgent || parked.is_some_and(|it| it.can_help))
        });
        // `cancel` may have come and gone without seeing it.
        if self.roster.is_cancelled() {
            engine.cancel(ticket);
        }
    }

    /// Has the owner see whether this task is dead, or may now be helped with.
    fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }
}

impl<P: Platform> Clone for Member<P> {
    fn clone(&self) -> Self {
        Self {
            roster: Arc::clone(&self.roster),
            serial: self.serial,
        }
    }
}

impl<P: Platform> Wake for Member<P> {
    fn wake(self: Arc<Self>) {
        self.roster.update(|tasks, _| {
            tasks.suspect(self.serial);
            true
        });
    }
}

/// A task's place in the roster, given up on drop.
struct Membership<P: Platform> {
    member: Member<P>,
    resolved: bool,
}

impl<P: Platform> Receipt<()> for Membership<P> {
    fn notice(&self) -> Option<Notice> {
        Some(self.member.waker().into())
    }

    fn is_cancelled(&self) -> bool {
        self.member.roster.is_cancelled()
    }

    fn resolve(mut self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        self.resolved = true;
        let fail = |error| {
            self.member
                .roster
                .state
                .with(|state| state.tasks.fail(error))
        };
        if let Some(TaskError::Panicked(unseen)) = outcome.err().and_then(fail) {
            supervisor.report(unseen);
        }
    }
}

impl<P: Platform> Drop for Membership<P> {
    fn drop(&mut self) {
        let mut _entry = None; // To be dropped outside the lock.
        self.member.roster.update(|tasks, _| {
            // Its submission unwound, as it does if a tracing subscriber panics.
            if !self.resolved {
                tasks.fail(TaskError::Cancelled);
            }
            _entry = tasks.remove(self.member.serial);
            tasks.is_empty()
        });
    }
}
