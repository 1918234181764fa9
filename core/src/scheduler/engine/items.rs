//! The life of a work item.
//!
//! An item *waits* for at most one run: it is scheduled, or ready, or due to run again when the run in
//! progress ends. It may be running as well, but is then never ready, so its runs do not overlap.

use super::state::State;
use super::{Cause, Driver, Engine};
use crate::scheduler::storage::{Fields, Node, NodeOwner};
use crate::state::Counter;
use crate::time::Nanos;
use crate::{Instant, Priority, TimerErrorKind};

/// A work item, as the engine sees it.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub(crate) node: &'static Node,
    pub(crate) owner: &'static dyn NodeOwner,
    pub(crate) priority: Priority,
}

/// How to schedule an item.
#[derive(Clone, Copy)]
pub(crate) enum Schedule {
    UnlessWaiting,
    /// In place of the run that it waits for.
    Once,
    /// Likewise, and then at this interval.
    Every(Nanos),
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    /// The item's fields, which its first request completes.
    #[inline(always)]
    fn bind<'a>(&self, state: &'a State<D::Queues>, item: &Item) -> &'a Fields {
        let fields = state.work.fields(item.node);
        if fields.owner.get().is_none() {
            fields.owner.set(Some(item.owner));
            fields.ready_list.set(self.ready_list(item.priority));
        }
        fields
    }

    /// Returns false if it was queued already.
    pub(crate) fn submit_item(&self, item: &Item) -> Result<bool, TimerErrorKind> {
        self.link_timed();
        let is_new = self.lock(|state| {
            self.check_running()?;
            let fields = self.bind(state, item);
            let is_new = !fields.list().is_ready() && !fields.runs_again.get();
            if is_new {
                state.make_ready(item.node);
            }
            Ok(is_new)
        })?;
        // Even if it is not new: whoever queued it may have been preempted before waking a worker.
        D::notify(self, Cause::Work);
        Ok(is_new)
    }

    /// Returns false if it was waiting already.
    pub(crate) fn schedule_item(
        &self,
        item: &Item,
        due: Instant,
        how: Schedule,
    ) -> Result<bool, TimerErrorKind> {
        self.link_timed();
        let (mut was_idle, mut was_ready) = (Ok(false), false);
        let needs_alarm = self.at_position(Some(item.node), due, &mut |state, position| {
            was_idle = self.check_running().map(|()| {
                let fields = self.bind(state, item);
                // A periodic item that is running waits for its next period.
                let was_waiting = fields.is_waiting() || fields.is_periodic();
                fields.period.set(match how {
                    Schedule::UnlessWaiting if was_waiting => return false,
                    Schedule::Every(period) => period,
                    _ => Nanos::ZERO,
                });
                was_ready = fields.list().is_ready();
                fields.runs_again.set(false);
                state.work.schedule(item.node, due, position);
                !was_waiting
            });
        });
        if needs_alarm {
            D::notify(self, Cause::Time);
        }
        if was_ready {
            D::notify(self, Cause::Removal);
        }
        was_idle
    }

    /// Returns whether that kept a run from starting.
    pub(crate) fn cancel_item(&self, node: &Node) -> bool {
        let was_waiting = self.lock(|state| {
            let fields = state.work.fields(node);
            let was_waiting = fields.is_waiting() || fields.is_periodic();
            fields.period.set(Nanos::ZERO);
            fields.runs_again.set(false);
            state.work.remove(node);
            if was_waiting {
                state.count_unstarted(Counter::Cancelled);
            }
            was_waiting
        });
        D::notify(self, Cause::Removal);
        was_waiting
    }

    /// Runs an item that is still ready, as `worker`.
    pub(crate) fn run_item(&self, node: &'static Node, worker: usize, mut run: fn()) {
        let is_started = self.lock(|state| {
            let is_started = state.start_node(node, worker);
            if is_started {
                state.work.fields(node).is_running.set(true);
            }
            is_started
        });
        if !is_started {
            return;
        }
        self.run_node(worker, &mut run);

        // These two may be stale by the next section. But a call that changes them also leaves the item
        // waiting or not periodic, and then they are not used.
        let (due, period) = self.read_item(node, |fields| (fields.due.get(), fields.period.get()));
        let (due, missed) = match period {
            Nanos::ZERO => (Instant::NEVER, 0),
            _ => self.next_period(due, period),
        };
        self.at_position(None, due, &mut |state, position| {
            let fields = state.work.fields(node);
            fields.is_running.set(false);
            fields.runs.set(fields.runs.get().wrapping_add(1));
            let runs_again = fields.runs_again.replace(false);
            if runs_again && !state.stopped_through.is_ready() {
                state.make_ready(node);
            } else if self.is_stopped() {
                fields.period.set(Nanos::ZERO);
            } else if fields.is_periodic() && !fields.is_waiting() {
                let missed = fields.missed_periods.get().saturating_add(missed);
                fields.missed_periods.set(missed);
                state.work.schedule(node, due, position);
            }
        });
    }

    pub(crate) fn read_item<R>(&self, node: &Node, read: impl FnOnce(&Fields) -> R) -> R {
        self.lock(|state| read(state.work.fields(node)))
    }
}
