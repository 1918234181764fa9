//! Letting more urgent work in at a yield point.
//!
//! A task that is outranked lists itself in the tree, gives up its permit and parks. Whoever picks that
//! entry hands its own permit over. The other work never runs on the task's stack, so a task may hold
//! locks across a yield point.

use std::sync::Arc;
use std::time::Duration;

use super::context::{self, Context, Frame, Origin};
use super::permits::{Absence, Kind, Permit, Permits};
use super::signal::Reading;
use super::{Local, Scheduler};
use crate::group::{Contest, Node, Parked};
use crate::platform::{Thread, checked};
use crate::queue::Lanes;
use crate::sync::Mutex;
use crate::task::Task;
use crate::{Instant, Priority};

/// Busy shares take turns this long, since each change wakes a thread.
const SHARE_SLICE: Duration = Duration::from_millis(2);

/// A parked task may hold a lock that the urgent work needs. So this often, the one that has been parked
/// longest runs for a moment with no permit.
pub(super) const STARVATION_PERIOD: Duration = Duration::from_millis(10);
const OVERTIME: Duration = Duration::from_micros(500);

/// A nested task takes the best rank of the tasks on its stack. Only this many of the innermost count.
const FRAMES_TO_ASK: usize = 8;

/// How a thread in the middle of a task is given a permit.
pub(crate) struct Handover {
    permit: Mutex<Option<Permit>>,
    thread: Thread,
}

impl Handover {
    /// For the calling thread.
    pub(super) fn new(pool: &Scheduler) -> Arc<Self> {
        let thread = pool.current_thread();
        Arc::new(Self {
            permit: Mutex::default(),
            thread,
        })
    }

    pub(super) fn give(&self, permit: Permit) {
        self.permit.replace(Some(permit));
        self.thread.unpark();
    }

    pub(super) fn wait(&self, pool: &Arc<Scheduler>) -> Permit {
        loop {
            // If the pool has no thread for its time, every other worker may be blocked.
            let alarm = pool.keep_time_if_needed();
            match self.permit.replace(None) {
                Some(permit) => return permit,
                None => self.thread.park_until(alarm),
            };
        }
    }
}

/// When an outranked task can give way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Now,
    /// A permit is free and a spare is starting, though perhaps for other work.
    AtNextPoint,
    /// Every spare is in use.
    Later,
    Never,
}

impl Answer {
    fn of(permits: &Permits, is_overtime: bool) -> Self {
        match (permits.free(), permits.has_spare()) {
            _ if is_overtime => Self::Now,
            _ if permits.is_serial() => Self::Never,
            (1.., _) => Self::AtNextPoint,
            (0, true) => Self::Now,
            (0, false) if permits.absent() == 0 => Self::Never,
            (0, false) => Self::Later,
        }
    }
}

/// Gives way if the running task is outranked. With nothing new to look at, it is one load.
#[inline(always)]
pub(crate) fn yield_point() {
    context::with(|cx| {
        if let Some(frame) = cx.frame
            && frame.origin.pool.signal.glance() != frame.seen.get()
        {
            frame.origin.pool.reconsider(cx, frame);
        }
    });
}

impl Scheduler {
    #[cold]
    fn reconsider(self: &Arc<Self>, cx: Context<'_>, frame: &Frame<'_>) {
        let signal = self.signal.read();
        frame.seen.set(signal);
        let Some(me) = cx.worker_of(self).filter(|me| me.permit.get().is_some()) else {
            return;
        };
        let is_overtime = match me.overtime.get() {
            Some(end) if self.now() < end => return self.tick_at(end),
            end => end.is_some(),
        };
        let is_outranked =
            is_overtime || (me.kind() != Some(Kind::Extra) && self.is_outranked(cx, me));
        if !is_outranked {
            return;
        }
        me.worker.note_progress(Some(frame.origin.rank));
        if !is_overtime && self.searchers.searching() > 0 {
            // Somebody is on the way to that work. It may be for other work, so look again next time.
            return frame.seen.set(Reading::NONE);
        }
        if is_overtime || !me.has_pinned_work() {
            self.give_way(cx, me, frame, is_overtime);
            me.regain_number(cx);
        }
    }

