//! Waiting for a task.
//!
//! A waiter first runs the task itself, if it may. Otherwise, after a short spin, it gives up its permit
//! and lends its turns, and parks. So a wait neither deadlocks a pool nor idles a core.

use std::sync::Arc;

use super::give_way::STARVATION_PERIOD;
use super::{Home, Scheduler, context};
use crate::Instant;
use crate::group::Node;
use crate::task::{Snapshot, Task, Waiter};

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
            let has_moved_on = self.end_if_dead(task, group) || (helps && self.help(task, group));
            if !has_time() {
                break;
            } else if has_moved_on {
                continue;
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
        let (thread, terms, route) = (self.current_thread(), task.terms(), task.route());
        let _watch = self.watch(thread.waker(), Instant::NEVER, task.token());
        let listen = |helps| task.add_waiter(Waiter::Thread(thread.waker()), helps);
        // Any free thread polls a future, but none may be free, or the future may be pinned to this one.
        let polls = helps && route.is_future && self.may_help(task, group);
        // It may have been woken since the caller last tried, when nobody was listening.
        if polls && listen(true).is_queued() && self.help(task, group) {
            return task.remove_waiter(thread.waker());
        }
        let lend_to = group.filter(|_| route.is_future || task.state().is_queued());
        let parent = terms.and_then(|terms| terms.parent.as_ref());
        let (mut may_poll, mut polls_at) = (false, Instant::NEVER);
        self.without_permit(lend_to, || {
            let _listed = self.list_join(task, group, lend_to);
            loop {
                if let Some(parent) = parent {
                    parent.watch_cancel(thread.waker());
                }
                let state = listen(polls);
                if state.is_done() || self.cause_of_death(task, state).is_some() || (wait.until)() {
                    break;
                }
                if !(polls && state.is_queued()) {
                    polls_at = Instant::NEVER;
                } else if may_poll && (self.is_free_to_poll(task) || self.now() >= polls_at) {
                    break;
                } else {
                    polls_at = polls_at.min(self.now() + STARVATION_PERIOD);
                }
                let next_look = self.dies_at(task, state).min(polls_at);
                if !thread.park_until(wait.limit.min(next_look)) && wait.limit <= next_look {
                    break;
                }
                may_poll = polls;
            }
        });
        for task in parent.into_iter().chain([task]) {
            task.remove_waiter(thread.waker());
        }
    }

    /// Whether a joiner need not leave a woken future to the threads that have permits. It does not for
    /// long in any case, since they may all be blocked on a lock that it holds.
    fn is_free_to_poll(&self, task: &Task) -> bool {
        task.route().lane.is_pinned() || self.has_free_permit() || !self.is_on_worker()
    }

    /// When a waiter should next see whether `task`, which is in this `state`, has expired.
    pub(crate) fn dies_at(&self, task: &Task, state: Snapshot) -> Instant {
        let Some(terms) = task.terms() else {
            return Instant::NEVER;
        };
        // A future that is running may wait again. If it is late by then, its runner ends it.
        let may_wait_again = task.route().is_future && terms.deadline != Instant::NEVER;
        match terms.deadline {
            _ if state.is_waiting() => terms.dies_at(state.has_begun()),
            deadline if may_wait_again && deadline > self.now() => deadline,
            _ => Instant::NEVER,
        }
    }

    /// Lets a lent permit or turn start `task`, if one of a pool's threads is the one that waits for it.
    /// A serial lane lends its turn only for what its own tasks wait for.
    #[inline]
    pub(crate) fn promote(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) {
        if context::is_in_a_pool() && task.promote() {
            let (home, mut route) = (Home::of(task, group), task.route());
            let is_foreign = |node: &Arc<Node>| node.cap() == 1 && !self.has_turn_in(node);
            if group.is_some_and(|group| group.path().any(is_foreign)) {
                route.lane = route.lane.pinned();
            }
            self.queue_begun_in(home, route, task.clone().into());
        }
    }
}
