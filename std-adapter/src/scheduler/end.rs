//! Ending tasks that will not run.
//!
//! A task is first *doomed*, which frees its slot and runs no user code. Then somebody *reaps* it, which
//! drops its closure. A call that ends many dooms them all and wakes their waiters before it reaps any,
//! and a waiter reaps its own task. So no waiter depends on another task's `Drop`.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Home, Scheduler, Stat, context};
use crate::contain::{contain_panic, on_drop};
use crate::group::Node;
use crate::observe::Submission;
use crate::queue::Lanes;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::task::{Claim, Job, Outcome, Snapshot, Task};

/// Jobs that have left one queue, and are yet to be reaped.
pub(super) struct Doomed<'a> {
    pub(super) home: Home<'a>,
    pub(super) jobs: Vec<Job>,
}

impl Scheduler {
    /// Keeps the pool and the group from looking idle, from before a task leaves its queue until its
    /// outcome has been counted.
    pub(super) fn begin_ending<'a>(
        self: &'a Arc<Self>,
        group: Option<&'a Arc<Node>>,
    ) -> impl Sized + 'a {
        let path = move || group.into_iter().flat_map(Node::path);
        let add = move |amount| path().for_each(|node| node.counts.add(Stat::ENDING, amount));
        self.ending.fetch_add(1, Relaxed);
        add(1);
        on_drop(move || {
            add(-1);
            self.ending.fetch_sub(1, AcqRel);
            // With the fence in `wait_until`: either this sees the waiter, or the waiter sees this.
            fence(SeqCst);
            if self.is_watched.load(Relaxed) || self.is_stopped() {
                self.review();
            }
        })
    }

    /// Returns whether that kept the task from starting, or dropped a future between two polls.
    pub(crate) fn cancel(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let take_out = || self.take_out(task, group, Outcome::Cancelled);
        // A future that was being polled may have been suspended by the time that it is flagged.
        take_out() || (task.request_cancel() && task.route().is_future && take_out())
    }

    /// Ends a waiting task that is doomed, cancelled or expired. Returns whether it was any of those.
    #[inline]
    pub(crate) fn end_if_dead(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let outcome = self.cause_of_death(task, task.state());
        if let Some(outcome) = outcome {
            self.take_out(task, group, outcome);
        }
        outcome.is_some()
    }

    /// Why a task in this `state` is not to run, if nobody has begun to end it.
    #[inline]
    pub(super) fn cause_of_death(&self, task: &Task, state: Snapshot) -> Option<Outcome> {
        if state.is_doomed() {
            return state.outcome();
        }
        let terms = task.terms().filter(|_| state.is_waiting())?;
        let reason = terms.check(state.has_begun(), || self.now()).err();
        reason.map(Outcome::of_refusal)
    }

    /// Dooms a waiting task and reaps it. Returns whether this call was the one that doomed it.
    #[cold]
    pub(crate) fn take_out(
        self: &Arc<Self>,
        task: &Task,
        group: Option<&Arc<Node>>,
        outcome: Outcome,
    ) -> bool {
        let state = task.state();
        if !state.is_waiting() && !state.is_doomed() {
            return false;
        }
        let (home, _ending) = (Home::of(task, group), self.begin_ending(group));
        // A limit on the wait for a first run does not hold for a future that has had it meanwhile.
        let first_run_only = outcome == Outcome::Expired && !state.has_begun();
        let is_ours = self.doom(task, home, outcome, first_run_only);
        if is_ours {
            self.made_room(home);
            self.note_tombstones(home, 1);
        }
        self.reap(task, group);
        is_ours
    }

    /// It runs no user code, and so may be called under a lock.
    pub(super) fn doom(
        &self,
        task: &Task,
        home: Home<'_>,
        outcome: Outcome,
        first_run_only: bool,
    ) -> bool {
        (task.doom(outcome, first_run_only))
            .inspect(|&before| self.leave_queue(None, home, before))
            .is_some()
    }

    pub(super) fn note_tombstones(self: &Arc<Self>, home: Home<'_>, count: usize) {
        self.queue(home).note_tombstones(count);
        // Or it would look runnable, and be kept alive, until a worker was free to find it empty.
        if let Some(group) = home.group().filter(|group| !group.queue.has_tasks()) {
            group.queue.drop_outer_tombstones();
            if group.is_listed() {
                self.change_tree(|tree| tree.relist(group));
            }
        }
    }

    fn reap(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) {
        if let Some((claim, outcome)) = task.reap() {
            let has_begun = task.state().has_begun();
            self.end_claimed(claim, group, outcome, has_begun);
        }
    }

    #[cold]
    pub(super) fn end_claimed(
        self: &Arc<Self>,
        mut claim: Claim,
        group: Option<&Arc<Node>>,
        outcome: Outcome,
        is_registered: bool,
    ) {
        self.number_failure(&claim);
        self.nested(&mut || dropping(|| claim.body().clear()));
        if let Some(terms) = claim.terms() {
            self.observe_end(&Submission::of_terms(terms, group), Some(terms), outcome);
        }
        if is_registered {
            self.unregister(&claim, group);
        }
        self.count_for(Home::of(&claim, group), outcome);
        claim.finish(outcome);
    }

    /// Reaps a doomed task, or drops a plain post that has left its queue and counts it as `outcome`.
    pub(super) fn end_job(self: &Arc<Self>, home: Home<'_>, job: Job, outcome: Outcome) {
        match job {
            Job::Task(task) => self.reap(&task, home.group()),
            Job::Inline(post) => {
                let submission = Submission::of_post(&post, home.group());
                dropping(|| contain_panic(|| drop(post)));
                self.observe_end(&submission, None, outcome);
                self.count_for(home, outcome);
            }
        }
    }

    /// Wakes all their waiters, calls `between`, and reaps them. Returns how many there were.
    pub(super) fn end_all(
        self: &Arc<Self>,
        doomed: Vec<Doomed<'_>>,
        between: impl FnOnce(),
    ) -> usize {
        for Doomed { home, jobs } in &doomed {
            self.made_room(*home);
            let tasks = jobs.iter().filter_map(Job::task);
            let awaited = tasks.filter(|task| task.state().has_waiters());
            awaited.for_each(Task::wake_waiters);
        }
        between();
        let count = doomed.iter().map(|doomed| doomed.jobs.len()).sum();
        for Doomed { home, jobs } in doomed {
            jobs.into_iter()
                .for_each(|job| self.end_job(home, job, Outcome::Cancelled));
        }
        count
    }

    /// The queues that `node` covers: its own and its descendants', or for the root all of the pool's.
    pub(super) fn homes<'a>(
        &self,
        node: &'a Arc<Node>,
        descendants: &'a [Arc<Node>],
    ) -> Vec<Home<'a>> {
        let mut own = match node.depth {
            0 => Vec::from_iter((0..self.queues.len()).map(Home::Worker)),
            _ => vec![Home::Group(node)],
        };
        own.extend(descendants.iter().map(Home::Group));
        own
    }

    /// Cancels the queued tasks that `node` covers, and returns how many.
    pub(crate) fn clear(self: &Arc<Self>) -> usize {
        self.cancel_in(&self.root, Reach::Queued, || ())
    }

    /// Also cancels the futures that have begun, and flags the tasks that are running.
    pub(crate) fn cancel_all(self: &Arc<Self>, node: &Arc<Node>) -> usize {
        self.cancel_in(node, Reach::Everything, || ())
    }

    /// `between` is called when they have all been doomed, and none reaped.
    pub(super) fn cancel_in(
        self: &Arc<Self>,
        node: &Arc<Node>,
        reach: Reach,
        between: impl FnOnce(),
    ) -> usize {
        let descendants = node.descendants();
        let mut homes = self.homes(node, &descendants);
        homes.extend((reach == Reach::Stop).then_some(Home::Due));
        let groups = homes.iter().filter_map(|home| home.group()).map(Some);
        let _ending = Vec::from_iter(groups.chain([None]).map(|group| self.begin_ending(group)));
        let mut doomed = Vec::from_iter(homes.iter().map(|&home| self.doom_queued(home)));
        // Only now, so that a task which left its queue just before is flagged, and a later one is not.
        let generation = self.generation.fetch_add(1, AcqRel) + 1;
        if reach == Reach::Queued {
            self.cleared_at.fetch_max(generation, Release);
        } else {
            node.cancelled_at.fetch_max(generation, Release);
            doomed.extend(homes.iter().map(|&home| self.doom_futures(home)));
        }
        self.end_all(doomed, between)
    }

    fn doom_queued<'a>(self: &Arc<Self>, home: Home<'a>) -> Doomed<'a> {
        let mut jobs = self.queue(home).take_all(!Lanes::BEGUN);
        jobs.retain(|job| match job.task() {
            Some(task) => self.doom(task, home, Outcome::Cancelled, true),
            None => {
                self.free_slot(None, home);
                true
            }
        });
        if let Some(group) = home.group().filter(|group| group.is_listed()) {
            self.change_tree(|tree| tree.relist(group));
        }
        Doomed { home, jobs }
    }

    /// One that is being polled goes after that poll.
    pub(super) fn doom_futures<'a>(&self, home: Home<'a>) -> Doomed<'a> {
        fence(SeqCst); // With the one in `register`.
        let futures = self.queue(home).extras_if_any().map(|extras| {
            let futures = extras.futures.lock();
            Vec::from_iter(futures.iter().map(|(_, future)| future.task.clone()))
        });
        let mut tasks = futures.unwrap_or_default();
        tasks.retain(|task| {
            task.request_cancel() && self.doom(task, home, Outcome::Cancelled, false)
        });
        let jobs = tasks.into_iter().map(Job::Task).collect();
        Doomed { home, jobs }
    }

    /// Whether `clear` or `cancel_all` has reached `node` since the pool's generation was `generation`.
    pub(crate) fn is_cleared_since(&self, node: &Node, generation: u64) -> bool {
        self.cleared_at.load(Acquire) > generation || node.is_cancelled_since(generation)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Queued,
    Everything,
    /// Timed work that is due, too.
    Stop,
}

/// Calls `drop`, which drops the closure of a task that will not run.
fn dropping(drop: impl FnOnce()) {
    let outer = context::with(|cx| cx.is_ending.replace(true));
    drop();
    context::with(|cx| cx.is_ending.set(outer));
}
