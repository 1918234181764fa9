//! Waiting for a task.
//!
//! A waiter first runs the task itself, if it may. Otherwise, after a short spin, it gives up its permit
//! and lends its turns, and parks. So a wait neither deadlocks a pool nor idles a core.

use std::sync::Arc;
use std::time::Duration;

use super::context::{self, Context};
use super::give_way::STARVATION_PERIOD;
use super::{Home, Local, Scheduler, Stat};
use crate::group::Node;
use crate::task::{Job, Snapshot, Task, Terms};
use crate::{Instant, QueuePolicy, RejectReason, observe};

/// How a thread waits for a task.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    /// With a limit, it runs the task only if that could not start otherwise.
    pub(crate) limit: Instant,
    /// Ends the wait early. Whoever makes it true unparks the waiter.
    pub(crate) until: &'a dyn Fn() -> bool,
}

impl Wait<'_> {
    pub(crate) const JOIN: Self = Self {
        limit: Instant::NEVER,
        until: &|| false,
    };
}

/// The turns that a thread has taken to run one task inside another: those of the innermost groups.
#[derive(Clone, Copy)]
pub(super) struct Levels(usize);

impl Levels {
    pub(super) const NONE: Self = Self(0);
}

impl Scheduler {
    /// Blocks until `task` is done, or `wait` says to stop. Returns whether it is done.
    pub(crate) fn wait(
        self: &Arc<Self>,
        task: &Task,
        group: Option<&Arc<Node>>,
        wait: Wait<'_>,
    ) -> bool {
        let is_over = || task.state().is_done() || (wait.until)();
        let helps = wait.limit == Instant::NEVER || self.shares_cap(group);
        let has_time = || wait.limit == Instant::NEVER || self.now() < wait.limit;
        let mut has_lingered = false;
        while !is_over() {
            if self.end_if_dead(task, group) || (helps && self.help(task, group)) {
                if !has_time() {
                    break;
                }
            } else if !has_time() {
                break;
            } else if !std::mem::replace(&mut has_lingered, true) {
                self.promote(task, group);
                self.drop_back(self.queue(Home::of(task, group)), wait.limit);
                self.os.linger(&mut &is_over);
            } else {
                self.park_for(task, group, wait, helps);
            }
        }
        task.state().is_done()
    }

    /// Parks until there may be something to do about `task`.
    fn park_for(
        self: &Arc<Self>,
        task: &Task,
        group: Option<&Arc<Node>>,
        wait: Wait<'_>,
        helps: bool,
    ) {
        let (thread, terms, label) = (self.current_thread(), task.terms(), task.label());
        let _watch = self.watch(
            thread.waker(),
            Instant::NEVER,
            terms.and_then(|it| it.token.as_ref()),
        );
        // Any free thread polls a future, but none may be free, or the future may be pinned to this one.
        let polls = helps && label.is_future && context::with(|it| self.may_help(it, task, group));
        // It may have been woken since the caller last tried, when nobody was listening.
        if polls
            && task.add_waiter(thread.waker(), true, true).is_queued()
            && self.help(task, group)
        {
            return task.remove_waiter(thread.waker());
        }
        let lend_to = group.filter(|_| label.is_future || task.state().is_queued());
        let parent = terms.and_then(|it| it.parent.as_ref());
        let (mut may_poll, mut polls_at) = (false, Instant::NEVER);
        self.without_permit(lend_to, || {
            let _listed = self.list_join(task, group, self.shares_cap(lend_to));
            loop {
                parent.iter().for_each(|it| it.watch_cancel(thread.waker()));
                let state = task.add_waiter(thread.waker(), true, polls);
                let is_dead = state.is_waiting()
                    && terms.is_some_and(|it| it.check(state.has_begun(), || self.now()).is_err());
                if state.is_done() || state.is_doomed() || is_dead || (wait.until)() {
                    break;
                }
                polls_at = match polls && state.is_queued() {
                    true => polls_at.min(self.now() + STARVATION_PERIOD),
                    false => Instant::NEVER,
                };
                if may_poll
                    && state.is_queued()
                    && (self.is_free_to_poll(task) || self.now() >= polls_at)
                {
                    break;
                }
                let next_look = self.dies_at(task, state).min(polls_at);
                if !thread.park_until(wait.limit.min(next_look)) && wait.limit <= next_look {
                    break;
                }
                may_poll = polls;
            }
        });
        parent
            .into_iter()
            .chain([task])
            .for_each(|it| it.remove_waiter(thread.waker()));
    }

