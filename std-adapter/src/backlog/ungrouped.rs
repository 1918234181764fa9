//! The order of all that is outside the groups: tasks, and begun work among them.

use std::mem;

use millpond_core::internal::{Lane, Lanes, Next, Origin, Policies, Queue, QueueId, Ticket};
use millpond_core::{Platform, Priority, WorkerId};

use super::begun::{self, Begun, Kind};
use super::mortals::OnCancel;
use super::pick::{self, Picker};
use crate::job::Job;

/// A poll that is far behind is looked at again after this many tasks, since others take some too.
const MOST_TURNS: usize = 32;

/// After this many needless looks at the tasks, a worker unlists the empty lanes that caused them.
const MOST_FALSE_ALARMS: u32 = 64;

pub(super) struct Ungrouped<P: Platform> {
    pub(super) tasks: Picker<P>,
    pub(super) begun: Begun<P::Lock>,
}

pub(crate) struct Cursor<'a, P: Platform> {
    pub(super) tasks: pick::Cursor<'a, P>,
    begun: begun::Cursor,
    /// How many more tasks go before begun work of their own priority.
    turns: usize,
    ran_begun_last: bool,
    /// Since it last found a task to weigh against begun work.
    false_alarms: u32,
}

impl<P: Platform> Ungrouped<P> {
    pub(super) fn new(policies: Policies, workers: usize, on_cancel: &OnCancel) -> Self {
        Self {
            tasks: Picker::new(policies, workers, on_cancel),
            begun: Begun::new(workers),
        }
    }

    pub(super) fn cursor(&self, worker: WorkerId) -> Cursor<'_, P> {
        Cursor {
            tasks: self.tasks.cursor(worker),
            begun: self.begun.cursor(worker),
            turns: 0,
            ran_begun_last: false,
            false_alarms: 0,
        }
    }

    /// Has the worker take the pinned work of `owner`, or else none.
    pub(super) fn move_cursor<'a>(&'a self, cursor: &mut Cursor<'a, P>, owner: Option<WorkerId>) {
        self.tasks.move_cursor(&mut cursor.tasks, owner);
        (self.begun).move_cursor(&mut cursor.begun, cursor.tasks.worker, owner);
    }

    /// Queues begun work beside the tasks of `worker`. Also returns whether it has opened its lane.
    #[inline(always)]
    pub(super) fn push(
        &self,
        worker: WorkerId,
        lane: Lane,
        kind: Kind,
        job: impl FnOnce() -> Job,
    ) -> (Ticket, bool) {
        let queue = self.begun.home(worker);
        let behind = (kind == Kind::Poll).then(|| self.tasks_beside(queue).entered());
        self.begun.push((queue, lane), behind, job)
    }

    /// The priority of the most urgent work that this worker may run.
    pub(super) fn best_priority(&self, cursor: &mut Cursor<'_, P>) -> Option<Priority> {
        let begun = self.begun.best(&mut cursor.begun);
        (self.tasks.best_priority(&cursor.tasks)).max(begun.map(|(_, priority)| priority))
    }

    /// Calls `run` with the worker's next task, or its next piece of begun work.
    #[inline(always)]
    pub(super) fn next<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        let mut picked = None;
        if let Some(best) = self.begun.best(&mut cursor.begun)
            && !self.is_tasks_turn(cursor, best)
        {
            (self.begun).pop(&mut cursor.begun, best, platform, &mut picked);
        }
        cursor.ran_begun_last = picked.is_some();
        match &mut picked {
            Some(begun) => run(&mut begun.item.job, self.origin()),
            None => return self.tasks.next(&mut cursor.tasks, platform, run),
        }
        mem::forget(picked); // It is spent, and dropping it is an indirect call.
        Next::Ran
    }

    /// Of begun work, which is no task of any queue.
    #[inline]
    pub(super) fn origin(&self) -> Origin<'_, P> {
        Origin {
            queue: QueueId::FIRST,
            group: None,
            sequence: 0,
            generation: self.tasks.queues.generation(),
            stolen: false,
        }
    }

    #[inline(always)]
    fn is_tasks_turn(&self, cursor: &mut Cursor<'_, P>, best: (QueueId, Priority)) -> bool {
        if self.tasks.may_hold_any_from(best.1, &cursor.tasks) {
            return self.weigh_tasks(cursor, best);
        }
        cursor.turns = 0;
        false
    }

    #[inline(never)]
    fn weigh_tasks(&self, cursor: &mut Cursor<'_, P>, (queue, begun): (QueueId, Priority)) -> bool {
        let task = self.tasks.best_priority(&cursor.tasks);
        cursor.false_alarms = if task < Some(begun) {
            cursor.false_alarms + 1
        } else {
            0
        };
        if cursor.false_alarms == MOST_FALSE_ALARMS {
            cursor.false_alarms = 0;
            self.tasks.unlist_from(begun);
        }
        if task != Some(begun) {
            cursor.turns = 0;
            return task > Some(begun);
        }
        if cursor.turns == 0 {
            let ahead = self.tasks_ahead(queue, cursor.begun.lanes(queue) & Lanes::of(begun));
            cursor.turns = ahead.unwrap_or(usize::from(cursor.ran_begun_last));
        }
        let left = cursor.turns.saturating_sub(1);
        mem::replace(&mut cursor.turns, left) > 0
    }

    /// At least 1 if a task in `lanes` arrived before the next entry of `queue`. `None` if the two do
    /// not share an order of arrival, and so take turns.
    #[inline(never)]
    fn tasks_ahead(&self, queue: QueueId, lanes: Lanes) -> Option<usize> {
        let tasks = self.tasks_beside(queue);
        if (tasks.occupied() & lanes).is_empty() {
            return None;
        }
        let (behind, oldest) = (self.begun.behind(queue)?, tasks.oldest(lanes)?);
        let gap = behind.wrapping_sub(oldest as usize).cast_signed();
        let far = usize::try_from(gap).unwrap_or(0) / MOST_TURNS;
        Some(far.clamp(usize::from(gap > 0), MOST_TURNS))
    }

    #[inline]
    fn tasks_beside(&self, queue: QueueId) -> &pick::QueueOf<P> {
        let queues = &self.tasks.queues;
        queues.get(queues.home(queue.owner()))
    }
}
