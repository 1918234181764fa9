//! Tasks that run in turns, as futures do. The first turn is admitted like any task. From its start
//! the task is its host's, which queues the later turns as begun work, and says when it has ended.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::time::Duration;

use super::arrival::Target;
use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::Backlog;
use crate::handle::Submitted;
use crate::options::Deadline;
use crate::task::{Fate, Notice, Progress, Receipt, Slot, Supervisor, ToSlot, WithContext};
use crate::time::Nanos;
use crate::{
    CancelToken, Instant, Platform, Priority, RejectReason, RejectionPolicy, TaskContext,
    TaskError, TaskOptions, WorkerId,
};

/// What a task's options come to in its pool, for all its turns.
pub struct Charter {
    pub priority: Priority,
    pub is_pinned: bool,
    /// Whose queue its affinity names. Another worker may be keeping that queue.
    pub home: Option<WorkerId>,
    /// Apart, which keeps a future that has none in one of the allocator's fast size classes.
    extras: Option<Box<Extras>>,
}

struct Extras {
    deadline: Instant,
    run_budget: Option<Duration>,
    token: Option<CancelToken>,
    label: Option<&'static str>,
}

impl Charter {
    #[inline]
    pub fn deadline(&self) -> Instant {
        (self.extras.as_ref()).map_or(Instant::NEVER, |it| it.deadline)
    }

    #[inline]
    pub fn run_budget(&self) -> Option<Duration> {
        self.extras.as_ref()?.run_budget
    }

    #[inline]
    pub fn token(&self) -> Option<&CancelToken> {
        self.extras.as_ref()?.token.as_ref()
    }

    #[inline]
    pub fn label(&self) -> Option<&'static str> {
        self.extras.as_ref()?.label
    }
}

/// Tells a handle of a task that never had its first turn.
struct FirstTurn<P: Platform, T>(ToSlot<Arc<Slot<P, T>>>);

impl<P: Platform, T: Send + 'static> Receipt<()> for FirstTurn<P, T> {
    const IS_FIRST_TURN: bool = true;

    fn progress(&self) -> Option<&Progress> {
        self.0.progress()
    }

    fn notice(&self) -> Option<Notice> {
        self.0.notice()
    }

    fn resolve(self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        let Err(error) = outcome else {
            unreachable!("a task that may not begin never may")
        };
        self.0.resolve(Err(error), supervisor);
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Also fixes the deadline in `options`, so that the two agree.
    #[inline]
    pub fn charter(&self, target: Target<'_, B::Platform>, options: &mut TaskOptions) -> Charter {
        let policies = self.policies();
        let priority = options.priority.unwrap_or(policies.default_priority);
        let deadline = self.deadline_of(options);
        options.deadline = options.deadline.map(|_| Deadline::At(deadline));
        let run_budget = options.run_budget.unwrap_or(policies.default_run_budget);
        let run_budget =
            (run_budget != Nanos::FOR_EVER).then(|| Duration::from_nanos(run_budget.0));
        let has_extras = deadline != Instant::NEVER
            || run_budget.is_some()
            || options.token.is_some()
            || options.label.is_some();
        let lane = self.queues().route(priority, options.affinity).lane();
        let affinity = (options.affinity).filter(|_| policies.scheduling.honours_affinity());
        Charter {
            home: affinity.map(|it| WorkerId::from_index(it.index() % self.worker_count())),
            priority,
            is_pinned: target.group.is_none() && lane.is_pinned(),
            extras: has_extras.then(|| {
                Box::new(Extras {
                    deadline,
                    run_budget,
                    token: options.token.clone(),
                    label: options.label,
                })
            }),
        }
    }

    /// Either `slot` is resolved and `first_turn` dropped, or `first_turn` is called, never inline,
    /// and [`conclude`](Self::conclude) must follow. Its context reads as cancelled after a `cancel_all`.
    #[inline]
    pub fn submit_resumable<T: Send + 'static>(
        &self,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        slot: Arc<Slot<B::Platform, T>>,
        first_turn: impl FnOnce(&TaskContext<'_>) + Send + 'static,
    ) -> Submitted {
        let (token, receipt) = (options.token.clone(), FirstTurn(ToSlot(slot)));
        let request = &mut self.request(target, options, WithContext(first_turn), receipt);
        self.wrap(request);
        let policy = match self.policies_for(target).rejection {
            RejectionPolicy::CallerRuns => RejectionPolicy::Reject,
            policy => policy,
        };
        let ticket = self.admit(request, policy).unwrap_or_else(|fate| {
            // A worker that may not block would have run it.
            let is_inline = fate == Fate::Run;
            let full = Fate::Refuse(RejectReason::QueueFull);
            self.end_unqueued(request, if is_inline { full } else { fate })
        });
        Submitted {
            ticket,
            deadline: request.deadline,
            token,
        }
    }
}