    /// Whether a joiner need not leave a woken future to the threads that have permits. It does not for
    /// long in any case, since they may all be blocked on a lock that it holds.
    fn is_free_to_poll(&self, task: &Task) -> bool {
        task.label().lane.is_pinned()
            || self.has_free_permit()
            || context::with(|it| it.worker_of(self).is_none())
    }

    /// When a waiter should next see whether `task`, which is in this `state`, has expired.
    pub(crate) fn dies_at(&self, task: &Task, state: Snapshot) -> Instant {
        match task.terms() {
            Some(terms) if state.is_waiting() => terms.dies_at(state.has_begun()),
            // A future that is running may wait again. If it is late by then, its runner ends it.
            Some(terms)
                if task.label().is_future
                    && terms.deadline != Instant::NEVER
                    && terms.deadline > self.now() =>
            {
                terms.deadline
            }
            _ => Instant::NEVER,
        }
    }

    /// Lets a lent permit or turn start `task`, if one of a pool's threads is the one that waits for it.
    /// A serial lane lends its turn only for what its own tasks wait for.
    #[inline]
    pub(crate) fn promote(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) {
        if context::with(|it| it.local.is_some() || it.frame.is_some()) && task.promote() {
            let (home, label) = (Home::of(task, group), task.label());
            let is_foreign =
                |node: &Arc<Node>| node.cap() == 1 && !context::with(|it| it.is_within(self, node));
            let lane = match group.is_some_and(|it| it.path().any(is_foreign)) {
                true => label.lane.pinned(),
                false => label.lane,
            };
            self.queue_begun_in(home, lane, label.priority, Job::Task(task.clone()));
        }
    }

    /// Whether one cap holds both `group` and a task on the caller's stack.
    pub(crate) fn shares_cap(&self, group: Option<&Arc<Node>>) -> bool {
        group.is_some_and(|group| context::with(|it| self.shared_cap(it, group).is_some()))
    }

