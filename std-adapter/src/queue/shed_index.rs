//! An index of the queued tasks that a deadline or a token may kill, so that shedding needs no scan.
//!
//! It is filled only when the queue is swept, with the tasks that are still there. So one that starts in
//! time costs nothing. One that starts later is not taken out: stale entries are dropped whenever their
//! number may have doubled. Tokens are listened to only once a full queue has had to shed.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use millpond_core::internal::Listener;

use crate::Instant;
use crate::scheduler::Alarm;
use crate::sync::lock;
use crate::task::{Task, Terms};

const FEWEST_TO_PRUNE: usize = 64;

#[derive(Default)]
pub(crate) struct ShedIndex {
    /// The sequence number of the last entry that has been looked at.
    pub(super) indexed: u64,
    /// By the deadline, and the entry's sequence number.
    deadlines: BTreeMap<(Instant, u64), Task>,
    /// Tasks whose tokens are not yet listened to.
    unwatched: Vec<Task>,
    watched: Vec<(Task, Option<Listener>)>,
    /// Tasks whose tokens may be cancelled with no word to a listener, as static ones are.
    unheard: Vec<Task>,
    unheard_cancellations: usize,
    cancelled: Arc<Mutex<Vec<Task>>>,
    /// Entries added since the last pruning, and how many that left.
    added: usize,
    kept: usize,
    /// When the queue is next swept, and the alarm for that once it has been set.
    pub(crate) sweep: Option<(Instant, Option<Alarm>)>,
}

impl ShedIndex {
    pub(super) fn add(&mut self, task: &Task, sequence: u64) {
        let Some(terms) = task.terms() else { return };
        self.added += 1;
        if self.added > self.kept.max(FEWEST_TO_PRUNE) {
            self.prune();
        }
        if terms.token.is_some() {
            self.unwatched.push(task.clone());
        }
        if terms.stamp.has_limit() {
            self.deadlines
                .insert((terms.stamp.start_by(), sequence), task.clone());
        }
    }

    /// Returns whether the queue must now be swept sooner.
    #[inline]
    pub(super) fn bring_sweep_forward(&mut self, to: Instant) -> bool {
        let is_sooner = to < self.sweep.as_ref().map_or(Instant::NEVER, |sweep| sweep.0);
        if is_sooner {
            // The old alarm stays until the new one replaces it, outside this lock.
            self.sweep = Some((to, self.sweep.take().and_then(|sweep| sweep.1)));
        }
        is_sooner
    }

    pub(super) fn prune(&mut self) {
        let is_live = |task: &Task| task.state().takes_slot();
        self.deadlines.retain(|_, task| is_live(task));
        self.unwatched.retain(is_live);
        self.watched.retain(|watched| is_live(&watched.0));
        self.unheard.retain(is_live);
        // Dropping a token takes its parent's lock, under which a cancel takes this one.
        let stale = Vec::from_iter(lock(&self.cancelled).extract_if(.., |task| !is_live(task)));
        drop(stale);
        self.added = 0;
        self.kept = (self.deadlines.len()).max(self.unwatched.len() + self.watched.len());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.deadlines.is_empty() && self.unwatched.is_empty() && self.watched.is_empty()
    }

    pub(super) fn shrink(&mut self) {
        self.unwatched.shrink_to_fit();
        self.watched.shrink_to_fit();
    }

    /// Moves the tasks that have expired by `now` to `dead`. Returns when to sweep next, if no alarm
    /// is set for that.
    pub(crate) fn take_expired(&mut self, now: Instant, dead: &mut Vec<Task>) -> Option<Instant> {
        while let Some(first) = self.deadlines.first_entry()
            && (first.key().0 <= now || !first.get().state().takes_slot())
        {
            let ((at, _), task) = first.remove_entry();
            dead.extend((at <= now).then_some(task));
        }
        if let Some((at, _)) = self.sweep.as_mut().filter(|sweep| sweep.0 <= now) {
            *at = Instant::NEVER;
        }
        let &(next, _) = self.deadlines.keys().next()?;
        self.bring_sweep_forward(next).then_some(next)
    }

    /// Listens to every token, and moves the tasks whose tokens are cancelled already to `dead`. Any
    /// that is cancelled later wakes `on_cancel`, whose clones must run no user code.
    pub(crate) fn listen(&mut self, on_cancel: impl Fn() -> Waker, dead: &mut Vec<Task>) {
        let is_cancelled = |task: &Task| task.terms().is_some_and(Terms::is_cancelled);
        let cancellations = Listener::unheard_cancellations();
        for task in mem::take(&mut self.unwatched) {
            let Some(token) = task.token() else {
                continue;
            };
            if task.state().takes_slot() {
                let record = Arc::new(Record(Arc::clone(&self.cancelled), task.clone()));
                let listener = Listener::reporting(token, record.into(), on_cancel());
                self.unheard
                    .extend(Listener::may_miss(token).then(|| task.clone()));
                dead.extend(is_cancelled(&task).then(|| task.clone()));
                self.watched.push((task, listener));
            }
        }
        if mem::replace(&mut self.unheard_cancellations, cancellations) != cancellations {
            dead.extend(self.unheard.extract_if(.., |task| is_cancelled(task)));
        }
    }

    /// Moves the tasks whose tokens have been heard to `dead`.
    pub(crate) fn take_cancelled(&mut self, dead: &mut Vec<Task>) {
        dead.append(&mut lock(&self.cancelled));
    }
}

/// Notes a task as its token is cancelled, before anybody else can have seen that.
struct Record(Arc<Mutex<Vec<Task>>>, Task);

impl Wake for Record {
    fn wake(self: Arc<Self>) {
        if let Some(Self(cancelled, task)) = Arc::into_inner(self) {
            lock(&cancelled).push(task);
        }
    }
}
