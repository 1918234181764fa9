//! The closures of `post_after` and `post_every`, each in one of a scheduler's timer slots.
//!
//! A closure leaves its slot to run. So a slot is free as soon as its timer has fired for the last
//! time or is cancelled, and a timer can set its own successor.

use core::ptr;

use super::{Cause, Driver, Engine, LockOf, StaticScheduler};
use crate::maybe_arc::MaybeArc;
use crate::scheduler::storage::{Job, List, Node, NodeOwner, PanicHandler, Source};
use crate::state::Counter;
use crate::sync::Mutex;
use crate::time::Nanos;
use crate::timer::CancelTimer;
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
    /// While the slot is free, the one below it in the stack of [`FreeTimers`].
    next_free: Option<usize>,
}

/// Which timer slots are free: those never used, and a stack of those freed since.
pub(super) struct FreeTimers {
    used: usize,
    top: Option<usize>,
}

impl FreeTimers {
    pub(super) const ALL: Self = Self { used: 0, top: None };

    fn take<D: Driver + ?Sized>(&mut self, slots: &[TimerSlot<D>]) -> Option<usize> {
        if let Some(index) = self.top {
            self.top = slots[index].held.with(|held| held.next_free);
            return Some(index);
        }
        let index = self.used;
        (index < slots.len()).then(|| {
            self.used += 1;
            index
        })
    }

    fn give_back<D: Driver + ?Sized>(&mut self, held: &mut Held<D>, index: usize) {
        held.id = 0;
        held.next_free = self.top.replace(index);
    }
}

impl<D: Driver + ?Sized> TimerSlot<D> {
    #[allow(unsafe_code)]
    pub(crate) const fn new() -> Self {
        Self {
            // SAFETY: the field is private, and `add_timer` gives it only to the slot's own scheduler.
            node: unsafe { Node::new() },
            held: Mutex::new(Held {
                id: 0,
                job: Job::empty(),
                next_free: None,
            }),
        }
    }
}

/// Takes the job, unless it is refused. A `period` of zero is for a timer that runs once.
pub(crate) fn add_timer<S: StaticScheduler>(
    scheduler: &'static S,
    mut job: Source<'_, <S::Driver as Driver>::Buffer>,
    delay: Nanos,
    period: Nanos,
) -> Result<Timer, TimerErrorKind> {
    let (engine, slots) = (scheduler.engine(), scheduler.timer_slots());
    engine.link_timed();
    let (due, mut added) = (engine.after(delay), Err(TimerErrorKind::Full));
    let needs_alarm = engine.at_position(None, due, &mut |state, position| {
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
            fields.owner.set(Some(scheduler));
            fields.ready_list.set(List::DUE);
            fields.period.set(period);
            state.work.schedule(&slot.node, due, position);
            id
        });
        if added.is_err() {
            state.count_unstarted(Counter::Rejected);
        }
    });
    if needs_alarm {
        S::Driver::notify(&engine, Cause::Time);
    }
    let scheduler = MaybeArc::Static(scheduler as _);
    added.map(|id| Timer { scheduler, id })
}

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
    fn cancel_timer(&self, id: u64) -> bool {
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
