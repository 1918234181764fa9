//! A scope's unfinished tasks, and what became of the rest.
//!
//! A task does not know its scope. The owner waits for each as a joiner would, so workers share no
//! counter, and the roster drops the finished ones whenever its length may have doubled.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Failure;
use crate::group::Node;
use crate::platform::checked;
use crate::scheduler::{Scheduler, Wait, context, yield_point};
use crate::sync::{Guard, Mutex};
use crate::task::{Outcome, Task, Unread};
use crate::{Instant, TaskError};

const FEWEST_TO_PRUNE: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cancellation {
    IsTheFailure,
    /// Any other failure is given before it.
    FollowsAFailure,
}

pub(super) struct Roster {
    pool: Arc<Scheduler>,
    group: Option<Arc<Node>>,
    /// Written under the lock.
    is_cancelled: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the order in which they were spawned.
    members: Vec<Unread>,
    /// How many of them the owner has tried to run, and how many the last pruning left.
    offered: usize,
    kept: usize,
    /// Those that the owner is trying to run. It goes through them without this lock.
    batch: Option<Arc<Vec<Unread>>>,
    /// Those that are done, and whose handles were still there when the owner came to them.
    shared: Vec<Unread>,
    failure: Failure,
    cancellation: Option<Cancellation>,
}

impl Roster {
    pub(super) fn new(pool: &Arc<Scheduler>, group: Option<&Arc<Node>>) -> Self {
        Self {
            pool: Arc::clone(pool),
            group: group.cloned(),
            is_cancelled: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    #[inline]
    pub(super) fn add(&self, member: Unread) {
        let mut state = self.state.lock();
        state.members.push(member);
        if self.is_cancelled() || state.members.len() >= FEWEST_TO_PRUNE.max(2 * state.kept) {
            self.tidy(state);
        }
    }

    /// Cancels the newest task if a cancel has missed it, and drops those that are over.
    #[cold]
    fn tidy(&self, mut state: Guard<'_, State>) {
        let newest = state.members.last().filter(|_| self.is_cancelled());
        let missed = newest.map(|member| Task::clone(member));
        let is_long = state.members.len() >= FEWEST_TO_PRUNE.max(2 * state.kept);
        let over = if is_long { state.prune() } else { Vec::new() };
        drop(state);
        if let Some(task) = missed {
            self.cancel_if_waiting(&task);
        }
        over.into_iter().for_each(|member| self.settle(member));
    }

    pub(super) fn cancel(&self, cancellation: Cancellation) {
        let tasks = self.state.with(|state| {
            state.cancellation.get_or_insert(cancellation);
            let is_first = !self.is_cancelled.swap(true, Relaxed);
            let batch = state.batch.iter().flat_map(|batch| batch.iter());
            let members = state.members.iter().chain(batch).filter(|_| is_first);
            Vec::from_iter(members.map(|member| Task::clone(member)))
        });
        tasks.iter().for_each(|task| self.cancel_if_waiting(task));
    }

    fn cancel_if_waiting(&self, task: &Task) {
        let group = self.group.as_ref();
        self.pool.take_out(task, group, Outcome::Cancelled);
    }

    /// Runs the waiting tasks, the oldest first, if the caller may. Then waits for the rest, the newest
    /// first, since the others are likely to be done by then. It stops early once `is_ready`.
    pub(super) fn wait(&self, is_ready: &dyn Fn() -> bool) {
        let may_help = context::is_in_a_pool();
        let (limit, until) = (Instant::NEVER, is_ready);
        let wait = Wait { limit, until };
        while !is_ready() {
            if may_help && self.help(is_ready) {
                continue;
            }
            let (over, newest) = self.state.with(|state| {
                let over = state.pop_done();
                (over, state.members.last().map(|newest| Task::clone(newest)))
            });
            over.into_iter().for_each(|member| self.settle(member));
            match newest {
                Some(task) => _ = self.pool.wait(&task, self.group.as_ref(), wait),
                // Dropping a result may have spawned a task.
                None if self.state.with(|state| state.members.is_empty()) => return,
                None => {}
            }
        }
    }

    /// Tries to run each task that it has not yet tried to. Returns whether there were any.
    fn help(&self, is_ready: &dyn Fn() -> bool) -> bool {
        let (pool, group) = (&self.pool, self.group.as_ref());
        let Some(batch) = self.state.with(|state| state.take_batch()) else {
            return false;
        };
        let mut untried = batch.iter();
        while !is_ready()
            && let Some(task) = untried.find(|task| task.state().is_queued())
        {
            if pool.help(task, group) {
                yield_point();
            } else {
                pool.promote(task, group);
            }
        }
        let tried = batch.len() - untried.len();
        drop(batch);
        self.state.with(|state| state.return_batch(tried));
        true
    }

    /// Waits for every task, drops what has not been read, and gives the scope's failure.
    pub(super) fn close(&self) -> Option<TaskError> {
        let mut state = loop {
            self.wait(&|| false);
            let shared = mem::take(&mut self.state.lock().shared);
            if shared.is_empty() {
                break mem::take(&mut *self.state.lock());
            }
            shared.into_iter().for_each(|member| self.settle(member));
        };
        let cancellation = state.cancellation;
        match state.failure.take() {
            Some(TaskError::Panicked(panic)) => {
                checked::panic_read(&panic);
                Some(TaskError::Panicked(panic))
            }
            _ if cancellation == Some(Cancellation::IsTheFailure) => Some(TaskError::Cancelled),
            failure => failure.or(cancellation.map(|_| TaskError::Cancelled)),
        }
    }

    /// Takes the result of a task that is done.
    fn settle(&self, member: Unread) {
        let order = member.number().load(Relaxed);
        let Some(failure) = member.discard() else {
            return;
        };
        let loser = self.state.lock().failure.note_numbered(order, failure);
        if let Some(TaskError::Panicked(unseen)) = loser {
            self.pool.report(unseen);
        }
    }
}

impl State {
    fn take_batch(&mut self) -> Option<Arc<Vec<Unread>>> {
        let batch = match self.offered {
            offered if offered == self.members.len() => return None,
            0 => mem::take(&mut self.members),
            offered => self.members.split_off(offered),
        };
        Some(Arc::clone(self.batch.insert(Arc::new(batch))))
    }

    /// Puts it back ahead of the tasks that have been spawned meanwhile.
    fn return_batch(&mut self, tried: usize) {
        let batch = self.batch.take().and_then(Arc::into_inner);
        let mut batch = batch.expect("the owner has let it go");
        if self.offered == 0 {
            batch.append(&mut self.members);
            self.members = batch;
        } else {
            self.members.splice(self.offered..self.offered, batch);
        }
        self.offered += tried;
    }

    /// Takes the tasks that are done off the end, and gives those that can be settled.
    fn pop_done(&mut self) -> Vec<Unread> {
        let is_unfinished = |member: &Unread| !member.state().is_done();
        let last = self.members.iter().rposition(is_unfinished);
        let unfinished = last.map_or(0, |at| at + 1);
        let mut done = self.members.split_off(unfinished);
        self.shared
            .extend(done.extract_if(.., |member| member.is_shared()));
        self.offered = self.offered.min(unfinished);
        done
    }

    fn prune(&mut self) -> Vec<Unread> {
        let is_over = |member: &mut Unread| member.state().is_done() && !member.is_shared();
        let over = Vec::from_iter(self.members.extract_if(.., is_over));
        (self.offered, self.kept) = (self.offered.saturating_sub(over.len()), self.members.len());
        over
    }
}
