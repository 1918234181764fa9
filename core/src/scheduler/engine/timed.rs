//! What work items and timers share: waiting for their time, and then for a worker.

use super::state::{Queues, State};
use super::{Cause, Driver, Engine};
use crate::lane::Lane;
use crate::scheduler::storage::{List, Node};
use crate::state::Counter;
use crate::time::Nanos;
use crate::{Instant, Priority, QueuePolicy, RejectReason, TimerErrorKind};

/// Where in the list of scheduled nodes one belongs: just ahead of this one, or else last.
pub(super) type Position = Option<&'static Node>;

impl<Q: Queues + ?Sized> State<Q> {
    /// Has `node` wait for a worker, or run again if it is running.
    #[inline(never)]
    pub(super) fn make_ready(&mut self, node: &'static Node) {
        let sequence = self.next_sequence();
        let fields = self.work.fields(node);
        if fields.is_running.get() {
            fields.runs_again.set(true);
            self.work.remove(node);
        } else {
            fields.sequence.set(sequence);
            self.work.insert(node, fields.ready_list.get(), None);
        }
    }

    /// Makes the first scheduled node ready, if it is due. Returns whether it was.
    fn promote(&mut self, now: Instant) -> bool {
        let first = self.work.first(List::SCHEDULED);
        let Some(node) = first.filter(|_| self.next_timer().has_passed(|| now)) else {
            return false;
        };
        let fields = self.work.fields(node);
        fields.due.set(fields.due.get().plus(fields.period.get()));
        self.make_ready(node);
        true
    }

    /// The timer or work item that `worker` should run before any queued task.
    fn next_node(&mut self, worker: usize, order: QueuePolicy) -> Option<&'static Node> {
        let ran_timer = core::mem::take(&mut self.queues.get(worker).ran_timer);
        if !self.has_ready_work() {
            return None;
        }
        let (task, list) = (self.next_task(worker, order), self.work.highest());
        if let Some(timer) = self.work.first(List::DUE)
            && !(ran_timer && (task.is_some() || list != List::DUE))
        {
            self.queues.get(worker).ran_timer = true;
            return Some(timer);
        }
        let priority = list.priority()?;
        let item = if order.is_lifo() {
            self.work.last(list)?
        } else {
            self.work.first(list)?
        };
        let sequence = self.work.fields(item).sequence.get();
        (task.is_none_or(|task| task.is_behind(Lane::unpinned(priority), sequence, order)))
            .then_some(item)
    }

    /// Takes a node that is still ready, for `worker` to run. Each run counts as one submission.
    pub(super) fn start_node(&mut self, node: &Node, worker: usize) -> bool {
        let is_ready = self.work.fields(node).list().is_ready();
        if is_ready {
            self.work.remove(node);
            let queue = self.queues.get(worker);
            queue.count_submission();
            queue.active += 1;
        }
        is_ready
    }

    /// Counts a run of a timer or work item that never started.
    pub(super) fn count_unstarted(&mut self, outcome: Counter) {
        let queue = self.queues.get(0);
        queue.count_submission();
        queue.count(outcome);
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    const RUN_TIMED: fn(&Engine<'_, D>, usize) -> bool = |engine, worker| engine.run_timed(worker);

    /// Must be called before anything has a deadline, is scheduled, or is ready.
    #[inline]
    pub(super) fn link_timed(&self) {
        self.shared.linked.run_timed.set(const { &Self::RUN_TIMED });
    }

    /// Makes due work ready and ends expired tasks. Then runs a timer or work item if one is next, and
    /// returns whether it did.
    fn run_timed(&self, worker: usize) -> bool {
        let (next_timer, expiry) = self.lock(|state| (state.next_timer(), state.expiry.earliest()));
        if next_timer.min(expiry) != Instant::NEVER {
            let now = self.driver.now();
            if next_timer <= now {
                self.promote_due(now);
            }
            if let Some(expire) = self.shared.linked.expire.get().filter(|_| expiry <= now) {
                expire(self, now);
            }
        }
        let order = self.order();
        let next = self.lock(|state| {
            let node = state.next_node(worker, order)?;
            Some((node, state.work.fields(node).owner.get()?))
        });
        if let Some((node, owner)) = next {
            owner.run(node, worker);
        }
        next.is_some()
    }

    pub(super) fn promote_due(&self, now: Instant) {
        while self.lock(|state| state.promote(now)) {}
    }

    /// Finds the position of a node that is `due` then, one step in each critical section, and calls
    /// `finish` in the last. The search starts from `near`, if that is scheduled.
    ///
    /// Returns whether `due` is sooner than any idle worker will look at the clock.
    pub(super) fn at_position(
        &self,
        mut near: Option<&'static Node>,
        due: Instant,
        finish: &mut dyn FnMut(&mut State<D::Queues>, Position),
    ) -> bool {
        let mut cursor = None;
        loop {
            let alarm = self.lock(|state| {
                if let Some(node) = near.take() {
                    cursor = state.work.next(node);
                }
                state.work.seek(&mut cursor, due).then(|| {
                    finish(state, cursor);
                    state.alarm.get()
                })
            });
            if let Some(alarm) = alarm {
                return due < alarm;
            }
        }
    }

    /// Must be called under the lock, so that a stop finds whatever it lets in.
    pub(super) fn check_running(&self) -> Result<(), TimerErrorKind> {
        match self.shared.gate.check_with(|| false) {
            Ok(()) => Ok(()),
            Err(RejectReason::NotStarted) => Err(TimerErrorKind::NotStarted),
            Err(_) => Err(TimerErrorKind::Stopped),
        }
    }

    /// Advances `due` by whole periods until it is in the future. Also returns how many that took.
    pub(super) fn next_period(&self, mut due: Instant, period: Nanos) -> (Instant, u32) {
        let (now, mut missed) = (self.driver.now(), 0_u32);
        // By doubling, which spares a small chip the routine for 64-bit division.
        while due.has_passed(|| now) {
            let (late, mut stride, mut count) = (now.as_nanos() - due.as_nanos(), period.0, 1_u32);
            while stride <= late / 2 {
                (stride, count) = (2 * stride, count.saturating_add(count));
            }
            (due, missed) = (due.plus(Nanos(stride)), missed.saturating_add(count));
        }
        (due, missed)
    }

    /// Runs a timer or work item that `worker` has started.
    pub(super) fn run_node(&self, worker: usize, call: &mut dyn FnMut()) {
        D::notify(self, Cause::Busy);
        self.run_plain(worker, call);
    }

    /// The list in which a work item of `priority` waits for a worker.
    pub(super) fn ready_list(&self, priority: Priority) -> List {
        List::of(Lane::new(self.order(), priority, false).priority())
    }
}