    /// The innermost such group.
    pub(super) fn shared_cap<'a>(
        &self,
        context: Context<'_>,
        group: &'a Arc<Node>,
    ) -> Option<&'a Arc<Node>> {
        group
            .path()
            .find(|node| node.cap() != 0 && context.is_within(self, node))
    }

    fn may_help(&self, context: Context<'_>, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let label = task.label();
        match context.worker_of(self) {
            Some(me) => {
                !label.lane.is_pinned() || (me.owns_queue && me.home == usize::from(label.queue))
            }
            None => group.is_some_and(|group| {
                context.is_within(self, group) || self.shared_cap(context, group).is_some()
            }),
        }
    }

    /// Whether `task` could start on no thread but the caller, or none is free for it.
    pub(crate) fn needs_caller(&self, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let has_no_taker = self.searchers.searching() == 0
            && (!self.has_free_permit() || self.permits.with(|it| it.idle_thread(None).is_none()));
        has_no_taker || task.label().lane.is_pinned() || self.shares_cap(group)
    }

    /// Runs a queued task inside the caller's, if the caller may. Returns whether the task has moved on.
    pub(crate) fn help(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) -> bool {
        if !task.state().is_queued() || !context::with(|it| self.may_help(it, task, group)) {
            return false;
        }
        let Some(levels) = self.try_turn(group) else {
            return false;
        };
        // In another lane than the caller's own, the tasks ahead of it come first.
        if let Some(lane) =
            group.filter(|it| it.cap() == 1 && levels.0 > 0 && task.state().takes_slot())
            && !lane
                .queue
                .is_next(task, lane.rules.order == QueuePolicy::Lifo)
            && !context::with(|it| it.is_within(self, lane))
        {
            self.change_tree(|tree| tree.add_turns(lane, levels.0, -1));
            return false;
        }
        self.in_turn(group, levels, &mut |me| {
            self.run_for_joiner(me, task, group)
        });
        true
    }

    fn run_for_joiner(
        self: &Arc<Self>,
        me: Option<&Local>,
        task: &Task,
        group: Option<&Arc<Node>>,
    ) {
        let (home, lane) = (Home::of(task, group), task.label().lane);
        let mut origin = self.origin(group, lane, self.generation());
        if let Some(joiner) = context::with(|it| Some(it.frames_of(self).next()?.origin.rank)) {
            origin.rank = origin.rank.max(joiner);
        }
        // A group's lanes are listed in the tree, which a tombstone leaves right.
        let entry = group
            .is_none()
            .then(|| self.queue(home).take_from_end(task, lane))
            .flatten();
        let leaves_tombstone = entry.is_none();
        let add_active = |amount| me.inspect(|me| me.worker.counts.add_alone(Stat::ACTIVE, amount));
        add_active(1);
        observe::apart(|| {
            let yielded = self.run_queued(me, &origin, entry.unwrap_or_else(|| task.clone()), None);
            self.queue_yielded(me, group, yielded);
        });
        if leaves_tombstone {
            self.note_tombstones(home, 1);
        }
        add_active(-1);
    }

    /// Takes a turn under each cap of `group`, but for those where the caller has one to lend.
    pub(super) fn try_turn(self: &Arc<Self>, group: Option<&Arc<Node>>) -> Option<Levels> {
        let Some(group) = group else {
            return Some(Levels(0));
        };
        context::with(|context| {
            let own = context
                .frames_of(self)
                .next()
                .map_or(&self.root, |it| it.origin.node());
            let levels = group.levels_apart_from(own);
            let is_held = |node: &Arc<Node>| context.is_within(self, node);
            (levels == 0 || self.change_tree(|tree| tree.try_turns(group, levels, is_held)))
                .then_some(Levels(levels))
        })
    }

    /// For a task that runs on its submitter. It fails if the task's `terms` end it first.
    pub(super) fn wait_for_turn(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        terms: Option<&Terms>,
    ) -> Result<Levels, RejectReason> {
        let mut turn = self.try_turn(group).ok_or(RejectReason::QueueFull);
        if let Some(group) = group.filter(|_| turn.is_err()) {
            let (deadline, token) = terms.map_or((Instant::NEVER, None), |it| {
                (it.stamp.start_by(), it.token.as_ref())
            });
            let _watch = self.watch(self.current_thread().waker(), Instant::NEVER, token);
            let mut try_again = || {
                let alive = terms.map_or(Ok(()), |it| it.check(false, || self.now()));
                turn =
                    alive.and_then(|()| self.try_turn(Some(group)).ok_or(RejectReason::QueueFull));
                !matches!(turn, Err(RejectReason::QueueFull))
            };
            self.without_permit(None, || {
                while !self.wait_until(Some(group), deadline, &mut try_again) {}
            });
        }
        turn
    }

    /// Calls `run`, which runs a task of `group` inside the caller's, and then gives its turns back.
    pub(super) fn in_turn(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        levels: Levels,
        run: &mut (dyn FnMut(Option<&Local>) + Send),
    ) {
        if let Some(group) = group {
            Self::enter_group(group);
        }
        self.nested(&mut || {
            context::with(|context| {
                let me = context.worker_of(self);
                let node = group.unwrap_or(&self.root);
                let is_elsewhere = |me: &&Local| match &*me.account.borrow() {
                    Some(account) => !Arc::ptr_eq(account, node),
                    None => group.is_some() && me.permit.get().is_some(),
                };
                let outer = me
                    .filter(is_elsewhere)
                    .map(|me| (me, self.charge_to(me, Some(Arc::clone(node)))));
                run(me);
                outer
                    .into_iter()
                    .for_each(|(me, account)| _ = self.charge_to(me, account));
            });
        });
        if let Some(group) = group {
            if levels.0 > 0 {
                self.change_tree(|tree| tree.add_turns(group, levels.0, -1));
            }
            self.leave_group(group);
        }
    }

    /// Has the worker's time go to `account` from now on, or to nobody. Returns the one before.
    pub(super) fn charge_to(&self, me: &Local, account: Option<Arc<Node>>) -> Option<Arc<Node>> {
        let before = me.account.replace(account.clone());
        if before.is_some() || account.is_some() {
            self.tree.change(&self.signal, self.tree_time(), |tree| {
                account
                    .iter()
                    .for_each(|it| tree.add_threads(it, 1, Duration::ZERO));
                before
                    .iter()
                    .for_each(|it| tree.add_threads(it, -1, Duration::ZERO));
            });
        }
        before
    }
}