    fn nested_tasks<'a>(&self, cx: Context<'a>) -> impl Iterator<Item = Origin<'a>> {
        cx.frames_of(self)
            .take(FRAMES_TO_ASK)
            .map(|frame| frame.origin)
    }

    fn is_outranked(self: &Arc<Self>, cx: Context<'_>, me: &Local) -> bool {
        let contests = self.nested_tasks(cx);
        let contests = contests.map(|task| self.contest(Some(me), task.node(), task.rank));
        let contest = contests.reduce(Contest::min).unwrap_or(Contest::Ahead);
        if matches!(contest, Contest::Ahead | Contest::Outranked) {
            return contest == Contest::Outranked;
        }
        let (now, slice_end) = (self.now(), me.slice_start.get() + SHARE_SLICE);
        let is_over = contest == Contest::Behind && now >= slice_end;
        if !is_over {
            let retry = now + SHARE_SLICE / 2;
            self.tick_at(if now < slice_end { slice_end } else { retry });
        }
        is_over
    }

    /// How a task of `node` that has this `rank` stands to the waiting work. `me` is running it.
    pub(super) fn contest(&self, me: Option<&Local>, node: &Arc<Node>, rank: Priority) -> Contest {
        let best_above = |floor| {
            let queued = self.best_above(self.signal.read(), floor, Lanes::ALL, 0, true);
            let has_due = self.due.holds(!Lanes::BEGUN);
            let due = has_due.then_some(self.policies.default_priority);
            queued.map(|best| best.0).max(due.filter(|_| due > floor))
        };
        if !self.tree.is_in_use() {
            return best_above(Some(rank)).map_or(Contest::Ahead, |_| Contest::Outranked);
        }
        // Work in no group is charged only from when it is found to have competition.
        let (has_weights, now) = (self.tree.has_weights(), self.now());
        if let Some(me) = me.filter(|me| has_weights && me.account.borrow().is_none()) {
            self.charge_to(me, Some(Arc::clone(node)));
            me.slice_start.set(now);
        }
        let ungrouped = best_above(None);
        self.change_tree_quietly(now, |tree| tree.contest(node, rank, ungrouped))
    }

    pub(super) fn give_way(
        self: &Arc<Self>,
        cx: Context<'_>,
        me: &Local,
        frame: &Frame<'_>,
        is_overtime: bool,
    ) {
        let answer = self.change_permits(|permits| {
            let answer = Answer::of(permits, is_overtime);
            if answer == Answer::Now {
                me.release_permit(permits);
                permits.add_absent(Absence::Aside, 1);
            }
            answer
        });
        match answer {
            Answer::Now => checked::gave_way(),
            Answer::AtNextPoint => return frame.seen.set(Reading::NONE),
            Answer::Later => return self.tick_at(self.now() + SHARE_SLICE / 2),
            Answer::Never => return,
        }
        me.worker.note_progress(None);
        let account = self.charge_to(me, None);
        let (handover, since) = (Handover::new(self), self.now());
        let ranks = self.nested_tasks(cx).map(|task| task.rank);
        let priority = ranks.fold(frame.origin.rank, Priority::max);
        let parked = Parked {
            group: Arc::clone(frame.origin.node()),
            priority,
            since,
            handover: Arc::clone(&handover),
        };
        self.change_tree(|tree| tree.park(parked));
        self.tick_at(since + STARVATION_PERIOD);
        let permit = handover.wait(self);

        let now = self.now();
        me.permit.set(Some(permit));
        me.overtime
            .set((permit.kind == Kind::Extra).then(|| now + OVERTIME));
        me.slice_start.set(now);
        me.worker.note_progress(Some(priority));
        self.charge_to(me, account);
        frame.seen.set(Reading::NONE);
        for frame in cx.frames_of(self).filter(|frame| frame.is_own) {
            let terms = frame.origin.task.and_then(Task::terms);
            if let Some(budget) = terms.and_then(|terms| terms.budget.as_ref()) {
                budget.extend(now - since);
            }
        }
        if self.monitor.is_some() {
            me.gaps.borrow_mut().push((since, now));
        }
    }

    /// Lets the task that has been parked longest run, if it is time.
    pub(super) fn end_starvation(self: &Arc<Self>, now: Instant) {
        let last = &self.timer.last_overtime;
        let parked_since = || self.tree.look(|tree| tree.parked_since());
        let due = |since: Instant| since.max(last.lock().unwrap_or(since)) + STARVATION_PERIOD;
        if parked_since().is_some_and(|since| due(since) <= now)
            && let Some(parked) = self.change_tree(|tree| tree.unpark_longest())
        {
            last.replace(Some(now));
            let permit = self.permits.lock().resume(Absence::Aside, Kind::Extra);
            parked.handover.give(permit);
        }
        if let Some(since) = parked_since() {
            self.tick_at(due(since));
        }
    }

    /// The system has refused the thread that a free permit was for, so a parked task takes it back.
    pub(super) fn resume_for_lack_of_threads(self: &Arc<Self>) {
        let parked = self.change_tree_quietly(Instant::ZERO, |tree| tree.unpark_longest());
        if let Some(parked) = parked {
            let permit = self.change_permits(|permits| permits.resume(Absence::Aside, Kind::Full));
            parked.handover.give(permit);
        }
    }

    /// Whether a worker that is only helping with a loop or a pipeline should go back to the pool. It
    /// has nothing on its stack, so it need not park.
    pub(crate) fn should_leave(self: &Arc<Self>) -> bool {
        context::with(|cx| {
            let (Some(me), Some(frame)) = (cx.worker_of(self), cx.frame) else {
                return false;
            };
            let signal = self.signal.read();
            if signal.has_due_work() || signal.wants_permit() || me.overtime.get().is_some() {
                return true;
            }
            let pinned = || self.queues[me.home].occupied() & !Lanes::UNPINNED;
            (me.owns_queue && pinned().highest() > Some(frame.origin.rank))
                || frame.origin.node().is_over_cap()
                || (frame.seen.replace(signal) != signal && self.is_outranked(cx, me))
        })
    }

    /// Whether work as urgent as the running task waits, and no thread is free for it.
    pub(crate) fn has_waiting_equal(&self) -> bool {
        context::with(|cx| {
            let (signal, origin) = (self.signal.read(), cx.frame.map(|frame| frame.origin));
            let rank = origin.map(|origin| origin.rank);
            let group = origin.and_then(|origin| origin.group);
            let is_waiting_equal = |hint| Some(hint) >= rank && self.holder_of(hint, 0).is_some();
            let has_equal =
                || signal.has_tree_work() || signal.hints_above(None).any(is_waiting_equal);
            cx.worker_of(self).is_some_and(Local::has_pinned_work)
                || group.is_some_and(|group| !group.queue.occupied().is_empty())
                || (!self.has_free_permit() && has_equal())
        })
    }
}
