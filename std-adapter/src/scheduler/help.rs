//! Running one task inside another: for a joiner, or for a submitter whose task was refused.

use std::sync::Arc;
use std::time::Duration;

use super::context::{self, Frame};
use super::{Home, Local, Scheduler, Stat};
use crate::group::Node;
use crate::task::{Task, Terms};
use crate::{Instant, RejectReason, observe};

/// The turns that a thread has taken to run one task inside another: those of the innermost groups.
#[derive(Clone, Copy)]
pub(super) struct Levels(usize);

impl Levels {
    pub(super) const NONE: Self = Self(0);
}

impl Scheduler {
    /// Whether a task of `node` is anywhere on the caller's stack.
    pub(super) fn has_turn_in(&self, node: &Arc<Node>) -> bool {
        let is_inside =
            |frame: &Frame<'_>| frame.origin.group.is_some_and(|own| own.is_within(node));
        context::with(|cx| cx.frames_of(self).any(is_inside))
    }

    /// The group of the caller's innermost task in this pool, or else the root.
    pub(super) fn with_own_node<R>(&self, look: impl FnOnce(&Arc<Node>) -> R) -> R {
        context::with(|cx| {
            let frame = cx.frames_of(self).next();
            look(frame.map_or(&self.root, |frame| frame.origin.node()))
        })
    }

    /// Whether one cap holds both `group` and a task on the caller's stack.
    pub(crate) fn shares_cap(&self, group: Option<&Arc<Node>>) -> bool {
        group.is_some_and(|group| self.shared_cap(group).is_some())
    }

    /// The innermost such group.
    pub(super) fn shared_cap<'a>(&self, group: &'a Arc<Node>) -> Option<&'a Arc<Node>> {
        let is_shared = |node: &&Arc<Node>| node.cap() != 0 && self.has_turn_in(node);
        group.path().find(is_shared)
    }

    pub(super) fn may_help(&self, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let route = task.route();
        let is_own = |me: &Local| me.owns_queue && me.home == usize::from(route.queue);
        context::with(|cx| match cx.worker_of(self) {
            Some(me) => !route.lane.is_pinned() || is_own(me),
            None => group.is_some_and(|group| self.has_turn_in(group)) || self.shares_cap(group),
        })
    }

    /// Whether `task` could start on no thread but the caller, or none is free for it.
    pub(crate) fn needs_caller(&self, task: &Task, group: Option<&Arc<Node>>) -> bool {
        let has_taker = self.searchers.searching() > 0
            || (self.has_free_permit() && self.permits.lock().idle_thread(None).is_some());
        !has_taker || task.route().lane.is_pinned() || self.shares_cap(group)
    }

    /// Runs a queued task inside the caller's, if the caller may. Returns whether the task has moved on.
    pub(crate) fn help(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) -> bool {
        if !task.state().is_queued() || !self.may_help(task, group) {
            return false;
        }
        let Some(levels) = self.try_turn(group) else {
            return false;
        };
        // In another lane than the caller's own, the tasks ahead of it come first.
        if let Some(lane) = group.filter(|group| group.cap() == 1 && levels.0 > 0)
            && task.state().takes_slot()
            && !lane.queue.is_next(task, lane.rules.order)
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
        let (home, lane) = (Home::of(task, group), task.route().lane);
        let mut origin = self.origin(group, lane, self.generation());
        let joiner = context::with(|cx| Some(cx.frames_of(self).next()?.origin.rank));
        origin.rank = origin.rank.max(joiner.unwrap_or(origin.rank));
        // A group's lanes are listed in the tree, which a tombstone leaves right.
        let entry = match group {
            None => self.queue(home).take_from_end(task, lane),
            Some(_) => None,
        };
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

    /// Takes a turn under each cap of `group`, but for those where the caller has one already. So a
    /// stack never has two turns in one group, and lending one frees it.
    pub(super) fn try_turn(self: &Arc<Self>, group: Option<&Arc<Node>>) -> Option<Levels> {
        let Some(group) = group else {
            return Some(Levels::NONE);
        };
        if self.with_own_node(|own| own.is_within(group)) {
            return Some(Levels::NONE);
        }
        let is_held = |node: &Arc<Node>| self.has_turn_in(node);
        self.change_tree(|tree| tree.try_turns(group, is_held))
            .map(Levels)
    }

    /// For a task that runs on its submitter. It fails if the task's `terms` end it first.
    pub(super) fn wait_for_turn(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        terms: Option<&Terms>,
    ) -> Result<Levels, RejectReason> {
        if let Some(levels) = self.try_turn(group) {
            return Ok(levels);
        }
        let deadline = terms.map_or(Instant::NEVER, |terms| terms.stamp.start_by());
        let token = terms.and_then(|terms| terms.token.as_ref());
        let _watch = self.watch(self.current_thread().waker(), Instant::NEVER, token);
        let mut turn = None;
        let mut try_again = || {
            turn = match terms.map(|terms| terms.check(false, || self.now())) {
                Some(Err(reason)) => Some(Err(reason)),
                _ => self.try_turn(group).map(Ok),
            };
            turn.is_some()
        };
        self.without_permit(None, || {
            while !self.wait_until(group, deadline, &mut try_again) {}
        });
        turn.expect("the wait has ended")
    }

    /// Calls `run`, which runs a task of `group` inside the caller's, and then gives its turns back.
    #[inline]
    pub(super) fn in_turn(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        levels: Levels,
        run: &mut (impl FnMut(Option<&Local>) + Send),
    ) {
        if let Some(group) = group {
            Self::enter_group(group);
        }
        self.nested(&mut || {
            context::with(|cx| {
                let me = cx.worker_of(self);
                let node = group.unwrap_or(&self.root);
                let is_elsewhere = |me: &&Local| match &*me.account.borrow() {
                    Some(account) => !Arc::ptr_eq(account, node),
                    None => group.is_some() && me.permit.get().is_some(),
                };
                let charge = |me| (me, self.charge_to(me, Some(Arc::clone(node))));
                let outer = me.filter(is_elsewhere).map(charge);
                run(me);
                if let Some((me, account)) = outer {
                    self.charge_to(me, account);
                }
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
            self.change_tree_quietly(self.tree_time(), |tree| {
                if let Some(account) = &account {
                    tree.add_threads(account, 1, Duration::ZERO);
                }
                if let Some(before) = &before {
                    tree.add_threads(before, -1, Duration::ZERO);
                }
            });
        }
        before
    }
}
