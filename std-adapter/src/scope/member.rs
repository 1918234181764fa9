//! One task of a scope, on its way into the pool and out again.

use std::sync::Arc;
use std::task::{Wake, Waker};

use millpond_core::internal::{Listener, Notice, Receipt, Submitted, Supervisor, Target, Ticket};

use super::erased::Erased;
use super::ledger::{Line, Marks, Serial};
use super::roster::Roster;
use crate::{Platform, Spawner, TaskError, TaskOptions};

/// Who is given a task's failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Heir {
    Scope,
    Handle,
}

/// Here and in the engine, its closure is dropped before its membership.
pub(super) struct Scoped<P: Platform> {
    f: Erased,
    membership: Membership<P>,
}

impl<P: Platform> Scoped<P> {
    pub(super) fn new(roster: &Arc<Roster<P>>, f: Erased, heir: Heir) -> Self {
        let (marks, line) = roster.enter();
        let membership = Membership {
            marks,
            line,
            heir,
            is_resolved: false,
        };
        Self { f, membership }
    }

    pub(super) fn serial(&self) -> Serial {
        self.membership.serial()
    }

    /// Queues it, or else runs it.
    pub(super) fn submit(
        self,
        roster: &Arc<Roster<P>>,
        spawner: &Spawner<P>,
        options: TaskOptions,
    ) -> Ticket {
        let (serial, Self { f, membership }) = (self.serial(), self);
        let task = (spawner.engine).submit_to(target(spawner), options, |_| f.call(), membership);
        locate(roster, serial, spawner, task)
    }

    /// Queues it, or else gives it back.
    pub(super) fn offer(
        self,
        roster: &Arc<Roster<P>>,
        spawner: &Spawner<P>,
        options: TaskOptions,
    ) -> Result<Ticket, Self> {
        let (serial, Self { f, membership }) = (self.serial(), self);
        match (spawner.engine).offer_to(target(spawner), options, || f.call(), membership) {
            Ok(task) => Ok(locate(roster, serial, spawner, task)),
            Err((f, membership)) => Err(Self {
                f: Erased::owned(f),
                membership,
            }),
        }
    }
}

fn target<P: Platform>(spawner: &Spawner<P>) -> Target<'_, P> {
    Target {
        is_scoped: true,
        ..spawner.target()
    }
}

fn locate<P: Platform>(
    roster: &Arc<Roster<P>>,
    serial: Serial,
    spawner: &Spawner<P>,
    task: Submitted,
) -> Ticket {
    let ticket = task.ticket;
    let listener = (task.token.as_ref()).and_then(|it| Listener::new(it, waker(roster, serial)));
    roster.locate(serial, task, listener);
    // `cancel` may have come and gone without seeing it.
    if roster.is_cancelled() {
        spawner.engine.cancel(ticket);
    }
    ticket
}

fn waker<P: Platform>(roster: &Arc<Roster<P>>, serial: Serial) -> Waker {
    struct Suspicion<P: Platform>(Arc<Roster<P>>, Serial);

    impl<P: Platform> Wake for Suspicion<P> {
        fn wake(self: Arc<Self>) {
            self.0.suspect(self.1);
        }
    }

    Arc::new(Suspicion(Arc::clone(roster), serial)).into()
}

/// A task's place in the roster, given up on drop.
struct Membership<P: Platform> {
    marks: Arc<Marks<Arc<Roster<P>>>>,
    line: Line,
    heir: Heir,
    is_resolved: bool,
}

impl<P: Platform> Membership<P> {
    fn serial(&self) -> Serial {
        self.marks.serial(self.line)
    }

    /// Returns a failure that nobody will be given.
    fn fail(&self, error: TaskError) -> Option<TaskError> {
        if self.heir == Heir::Scope {
            return self.marks.owner.fail(error);
        }
        self.marks.owner.hold(self.serial(), error);
        None
    }
}

impl<P: Platform> Receipt<()> for Membership<P> {
    fn notice(&self) -> Option<Notice> {
        Some(waker(&self.marks.owner, self.serial()).into())
    }

    fn is_cancelled(&self) -> bool {
        self.marks.owner.is_cancelled()
    }

    fn resolve(mut self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        self.is_resolved = true;
        if let Some(TaskError::Panicked(unseen)) = outcome.err().and_then(|it| self.fail(it)) {
            supervisor.report(unseen);
        }
    }
}

impl<P: Platform> Drop for Membership<P> {
    fn drop(&mut self) {
        // Its submission unwound, as it does if a tracing subscriber panics.
        if !self.is_resolved {
            self.fail(TaskError::Cancelled);
        }
        if self.marks.strike(self.line) || self.heir == Heir::Handle {
            self.marks.owner.tidy(self.serial());
        }
    }
}
