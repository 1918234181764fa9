//! Ending the queued tasks that have died and that nobody is waiting for.
//!
//! Each queue sets one alarm, for its earliest deadline. That has a worker sweep the queue, and the
//! first producer that waits for room there. A producer that finds a queue full sweeps it too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::end::Doomed;
use super::{Home, Request, Scheduler};
use crate::contain::contain_panic;
use crate::group::Node;
use crate::queue::{Lane, Lanes};
use crate::task::{Block, Inline, Job, Once, Outcome, Route, Task, Terms};
use crate::{Instant, QueuePolicy};

/// It keeps neither the pool nor the group alive.
struct Sweep {
    pool: Weak<Scheduler>,
    queue: u16,
    group: Option<Weak<Node>>,
}

impl Sweep {
    fn with_home(&self, act: impl FnOnce(&Arc<Scheduler>, Home<'_>)) {
        let group = self.group.as_ref().map(Weak::upgrade);
        if let Some(pool) = self.pool.upgrade().filter(|_| !matches!(group, Some(None))) {
            act(&pool, Home::new(self.queue, group.flatten().as_ref()));
        }
    }
}

impl Wake for Sweep {
    fn wake(self: Arc<Self>) {
        Arc::clone(&self).with_home(|pool, home| {
            pool.queue_chore(move || {
                self.with_home(|pool, home| _ = pool.shed([home].into_iter(), false, |_| ()))
            });
            pool.nudge_producers(home);
        });
    }
}

impl Scheduler {
    fn sweeper(self: &Arc<Self>, home: Home<'_>) -> Waker {
        let (pool, (queue, group)) = (Arc::downgrade(self), home.to_owned());
        let group = group.as_ref().map(Arc::downgrade);
        Arc::new(Sweep { pool, queue, group }).into()
    }

    /// The queue's earliest deadline is now `at`.
    #[cold]
    pub(super) fn sweep_at(self: &Arc<Self>, home: Home<'_>, at: Instant) {
        let mut alarm = self.set_alarm(at, self.sweeper(home));
        self.queue(home).with_shed_index(|shed_index| {
            if let Some((_, kept)) = shed_index.sweep.as_mut().filter(|sweep| sweep.0 == at) {
                std::mem::swap(kept, &mut alarm);
            }
        });
    }

    /// Sheds the queues that `request` may enter, and returns whether that ended any task. If they may
    /// hold dead tasks, `between` is called with that answer, before any closure is dropped.
    pub(super) fn shed_for(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        between: &mut dyn FnMut(&mut Request<'_>, bool),
    ) -> bool {
        // A bound further out also covers other groups' queues, whose sweeps may be waiting for a worker.
        let is_nested = |group: &&Arc<Node>| group.depth > 1 || group.has_children();
        let nested = request.group.filter(is_nested);
        if let Some(outermost) = nested.map(Node::outermost)
            && !outermost.has_been_full.swap(true, Relaxed)
        {
            let inside = outermost.descendants();
            self.shed(self.homes(outermost, &inside).into_iter(), true, |_| ());
        }
        while nested.is_some()
            && let Some(chore) = self.pop_oldest(Home::Due, Lanes::BEGUN)
        {
            if let Job::Inline(chore) = chore.job {
                contain_panic(|| chore.call());
            }
        }
        let has_sheddable = |home: &Home<'_>| self.queue(*home).has_sheddable();
        let homes = self.reach(request).filter(has_sheddable);
        (nested.is_some() || homes.clone().next().is_some())
            && self.shed(homes, true, |has_shed| between(request, has_shed))
    }

    /// Once a bound that covers several queues has been reached, each token there is listened to as it
    /// comes. A refusal then need not look through them all.
    #[cold]
    pub(super) fn listen_to_tokens(self: &Arc<Self>, home: Home<'_>) {
        self.shed([home].into_iter(), true, |_| ());
    }

    fn task_of(&self, post: Inline, home: Home<'_>, lane: Lane) -> Task {
        let mut route = Route::new(QueuePolicy::Fifo, lane.priority());
        (route.queue, route.lane) = (home.to_owned().0, lane);
        let terms = Block::new(&self.depot, Terms::new(post.stamp(), post.label()));
        Task::detached(&self.depot, (route, Some(terms)), Once::new(|| post.call()))
    }

    fn shed<'a>(
        self: &Arc<Self>,
        homes: impl Iterator<Item = Home<'a>> + Clone,
        tokens_too: bool,
        between: impl FnOnce(bool),
    ) -> bool {
        let has_deadlines = homes.clone().any(|home| self.queue(home).has_deadlines());
        let now = self.now_if(has_deadlines);
        let (mut doomed, mut ending) = (Vec::new(), Vec::new());
        for home in homes {
            ending.push(self.begin_ending(home.group()));
            let mut dead = Vec::new();
            // They are doomed under the lock, so that no other producer misses them and finds no room.
            let to_task = |post, lane| self.task_of(post, home, lane);
            let sweep_at = self.queue(home).sweep(to_task, |shed_index| {
                if tokens_too {
                    shed_index.listen(|| self.sweeper(home), &mut dead);
                }
                shed_index.take_cancelled(&mut dead);
                let sweep_at = shed_index.take_expired(now, &mut dead);
                dead.retain(|task| {
                    let check = task.terms().map_or(Ok(()), |own| own.check(false, || now));
                    check.is_err_and(|why| self.doom(task, home, Outcome::of_refusal(why), true))
                });
                sweep_at
            });
            if let Some(at) = sweep_at.flatten() {
                self.sweep_at(home, at);
            }
            if !dead.is_empty() {
                self.note_tombstones(home, dead.len());
                let jobs = dead.into_iter().map(Job::Task).collect();
                doomed.push(Doomed { home, jobs });
            }
        }
        let has_shed = !doomed.is_empty();
        self.end_all(doomed, || between(has_shed));
        has_shed
    }
}
