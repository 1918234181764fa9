//! The workers' queues, and which workers sleep. All of it is under the scheduler's lock.
//!
//! A worker falls asleep in the same section in which it finds no work, so whoever adds work later
//! finds it asleep. That caller marks it as woken, and unparks it once the lock is released.
//! [`Searchers`] counts the two kinds, so that a burst wakes one worker at a time, and each wakes the next.
//!
//! The caller may be preempted between the mark and the unpark. So until the worker is running again,
//! every caller that needs it unparks it too. That way work from an interrupt handler never waits for
//! a preempted thread to send its wake.

use crate::scheduler::engine::{Queues, TaskSlot, WorkerQueue};
use crate::state::Searchers;
use crate::{Platform, WorkerId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// It will look for work before it sleeps.
    Awake,
    Asleep,
    /// Somebody has unparked it, or is about to.
    Woken,
}

pub(crate) struct Workers<P: Platform, const W: usize, const C: usize, const B: usize> {
    /// 0 until the start.
    pub(super) started: usize,
    pub(super) status: [Status; W],
    /// The sleeper whose timeout is the scheduler's alarm.
    pub(super) timekeeper: Option<WorkerId>,
    /// Each is set by its worker, before that first sleeps.
    pub(super) threads: [Option<P::Thread>; W],
    queues: [WorkerQueue<[TaskSlot<[u8; B]>; C]>; W],
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Workers<P, W, C, B> {
    #[inline(always)]
    pub(super) const fn new() -> Self {
        Self {
            started: 0,
            status: [Status::Awake; W],
            timekeeper: None,
            threads: [const { None }; W],
            queues: [const { WorkerQueue::new() }; W],
        }
    }

    pub(super) fn fall_asleep(&mut self, worker: usize, searchers: &Searchers) {
        self.status[worker] = Status::Asleep;
        searchers.set_idle(searchers.idle() + 1);
    }

    /// Returns the thread to unpark, unless `worker` is awake.
    #[inline]
    pub(super) fn wake(&mut self, worker: usize, searchers: &Searchers) -> Option<P::Thread> {
        match self.status[worker] {
            Status::Awake => return None,
            Status::Woken => {}
            Status::Asleep => {
                self.status[worker] = Status::Woken;
                searchers.set_idle(searchers.idle() - 1);
                searchers.start();
            }
        }
        self.threads[worker].clone()
    }

    /// Who should come for work that any worker may do: one that is on its way, or else a sleeper. The
    /// timekeeper is the last choice, since it would have to wake another to keep time.
    #[inline(always)]
    pub(super) fn best_to_wake(&self, searchers: &Searchers) -> Option<usize> {
        let wanted = match searchers.searching() {
            0 => Status::Asleep,
            _ => Status::Woken,
        };
        let timekeeper = self.timekeeper.map(WorkerId::index);
        for worker in 0..W {
            if self.status[worker] == wanted && Some(worker) != timekeeper {
                return Some(worker);
            }
        }
        timekeeper
    }

    /// `worker` has been woken, or its timeout has passed. It must now look for work. Returns whether
    /// it was the timekeeper.
    pub(super) fn arrive(&mut self, worker: usize, searchers: &Searchers) -> bool {
        match core::mem::replace(&mut self.status[worker], Status::Awake) {
            Status::Woken => _ = searchers.stop(),
            _ => searchers.set_idle(searchers.idle() - 1),
        }
        self.timekeeper.take_if(|id| id.index() == worker).is_some()
    }
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Queues for Workers<P, W, C, B> {
    type Buffer = [u8; B];

    const COUNT: usize = W;

    #[inline(always)]
    fn in_use(&self) -> usize {
        self.started.max(1)
    }

    #[inline(always)]
    fn get(&mut self, worker: usize) -> &mut WorkerQueue<[TaskSlot<[u8; B]>]> {
        &mut self.queues[worker]
    }
}
