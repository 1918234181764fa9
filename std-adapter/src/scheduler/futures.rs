//! A future between its polls.
//!
//! Its first poll is a task like any other. From its first `Pending` it is registered with its queue,
//! so that `cancel_all` and the closing of the pool can find it, and each wake queues it as begun work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use super::context;
use super::{Home, Local, Scheduler, Stat, Watch};
use crate::group::Node;
use crate::queue::Lanes;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::atomic::fence;
use crate::task::{Claim, Outcome, Task, Terms};

pub(crate) struct Suspended {
    pub(super) task: Task,
    /// A group lasts as long as its futures.
    _group: Option<Arc<Node>>,
    _watch: Option<Box<Watch>>,
}

/// Has a worker end a future at its deadline, or when its token is cancelled, even if it is starved.
struct Reaper(Task);

impl Wake for Reaper {
    fn wake(self: Arc<Self>) {
        let task = self.0.clone();
        let reap = move || {
            // With the fence in `suspend`: one of the two sees that the future is both dead and waiting.
            fence(SeqCst);
            task.with_owner(|pool, group| pool.end_if_dead(&task, group));
        };
        self.0.with_owner(|pool, _| pool.queue_chore(reap));
    }
}

impl Scheduler {
    /// A poll has given `Pending`. If it was the first, it began at the generation `began_at`. It gives the
    /// future back if that has only to be queued again.
    #[inline(always)]
    pub(super) fn suspend(
        self: &Arc<Self>,
        me: Option<&Local>,
        group: Option<&Arc<Node>>,
        claim: Claim,
        began_at: Option<u64>,
        woke_itself: bool,
    ) -> Option<Task> {
        if let Some(generation) = began_at {
            self.register(&claim, group);
            // A `cancel_all` that did not find it there has moved the generation by now.
            let node = group.unwrap_or(&self.root);
            if node.is_cancelled_since(generation) || self.is_closed.load(Relaxed) {
                claim.request_cancel();
            }
        }
        self.note_wake(&claim);
        let (task, state) = match claim.suspend(woke_itself) {
            Ok(suspended) => suspended,
            Err(claim) => {
                self.end_claimed(claim, group, Outcome::Cancelled, true);
                return None;
            }
        };
        let stat = if state.is_queued() {
            Stat::WOKEN
        } else {
            Stat::SUSPENDED
        };
        self.count(me, group, stat, 1);
        if task.terms().is_some_and(Terms::can_be_shed) {
            fence(SeqCst);
            if self.end_if_dead(&task, group) {
                return None;
            }
        }
        if state.is_queued() && state.has_helper() {
            task.wake_waiters();
        }
        state.is_queued().then_some(task)
    }

    #[cold]
    fn register(self: &Arc<Self>, task: &Task, group: Option<&Arc<Node>>) {
        let terms = task.terms().filter(|terms| terms.can_be_shed());
        let watch = terms.and_then(|terms| {
            let reaper = Arc::new(Reaper(task.clone())).into();
            self.watch(&reaper, terms.deadline, task.token())
        });
        let entry = Suspended {
            task: task.clone(),
            _group: group.cloned(),
            _watch: watch,
        };
        let futures = &self.queue(Home::of(task, group)).extras().futures;
        task.number()
            .store(futures.with(|all| all.insert(entry)) as u32, Relaxed);
        // With the fence in `doom_futures`: that finds this entry, or the caller sees the cancel.
        fence(SeqCst);
    }

    pub(super) fn unregister(&self, task: &Task, group: Option<&Arc<Node>>) {
        let mut all = self.queue(Home::of(task, group)).extras().futures.lock();
        let _entry = all.remove(task.number().load(Relaxed) as usize);
        let is_sparse = all.capacity() > 1024 && all.len() < all.capacity() / 8;
        if is_sparse && (all.len() + 1).is_power_of_two() {
            all.shrink_to_fit();
        }
        drop(all); // Before the entry, whose alarm takes the timer's lock.
    }

    /// Each poll's wait is timed from its wake.
    #[inline]
    fn note_wake(&self, task: &Task) {
        if let Some(terms) = self.monitor.as_ref().and_then(|_| task.terms()) {
            terms.waiting_since.store(self.now(), Relaxed);
        }
    }

    /// The caller has found the future suspended, and marked it as queued.
    pub(crate) fn queue_woken(
        self: &Arc<Self>,
        task: Task,
        group: Option<&Arc<Node>>,
        has_helper: bool,
    ) {
        context::with(|cx| {
            let me = cx.worker_of(self);
            self.count(me, group, Stat::WOKEN, 1);
            self.count(me, group, Stat::SUSPENDED, -1);
            self.note_wake(&task);
            if has_helper {
                task.wake_waiters();
            }
            let lane = task.route().lane;
            if let Some(home) = self.push_poll(me, task, group) {
                self.announce_lane(home, lane);
            }
        });
    }

    #[inline(always)]
    pub(super) fn queue_yielded(
        self: &Arc<Self>,
        me: Option<&Local>,
        group: Option<&Arc<Node>>,
        yielded: Option<Task>,
    ) {
        if let Some(task) = yielded {
            self.queue_again(me, group, task);
        }
    }

    fn queue_again(self: &Arc<Self>, me: Option<&Local>, group: Option<&Arc<Node>>, task: Task) {
        let lane = task.route().lane;
        let Some(home) = self.push_poll(me, task, group) else {
            return;
        };
        let has_pinned = || self.queue(home).holds(!Lanes::UNPINNED);
        let is_between_tasks = || context::with(|cx| cx.frame.is_none());
        match me {
            // A worker that is between tasks will look for work itself, so it need wake no other.
            Some(me) if group.is_none() && !has_pinned() && is_between_tasks() => {
                me.has_pushed.set(true);
                me.must_announce.set(true);
                self.signal.hint(lane.priority());
            }
            _ => self.announce_lane(home, lane),
        }
    }

    /// An unpinned poll goes beside the worker that woke it, whose cache has what it will read. Returns the
    /// queue if the caller must announce it.
    #[inline(always)]
    fn push_poll<'a>(
        &self,
        me: Option<&Local>,
        task: Task,
        group: Option<&'a Arc<Node>>,
    ) -> Option<Home<'a>> {
        let route = task.route();
        let (home, pushed) = match me.filter(|_| group.is_none() && !route.lane.is_pinned()) {
            Some(me) => {
                let pushed = self.queues[me.home].push_to_outlet(route.lane.begun(), task);
                (Home::Worker(me.home), pushed)
            }
            None => (Home::of(&task, group), Err(task)),
        };
        let opens_lane = pushed.unwrap_or_else(|task| self.push_begun(home, route, task));
        opens_lane.then_some(home)
    }
}
