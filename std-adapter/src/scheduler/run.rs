//! Running one task: on the worker that popped it, inside its joiner, or on its submitter.
//!
//! A task ends in a fixed order: its closure is dropped, its outcome counted, its handle resolved, and
//! only then is it no longer active.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Poll;

use millpond_core::internal::Counter;

use super::context::{self, Origin};
use super::{Home, Local, Scheduler, Stat};
use crate::contain::{catch_panic, contain_panic};
use crate::group::Node;
use crate::platform::checked;
use crate::queue::{Lane, Popped};
use crate::sync::atomic::Ordering::Acquire;
use crate::task::{Claim, Inline, Job, Label, Outcome, Snapshot, StoredPanic, Task, Terms};
use crate::{Instant, Panic, TaskStatus};

/// What one call of a task's body came to.
enum Polled {
    Ready,
    Pending { woke_itself: bool },
    Panicked(Panic),
}

impl Scheduler {
    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    /// For a task that has left `lane` of the queue of `group`, or of a worker.
    #[inline]
    pub(super) fn origin<'a>(
        self: &'a Arc<Self>,
        group: Option<&'a Arc<Node>>,
        lane: Lane,
        generation: u64,
    ) -> Origin<'a> {
        let ranks = group.unwrap_or(&self.root).rules.order.uses_priority();
        Origin {
            pool: self,
            group,
            priority: ranks.then(|| lane.priority()),
            rank: group
                .filter(|_| !ranks)
                .map_or(lane.priority(), |it| it.queue.rank()),
            task: None,
            token: None,
            generation,
        }
    }

    /// Runs a job that `me` has popped from `from`. `now` is the time, if that has just been read.
    #[inline(always)]
    pub(super) fn run_popped(
        self: &Arc<Self>,
        me: &Local,
        from: Home<'_>,
        popped: Popped,
        now: Option<Instant>,
    ) {
        let Popped {
            job,
            lane,
            generation,
        } = popped;
        let mut job = ManuallyDrop::new(job);
        let mut origin = self.origin(from.group(), lane, generation);
        if matches!(from, Home::Due) {
            (origin.priority, origin.rank) = (None, self.policies.default_priority);
        }
        let worker = &*me.worker;
        worker.counts.add_alone(Stat::ACTIVE, 1);
        worker.note_progress(Some(origin.rank));
        match &mut *job {
            Job::Inline(chore) if lane.is_begun() => contain_panic(|| chore.call_in_place()),
            Job::Inline(post) => {
                self.free_slot(Some(me), from);
                self.made_room(from);
                match post.expiry() {
                    Some(expiry) if now.unwrap_or_else(|| self.now()) >= expiry.start_by => {
                        self.end_job(from, ManuallyDrop::into_inner(job), Outcome::Expired);
                    }
                    _ => self.run_post(Some(me), origin, post),
                }
            }
            Job::Task(_) => {
                if let Job::Task(task) = ManuallyDrop::into_inner(job) {
                    self.run_queued(Some(me), origin, task, now);
                }
            }
        }
        worker.counts.add_alone(Stat::ACTIVE, -1);
    }

    #[inline(always)]
    fn run_post(&self, me: Option<&Local>, origin: Origin<'_>, post: &mut Inline) {
        match context::enter(origin, true, |_| catch_panic(|| post.call_in_place())) {
            Ok(()) => self.count(me, origin.group, Counter::Completed, 1),
            Err(panic) => {
                self.count(me, origin.group, Counter::Panicked, 1);
                self.report(panic);
            }
        }
    }

    /// Runs a queued task, or ends it if it is dead. Returns false if somebody else has claimed it.
    #[inline(always)]
    pub(super) fn run_queued(
        self: &Arc<Self>,
        me: Option<&Local>,
        origin: Origin<'_>,
        task: Task,
        now: Option<Instant>,
    ) -> bool {
        if task.is_cancel_requested() {
            return self.take_out(&task, origin.group, Outcome::Cancelled);
        } else if let Some(terms) = task.terms()
            && let Err(reason) = terms.check(task.state().has_begun(), || {
                now.unwrap_or_else(|| self.now())
            })
        {
            return self.take_out(&task, origin.group, Outcome::of_refusal(reason));
        }
        let Some((claim, before)) = task.start() else {
            return false;
        };
        let home = Home::of(&claim, origin.group);
        self.leave_queue(me, home, before);
        if !before.has_begun() {
            self.made_room(home);
        }
        self.run_claimed(me, origin, claim, before.has_begun());
        true
    }

    /// Takes a task off the counts that it was on, as `before` shows, when it was claimed or doomed.
    #[inline(always)]
    pub(super) fn leave_queue(&self, me: Option<&Local>, home: Home<'_>, before: Snapshot) {
        match (before.has_begun(), before.is_queued()) {
            (false, _) => self.free_slot(me, home),
            (true, true) => self.count(me, home.group(), Stat::WOKEN, -1),
            (true, false) => self.count(me, home.group(), Stat::SUSPENDED, -1),
        }
    }

    /// The caller must then call [`made_room`](Self::made_room), outside any lock.
    #[inline]
    pub(super) fn free_slot(&self, me: Option<&Local>, home: Home<'_>) {
        let Home::Group(group) = home else {
            return self.queue(home).free(1);
        };
        group.path().for_each(|node| node.queue.free(1));
        self.count_in_pool(me, Stat::UNGROUPED, 1);
    }

    #[inline(always)]
    fn run_claimed(
        self: &Arc<Self>,
        me: Option<&Local>,
        origin: Origin<'_>,
        mut claim: Claim,
        has_begun: bool,
    ) {
        let (group, is_future) = (origin.group, claim.label().is_future);
        if is_future {
            self.count_in_pool(me, Stat::POLLING, 1);
        }
        let polled = match claim.terms() {
            Some(terms) if terms.is_observed || terms.budget.is_some() => {
                self.poll_on_terms(me, Origin { ..origin }, &mut claim)
            }
            _ => poll(&mut claim, origin),
        };
        if is_future {
            self.count_in_pool(me, Stat::POLLING, -1);
        }
        let outcome = match polled {
            Polled::Ready => Outcome::Completed,
            Polled::Pending { woke_itself } => {
                let began_at = (!has_begun).then_some(origin.generation);
                return self.suspend(me, group, claim, began_at, woke_itself);
            }
            Polled::Panicked(panic) => {
                checked::panic_stored();
                let callbacks = self.callbacks.upgrade();
                claim.store_panic(StoredPanic { panic, callbacks });
                self.number_failure(&claim);
                Outcome::Panicked
            }
        };
        if has_begun {
            self.unregister(&claim, group);
        }
        self.count(me, group, outcome, 1);
        claim.finish(outcome);
    }

    /// Polls within the task's run budget, and inside its span and whatever else observes it.
    #[inline(never)]
    fn poll_on_terms(
        self: &Arc<Self>,
        me: Option<&Local>,
        origin: Origin<'_>,
        claim: &mut Claim,
    ) -> Polled {
        let terms = claim.terms().expect("the caller has seen them");
        let (budget, observation) = (terms.budget.as_ref(), terms.take_observation());
        budget.iter().for_each(|it| it.start(self.now()));
        let polled = match observation {
            None => poll(claim, origin),
            Some(observation) => {
                let (task, mut polled) = (Task::clone(claim), None);
                let mut run = || match polled.insert(poll(claim, origin)) {
                    Polled::Ready => TaskStatus::Completed,
                    Polled::Pending { .. } => TaskStatus::Running,
                    Polled::Panicked(_) => TaskStatus::Panicked,
                };
                contain_panic(|| observation.around(self, origin.group, &task, &mut run));
                // A subscriber that panics on the way in must not cost the task its run.
                let polled = polled.unwrap_or_else(|| poll(claim, origin));
                match (&polled, task.terms()) {
                    (Polled::Pending { .. }, Some(terms)) => {
                        *crate::sync::lock(&terms.observation) = Some(observation)
                    }
                    #[allow(clippy::drop_non_drop, reason = "it holds a span if there is tracing")]
                    _ => contain_panic(|| drop(observation)),
                }
                polled
            }
        };
        if let Some(budget) = claim.terms().and_then(|it| it.budget.as_ref())
            && budget.stop(self.now())
        {
            self.count(me, origin.group, Counter::Overran, 1);
        }
        polled
    }

    /// A scope gives the first of its tasks' failures, and tells which that is by this.
    pub(super) fn number_failure(&self, task: &Task) {
        if task.owner().is_none() {
            (task.number()).store(
                self.next_serial() as u32,
                std::sync::atomic::Ordering::Relaxed,
            );
        }
    }

    /// Runs a task that no queue has taken on its submitter, once the caps round it allow.
    pub(super) fn run_inline(self: &Arc<Self>, group: Option<&Arc<Node>>, label: Label, job: Job) {
        let turn = match self.wait_for_turn(group, job.task().and_then(Task::terms)) {
            Ok(turn) => turn,
            Err(reason) => {
                let outcome = Outcome::of_refusal(reason);
                job.task().and_then(|task| task.doom(outcome, true));
                return self.end_job(Home::new(label.queue, group), job, outcome);
            }
        };
        let (mut job, generation) = (Some(job), self.generation());
        self.in_turn(group, turn, &mut |me| {
            let origin = Origin {
                rank: label.priority,
                ..self.origin(group, label.lane, generation)
            };
            self.count(me, group, Counter::CallerRuns, 1);
            match job.take() {
                Some(Job::Inline(mut post)) => self.run_post(me, origin, &mut post),
                Some(Job::Task(task)) => {
                    let (claim, _) = task.start().expect("nobody else has the task yet");
                    self.run_claimed(me, origin, claim, false);
                }
                None => {}
            }
        });
    }

    /// Tells whatever observes a task that it has ended without a run.
    pub(super) fn observe_end(
        &self,
        group: Option<&Arc<Node>>,
        terms: Option<&Terms>,
        outcome: Outcome,
    ) {
        if let Some(terms) = terms
            && let Some(observation) = terms.take_observation()
        {
            contain_panic(move || {
                observation.never_ran(self, group, Some(terms), outcome.status())
            });
        }
    }
}

#[inline(always)]
fn poll(claim: &mut Claim, origin: Origin<'_>) -> Polled {
    let polled = {
        let (task, poll) = claim.split();
        let token = task.terms().and_then(|it| it.token.as_ref());
        let origin = Origin {
            task: Some(task),
            token,
            ..origin
        };
        context::enter(
            origin,
            true,
            #[inline(always)]
            |frame| match catch_panic(poll) {
                Ok(Poll::Ready(())) => Polled::Ready,
                Ok(Poll::Pending) => Polled::Pending {
                    woke_itself: frame.woke_itself.get(),
                },
                Err(panic) => Polled::Panicked(panic),
            },
        )
    };
    if let Polled::Panicked(_) = polled {
        claim.clear();
    }
    polled
}
