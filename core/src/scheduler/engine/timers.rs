//! The closures of `post_after` and `post_every`, each in one of a scheduler's timer slots.
//!
//! A closure leaves its slot to run. So a slot is free as soon as its timer has fired for the last
//! time or is cancelled, and a timer can set its own successor.

use core::ptr;

use super::{Cause, Driver, Engine, LockOf, StaticScheduler};
use crate::scheduler::storage::{Job, List, Node, NodeOwner, Source, Supervisor};
use crate::shared::Shared;
use crate::state::Counter;
use crate::sync::Mutex;
use crate::time::Nanos;
use crate::timer::{CancelTimer, TimerId};
use crate::{TaskContext, Timer, TimerErrorKind};

pub(crate) struct TimerSlot<D: Driver + ?Sized> {
    node: Node,
    /// Locked only inside the scheduler's lock.
    held: Mutex<LockOf<D>, Held<D>>,
}

struct Held<D: Driver + ?Sized> {
    /// 0 while the slot is free.
    id: u64,
    /// Empty while it runs.
    job: Job<D::Buffer>,
    /// While the slot is free, the [`FreeTimers::last`] from before.
    freed_before: usize,
}

/// Which timer slots are free: those never used, and a stack of those freed since.
pub(super) struct FreeTimers {
    used: usize,
    /// The top of the stack, counting from 1, or 0 if it is empty.
    last: usize,
}

impl FreeTimers {
    pub(super) const ALL: Self = Self { used: 0, last: 0 };

    fn take<D: Driver + ?Sized>(&mut self, slots: &[TimerSlot<D>]) -> Option<usize> {
        let Some(index) = self.last.checked_sub(1) else {
            return (self.used < slots.len()).then(|| {
                self.used += 1;
                self.used - 1
            });
        };
        self.last = slots[index].held.with(|held| held.freed_before);
        Some(index)
    }

    fn give_back<D: Driver + ?Sized>(&mut self, held: &mut Held<D>, index: usize) {
        (held.id, held.freed_before, self.last) = (0, self.last, index + 1);
    }
}

impl<D: Driver + ?Sized> TimerSlot<D> {
    #[allow(unsafe_code)]
    pub(crate) const fn new() -> Self {
        Self {
            // SAFETY: the field is private, and `Timers` gives it only to the slot's own scheduler.
            node: unsafe { Node::new() },
            held: Mutex::new(Held {
                id: 0,
                job: Job::empty(),
                freed_before: 0,
            }),
        }
    }
}

/// A scheduler's timers.
pub(crate) trait Timers: StaticScheduler + Sized {
    /// Takes the job, unless it is refused. A `period` of zero is for one that runs once.
    fn add_timer(
        &'static self,
        mut job: Source<'_, <Self::Driver as Driver>::Buffer>,
        delay: Nanos,
        period: Nanos,
    ) -> Result<Timer, TimerErrorKind> {
        let (engine, slots) = (self.engine(), self.timer_slots());
        engine.link_timed();
        let (due, mut added) = (engine.after(delay), Err(TimerErrorKind::Full));
        let mut needs_alarm = false;
        engine.at_position(None, due, &mut |state, position| {
            let free = (engine.check_running())
                .and_then(|()| state.free_timers.take(slots).ok_or(TimerErrorKind::Full));
            added = free.map(|index| {
                // An id's low bits are its slot.
                let id = state.next_sequence() * stride(slots) + index as u64;
                let (slot, fields) = (&slots[index], state.work.fields(&slots[index].node));
                slot.held.with(|held| {
                    held.id = id;
                    job.move_to(&mut held.job);
                });
                fields.owner.set(Some(self));
                fields.ready_list.set(List::DUE);
                fields.period.set(period);
                state.work.schedule(&slot.node, due, position);
                id
            });
            if added.is_err() {
                state.count_unstarted(Counter::Rejected);
            }
            needs_alarm = due < state.alarm.get();
        });
        if needs_alarm {
            Self::Driver::notify(&engine, Cause::Time);
        }
        added.map(|id| Timer {
            engine: Shared::Static(self),
            id: TimerId(id),
        })
    }
}

impl<S: StaticScheduler> Timers for S {}

fn stride<T>(slots: &[T]) -> u64 {
    (slots.len() as u64).next_power_of_two()
}

fn index_of<D: Driver + ?Sized>(slots: &[TimerSlot<D>], node: &Node) -> usize {
    (ptr::from_ref(node).addr() - slots.as_ptr().addr()) / size_of::<TimerSlot<D>>()
}

impl<S: StaticScheduler> NodeOwner for S {
    fn run(&self, node: &'static Node, worker: usize) {
        self.engine().run_timer(self.timer_slots(), node, worker);
    }
}

impl<S: StaticScheduler> CancelTimer for S {
    fn cancel_timer(&self, TimerId(id): TimerId) -> bool {
        let slots = self.timer_slots();
        self.engine()
            .cancel_timer(slots, (id % stride(slots)) as usize, Some(id))
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    fn run_timer(&self, slots: &[TimerSlot<D>], node: &'static Node, worker: usize) {
        let (index, mut job) = (index_of(slots, node), Job::empty());
        let held = &slots[index].held;
        let started = self.lock(|state| {
            state.start_node(node, worker).then(|| {
                let fields = state.work.fields(node);
                let (due, period) = (fields.due.get(), fields.period.get());
                held.with(|held| {
                    held.job.move_to(&mut job);
                    if period == Nanos::ZERO {
                        state.free_timers.give_back(held, index);
                    }
                    (held.id, due, period)
                })
            })
        });
        let Some((id, due, period)) = started else {
            return;
        };
        self.run_node(worker, &mut || job.run(TaskContext::NONE));
        if period == Nanos::ZERO {
            return;
        }

        let (due, _) = self.next_period(due, period);
        self.at_position(None, due, &mut |state, position| {
            held.with(|held| {
                if held.id != id {
                    // It was cancelled while it ran.
                } else if self.is_stopped() {
                    state.count_unstarted(Counter::Cancelled);
                    state.free_timers.give_back(held, index);
                } else {
                    job.move_to(&mut held.job);
                    state.work.schedule(node, due, position);
                }
            });
        });
        self.contain(&mut || job.clear());
    }

    pub(super) fn cancel_timer_of(&self, slots: &[TimerSlot<D>], node: &Node) {
        self.cancel_timer(slots, index_of(slots, node), None);
    }

    /// Cancels the timer in a slot, if it is the one with `id`, or whichever it is for `None`.
    fn cancel_timer(&self, slots: &[TimerSlot<D>], index: usize, id: Option<u64>) -> bool {
        let (slot, mut job) = (&slots[index], Job::empty());
        let is_cancelled = self.lock(|state| {
            slot.held.with(|held| {
                let is_there = held.id != 0 && id.is_none_or(|id| id == held.id);
                if is_there {
                    held.job.move_to(&mut job);
                    state.free_timers.give_back(held, index);
                    state.work.remove(&slot.node);
                    state.count_unstarted(Counter::Cancelled);
                }
                is_there
            })
        });
        D::notify(self, Cause::Removal);
        self.contain(&mut || job.clear());
        is_cancelled
    }
}
