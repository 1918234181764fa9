//! Running one task: on the worker that popped it, inside its joiner, or on its submitter.
//!
//! A task ends in a fixed order: its closure is dropped, its outcome counted, its handle resolved, and
//! only then is it no longer active.

use std::sync::Arc;
use std::task::Poll;

use millpond_core::internal::Counter;

use super::context::{self, Origin};
use super::{Home, Local, Scheduler, Stat};
use crate::contain::{catch_panic, contain_panic};
use crate::group::Node;
use crate::observe::{Monitor, Observation, Submission};
use crate::platform::checked;
use crate::queue::{Lane, Popped};
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::sync::lock;
use crate::task::{
    BodyMut, Claim, Inline, Job, Outcome, Route, Snapshot, StoredPanic, Task, Terms,
};
use crate::{Instant, Panic, RejectReason, TaskStatus};

/// What one call of a task's body came to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Polled {
    Ready,
    Pending,
    /// It is pending, and has woken itself.
    Yielded,
    /// Its panic has been stored.
    Panicked,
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
        let (node, priority) = (group.unwrap_or(&self.root), lane.priority());
        Origin {
            pool: self,
            group,
            priority: node.rules.order.uses_priority().then_some(priority),
            rank: group.map_or(priority, |group| group.rank_of(priority)),
            task: None,
            token: None,
            generation,
        }
    }

    /// Runs a job that `me` has popped from `from`. `now` is the time, if that has just been read. It gives
    /// back a future that has yielded, which the caller must [queue](Self::queue_yielded).
    #[inline(always)]
    #[must_use]
    pub(super) fn run_popped(
        self: &Arc<Self>,
        me: &Local,
        from: Home<'_>,
        popped: &mut Popped,
        now: Option<Instant>,
    ) -> Option<Task> {
        let (job, lane, generation) = (&mut popped.job, popped.lane, popped.generation);
        let mut origin = self.origin(from.group(), lane, generation);
        if matches!(from, Home::Due) {
            (origin.priority, origin.rank) = (None, self.policies.default_priority);
        }
        let (worker, mut yielded) = (&*me.worker, None);
        worker.counts.add_alone(Stat::ACTIVE, 1);
        worker.note_progress(Some(origin.rank));
        match job {
            Job::Inline(chore) if lane.is_begun() => contain_panic(|| chore.call_in_place()),
            Job::Inline(post) => {
                if let Home::Group(group) = from {
                    self.free_outer_slots(Some(me), group);
                }
                self.made_room(from);
                let now = || now.unwrap_or_else(|| self.now());
                if post.stamp().has_expired(now) {
                    self.end_job(from, job.take(), Outcome::Expired);
                } else {
                    self.run_post(Some(me), origin, post);
                }
            }
            Job::Task(_) => {
                let task = job.take_task().expect("it has just been matched");
                yielded = self.run_queued(Some(me), &Origin { ..origin }, task, now);
            }
        }
        worker.counts.add_alone(Stat::ACTIVE, -1);
        yielded
    }

    #[inline(always)]
    fn run_post(&self, me: Option<&Local>, origin: Origin<'_>, post: &mut Inline) {
        match &self.monitor {
            Some(monitor) => self.run_timed_post(monitor, me, &Origin { ..origin }, post),
            None => self.end_post(me, origin.group, call(origin, post)),
        }
    }

    #[inline(always)]
    fn end_post(&self, me: Option<&Local>, group: Option<&Arc<Node>>, result: Result<(), Panic>) {
        match result {
            Ok(()) => self.count(me, group, Counter::Completed, 1),
            Err(panic) => {
                self.count(me, group, Counter::Panicked, 1);
                self.report(panic);
            }
        }
    }

    #[inline(never)]
    fn run_timed_post(
        &self,
        monitor: &Monitor,
        me: Option<&Local>,
        origin: &Origin<'_>,
        post: &mut Inline,
    ) {
        let submission = Submission::of_post(post, origin.group);
        let started = monitor.start(self, me, None, submission);
        let result = call(*origin, post);
        let status = match result {
            Ok(()) => TaskStatus::Completed,
            Err(_) => TaskStatus::Panicked,
        };
        monitor.stop(self, me, started, status);
        self.end_post(me, origin.group, result);
    }

    /// Runs a queued task, or ends it if it is dead, unless somebody else has claimed it. It gives back a
    /// future that has yielded.
    #[inline(never)]
    #[must_use]
    pub(super) fn run_queued(
        self: &Arc<Self>,
        me: Option<&Local>,
        origin: &Origin<'_>,
        task: Task,
        now: Option<Instant>,
    ) -> Option<Task> {
        let now = || now.unwrap_or_else(|| self.now());
        let alive = match task.terms() {
            _ if task.is_cancel_requested() => Err(RejectReason::Cancelled),
            Some(terms) => terms.check(task.state().has_begun(), now),
            None => Ok(()),
        };
        if let Err(reason) = alive {
            self.take_out(&task, origin.group, Outcome::of_refusal(reason));
            return None;
        }
        let (claim, before) = task.start()?;
        let home = Home::of(&claim, origin.group);
        self.leave_queue(me, home, before);
        if !before.has_begun() {
            self.made_room(home);
        }
        self.run_claimed(me, origin, claim, before.has_begun())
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
        self.queue(home).free_slot();
        if let Home::Group(group) = home {
            self.free_outer_slots(me, group);
        }
    }

    /// For a task that has left the queue of `group`.
    #[inline]
    fn free_outer_slots(&self, me: Option<&Local>, group: &Node) {
        if let Some(parent) = group.parent_group() {
            parent.path().for_each(|node| node.queue.free_slot());
        }
        self.count_in_pool(me, Stat::UNGROUPED, 1);
    }

    #[inline(always)]
    fn run_claimed(
        self: &Arc<Self>,
        me: Option<&Local>,
        origin: &Origin<'_>,
        mut claim: Claim,
        has_begun: bool,
    ) -> Option<Task> {
        let (group, is_future) = (origin.group, claim.route().is_future);
        if is_future {
            self.count_in_pool(me, Stat::POLLING, 1);
        }
        let polled = match claim.terms() {
            Some(terms)
                if self.monitor.is_some() || terms.is_observed || terms.budget.is_some() =>
            {
                self.poll_on_terms(me, origin, &mut claim)
            }
            _ => self.poll(origin, &mut claim.body()),
        };
        if is_future {
            self.count_in_pool(me, Stat::POLLING, -1);
        }
        let outcome = match polled {
            Polled::Ready => Outcome::Completed,
            Polled::Pending | Polled::Yielded => {
                let began_at = (!has_begun).then_some(origin.generation);
                return self.suspend(me, group, claim, began_at, polled == Polled::Yielded);
            }
            Polled::Panicked => Outcome::Panicked,
        };
        if has_begun {
            self.unregister(&claim, group);
        }
        self.count(me, group, outcome, 1);
        claim.finish(outcome);
        None
    }

    #[inline(always)]
    fn poll(&self, origin: &Origin<'_>, body: &mut BodyMut<'_>) -> Polled {
        let task = body.task();
        let origin = Origin {
            task: Some(task),
            token: task.token(),
            ..*origin
        };
        let polled = context::enter(
            origin,
            true,
            #[inline(always)]
            |frame| {
                catch_panic(|| match body.poll() {
                    Poll::Ready(()) => Polled::Ready,
                    Poll::Pending if frame.woke_itself.get() => Polled::Yielded,
                    Poll::Pending => Polled::Pending,
                })
            },
        );
        polled.unwrap_or_else(|panic| self.store_panic(body, panic))
    }

    #[cold]
    fn store_panic(&self, body: &mut BodyMut<'_>, panic: Panic) -> Polled {
        body.clear();
        checked::panic_stored();
        let callbacks = self.callbacks.upgrade();
        body.store_panic(StoredPanic { panic, callbacks });
        self.number_failure(body.task());
        Polled::Panicked
    }

    /// Polls within the task's run budget and its span, and under the pool's monitor.
    #[inline(never)]
    fn poll_on_terms(&self, me: Option<&Local>, origin: &Origin<'_>, claim: &mut Claim) -> Polled {
        let body = &mut claim.body();
        let task = body.task();
        let terms = task.terms().expect("the caller has seen them");
        if let Some(budget) = &terms.budget {
            budget.start(self.now());
        }
        let timing = self.monitor.as_ref().map(|monitor| {
            let submission = Submission::of_terms(terms, origin.group);
            (monitor, monitor.start(self, me, Some(task), submission))
        });
        let polled = match terms.take_observation() {
            Some(observation) => self.poll_observed(origin, body, terms, observation),
            None => self.poll(origin, body),
        };
        if let Some((monitor, started)) = timing {
            let status = match polled {
                Polled::Ready => TaskStatus::Completed,
                Polled::Pending | Polled::Yielded => TaskStatus::Running,
                Polled::Panicked => TaskStatus::Panicked,
            };
            monitor.stop(self, me, started, status);
        }
        if let Some(budget) = &terms.budget
            && budget.stop(self.now())
        {
            self.count(me, origin.group, Counter::Overran, 1);
        }
        polled
    }

    #[inline(never)]
    fn poll_observed(
        &self,
        origin: &Origin<'_>,
        body: &mut BodyMut<'_>,
        terms: &Terms,
        observation: Observation,
    ) -> Polled {
        let mut polled = None;
        contain_panic(|| observation.around(&mut || polled = Some(self.poll(origin, body))));
        // A subscriber that panics on the way in must not cost the task its run.
        let polled = polled.unwrap_or_else(|| self.poll(origin, body));
        match polled {
            Polled::Pending | Polled::Yielded => *lock(&terms.observation) = Some(observation),
            #[allow(clippy::drop_non_drop, reason = "it holds a span if there is tracing")]
            Polled::Ready | Polled::Panicked => contain_panic(|| drop(observation)),
        }
        polled
    }

    /// A scope gives the first of its tasks' failures, and tells which that is by this.
    pub(super) fn number_failure(&self, task: &Task) {
        if task.owner().is_none() {
            let serial = self.anchor.next_serial();
            task.number().store(serial as u32, Relaxed);
        }
    }

    /// Runs a task that no queue has taken on its submitter, once the caps round it allow.
    pub(super) fn run_inline(self: &Arc<Self>, group: Option<&Arc<Node>>, route: Route, job: Job) {
        let turn = match self.wait_for_turn(group, job.task().and_then(Task::terms)) {
            Ok(turn) => turn,
            Err(reason) => {
                let outcome = Outcome::of_refusal(reason);
                job.doom(outcome);
                return self.end_job(Home::new(route.queue, group), job, outcome);
            }
        };
        let (mut job, generation) = (Some(job), self.generation());
        self.in_turn(group, turn, &mut |me| {
            let origin = Origin {
                rank: route.priority,
                ..self.origin(group, route.lane, generation)
            };
            self.count(me, group, Counter::CallerRuns, 1);
            match job.take() {
                Some(Job::Inline(mut post)) => self.run_post(me, origin, &mut post),
                Some(Job::Task(task)) => {
                    let (claim, _) = task.start().expect("nobody else has the task yet");
                    let yielded = self.run_claimed(me, &origin, claim, false);
                    self.queue_yielded(me, group, yielded);
                }
                None => {}
            }
        });
    }

    /// Tells whatever observes a task that it has ended without a run.
    pub(super) fn observe_end(
        &self,
        submission: &Submission<'_>,
        terms: Option<&Terms>,
        outcome: Outcome,
    ) {
        if let Some(monitor) = &self.monitor {
            monitor.never_ran(self, submission, outcome.status());
        }
        contain_panic(|| _ = terms.and_then(Terms::take_observation));
    }
}

#[inline(always)]
fn call(origin: Origin<'_>, post: &mut Inline) -> Result<(), Panic> {
    context::enter(origin, true, |_| catch_panic(|| post.call_in_place()))
}
