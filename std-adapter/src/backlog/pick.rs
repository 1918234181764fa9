//! Which task a worker takes next.
//!
//! Choosing costs more than a tiny task does, and nearly always gives the same answer as last time.
//! So a choice starts a *streak*: the worker stays with that lane for as long as nothing has
//! appeared that could change the answer.

use std::sync::Arc;

use millpond_core::internal::{
    Generation, Growable, Lane, Lanes, Next, Origin, Policies, Queue, QueueId, Queued, Queues,
};
use millpond_core::{Instant, Platform, Priority, WorkerId};

use super::directory::{Directory, Listing, PRIORITIES, TOLERATED_LISTINGS};
use super::mortals::{Deaths, OnCancel};
use super::pace::Pace;
use super::patrol::Patrol;
use super::two_sided::TwoSided;
use crate::current;
use crate::job::Job;
use crate::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) type QueueOf<P> = TwoSided<<P as Platform>::Lock, Job>;

/// The workers' queues, and what it takes to choose among them.
pub(super) struct Picker<P: Platform> {
    pub(super) queues: Queues<P, QueueOf<P>, Growable>,
    directory: Arc<Directory>,
    patrol: Patrol<P::Lock>,
}

pub(super) struct Cursor<'a, P: Platform> {
    /// Counts, with wrapping, the tasks that this worker has taken.
    started: usize,
    /// Where it publishes `started`, for the priority of its streak.
    published: &'a AtomicUsize,
    streak: Streak<'a, P>,
    pub(super) worker: WorkerId,
    /// The worker in whose place it takes from `home`. That is itself, unless the pool is elastic.
    host: WorkerId,
    home: (QueueId, &'a QueueOf<P>),
    /// Those that it may take from there. A worker with no queue of its own has no pinned ones.
    lanes_at_home: Lanes,
    pace: Pace,
    periods: [Period; PRIORITIES],
}

impl<P: Platform> Cursor<'_, P> {
    #[inline]
    fn best_at_home(&self) -> Option<Priority> {
        (self.home.1.occupied() & self.lanes_at_home).highest()
    }
}

/// Where a worker stands in the [`Patrol`]'s period, at one priority.
#[derive(Clone, Copy, Default)]
struct Period {
    /// As of the start of the streak.
    tasks_left: usize,
    is_for_relief: bool,
}

struct Streak<'a, P: Platform> {
    queue: &'a QueueOf<P>,
    id: QueueId,
    lane: Lane,
    priority: Priority,
    /// The cursor's `started` when it began, and when it must end.
    start: usize,
    end: usize,
    /// The lanes of its queue, and of the worker's own, that end it by holding anything.
    rivals: Lanes,
    rivals_at_home: Lanes,
    company: Company,
    /// Whether the queue is not the worker's home.
    stolen: bool,
}

/// Who else a streak must mind.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Nobody,
    /// Other queues, which may get something more urgent.
    Siblings,
    /// Those, and the worker whose queue it is.
    Owner,
}

/// Where to take from, and how many at most before choosing again.
struct Choice {
    queue: QueueId,
    priority: Priority,
    limit: usize,
    /// Whether it stands even though the worker's own queue holds an equal task.
    is_relief: bool,
}

impl<P: Platform> Picker<P> {
    pub(super) fn new(policies: Policies, workers: usize, on_cancel: &OnCancel) -> Self {
        let count = policies.queue_count(workers);
        let directory = Arc::new(Directory::new(count));
        let queues = (0..count).map(QueueId::new).map(|queue| {
            let listing = match policies.lets_workers_steal() && count > 1 {
                true => Listing::new(Arc::clone(&directory), queue),
                false => Listing::NONE,
            };
            TwoSided::new(
                0,
                listing,
                Deaths::new(Some((Arc::clone(on_cancel), queue))),
            )
        });
        Self {
            queues: Queues::on_heap(policies, queues),
            directory,
            patrol: Patrol::new(workers),
        }
    }

    pub(super) fn bounds_changed(&self) {
        let all = (0..self.queues.count()).map(QueueId::new);
        self.patrol
            .set_bounds(all.map(|queue| self.queues.get(queue).bound()));
    }

    pub(super) fn cursor(&self, worker: WorkerId) -> Cursor<'_, P> {
        let host = self.host_of(worker);
        let (id, priority) = (self.queues.home(host), Priority::Lowest);
        let queue = self.queues.get(id);
        Cursor {
            started: 0,
            published: self.patrol.progress_of(host.index(), priority),
            streak: Streak {
                queue,
                id,
                lane: Lane::unpinned(priority),
                priority,
                start: 0,
                end: 0,
                rivals: Lanes::NONE,
                rivals_at_home: Lanes::NONE,
                company: Company::Nobody,
                stolen: false,
            },
            worker,
            host,
            home: (id, queue),
            lanes_at_home: if host == worker {
                Lanes::ALL
            } else {
                Lanes::UNPINNED
            },
            pace: Pace::default(),
            periods: Default::default(),
        }
    }

    /// A worker with no queue of its own lodges with another.
    fn host_of(&self, worker: WorkerId) -> WorkerId {
        WorkerId::from_index(worker.index() % self.patrol.workers())
    }

    /// Has the worker take the pinned tasks of `owner`, or else none.
    pub(super) fn move_cursor<'a>(&'a self, cursor: &mut Cursor<'a, P>, owner: Option<WorkerId>) {
        cursor.host = owner.unwrap_or_else(|| self.host_of(cursor.worker));
        let home = self.queues.home(cursor.host);
        cursor.home = (home, self.queues.get(home));
        cursor.lanes_at_home = owner.map_or(Lanes::UNPINNED, |_| Lanes::ALL);
        cursor.streak.end = cursor.started;
    }

    /// Calls `run` with the worker's next task.
    #[inline(always)]
    pub(super) fn next<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        let (mut picked, mut generation) = (None, None);
        if self.may_go_on(cursor) {
            let Streak {
                queue,
                lane,
                rivals,
                end,
                ..
            } = &mut cursor.streak;
            let on_last = || *end = cursor.started.wrapping_add(1);
            let stamp = || self.queues.generation();
            generation = Some(queue.pop_unrivalled(*lane, *rivals, &mut picked, on_last, stamp));
        }
        if picked.is_none() {
            generation = self.begin_streak(cursor, platform, &mut picked);
        }
        let (Some(task), Some(generation)) = (&mut picked, generation) else {
            return Next::Nothing;
        };
        cursor.started = cursor.started.wrapping_add(1);
        cursor.published.store(cursor.started, Relaxed);
        let Streak { id, stolen, .. } = cursor.streak;
        run(
            &mut task.item,
            Origin {
                queue: id,
                group: None,
                sequence: task.sequence,
                generation,
                stolen,
            },
        );
        std::mem::forget(picked); // It is spent, and dropping it is an indirect call.
        Next::Ran
    }

    #[inline(always)]
    fn may_go_on(&self, cursor: &Cursor<'_, P>) -> bool {
        let (streak, (_, home)) = (&cursor.streak, cursor.home);
        let is_welcome = || {
            let more = cursor.started.wrapping_sub(streak.start).wrapping_sub(1);
            cursor.pace.is_alone(streak.queue.consumed(), more)
                && (home.occupied() & streak.rivals_at_home).is_empty()
        };
        let is_outranked = || self.directory.lists_any_above(streak.priority);
        cursor.started != streak.end
            && (streak.company == Company::Nobody
                || (!is_outranked() && (streak.company == Company::Siblings || is_welcome())))
    }

    /// Chooses afresh, and moves the first task into the vacant `into`.
    #[inline(never)]
    fn begin_streak<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        into: &mut Option<Queued<Job>>,
    ) -> Option<Generation> {
        self.end_streak(cursor, platform);
        let (started, home, order) = (cursor.started, cursor.home.0, self.queues.policies().order);
        loop {
            let Choice {
                queue: id,
                priority,
                limit,
                is_relief,
            } = self.choose(cursor)?;
            let (queue, stolen) = (self.queues.get(id), id != home);
            let is_lodger = cursor.lanes_at_home != Lanes::ALL;
            let is_guest = id.index() != cursor.host.index() || is_lodger;
            if is_guest && cursor.pace.gives_way(platform, id, || queue.consumed()) {
                continue;
            }
            let allowed = if stolen {
                Lanes::UNPINNED
            } else {
                cursor.lanes_at_home
            };
            let eligible = allowed & Lanes::at_least(priority);
            let stamp = || (self.queues.generation(), queue.consumed());
            let popped = if self.may_fall_behind(queue) {
                let now = platform.now();
                queue.pop_adapting(order, eligible, |job| job.behind_at() <= now, into, stamp)
            } else {
                queue.pop(order, eligible, into, stamp)
            };
            // It fails only if somebody else has taken the task, which is progress.
            let Some((lane, (generation, consumed))) = popped else {
                continue;
            };
            cursor.pace.took_from(id, consumed);
            let priority = lane.priority();
            cursor.published = self.patrol.progress_of(cursor.host.index(), priority);
            current::set_priority(order.uses_priority().then_some(priority));
            let may_go_on = queue.batched().contains(lane) && !self.may_fall_behind(queue);
            let equal_or_better = Lanes::at_least(priority);
            cursor.streak = Streak {
                queue,
                id,
                lane,
                priority,
                start: started,
                end: started.wrapping_add(if may_go_on { limit } else { 1 }),
                rivals: allowed & equal_or_better & !Lanes::from(lane),
                rivals_at_home: cursor.lanes_at_home
                    & match (stolen, is_relief) {
                        (false, _) => Lanes::NONE,
                        (true, false) => equal_or_better,
                        (true, true) => equal_or_better & !Lanes::of(priority),
                    },
                company: match (is_guest, self.steals()) {
                    (true, _) => Company::Owner,
                    (false, true) => Company::Siblings,
                    (false, false) => Company::Nobody,
                },
                stolen,
            };
            return Some(generation);
        }
    }

    #[inline]
    fn may_fall_behind(&self, queue: &QueueOf<P>) -> bool {
        let Policies {
            adaptive_lifo,
            order,
            ..
        } = self.queues.policies();
        *adaptive_lifo && !order.is_lifo() && queue.next_deadline() != Instant::NEVER
    }

    /// The priority of the most urgent task that this worker may run.
    pub(super) fn best_priority(&self, cursor: &Cursor<'_, P>) -> Option<Priority> {
        let own = cursor.best_at_home();
        let better = self
            .steals()
            .then(|| self.outranking(cursor, own))
            .flatten();
        better.map(|(_, priority)| priority).or(own)
    }

    fn end_streak(&self, cursor: &mut Cursor<'_, P>, platform: &P) {
        let (started, streak) = (cursor.started, &mut cursor.streak);
        let taken = started.wrapping_sub(streak.start);
        let period = &mut cursor.periods[streak.priority as usize];
        period.tasks_left = period.tasks_left.saturating_sub(taken);
        cursor.pace.took_more(taken.saturating_sub(1));
        (streak.start, streak.end) = (started, started);
        if streak.queue.batched().is_empty() {
            cursor.pace.let_batch_grow(platform, started);
        }
    }

    /// The queue with the most urgent task that this worker may run.
    fn choose(&self, cursor: &mut Cursor<'_, P>) -> Option<Choice> {
        let (home, own) = (cursor.home.0, cursor.best_at_home());
        if !self.steals() {
            return Some(Choice {
                queue: home,
                priority: own?,
                limit: usize::MAX,
                is_relief: false,
            });
        }
        let (queue, priority) = self
            .outranking(cursor, own)
            .or(own.map(|own| (home, own)))?;
        // A visit is for the sake of that queue, and has no part in the worker's periods.
        if cursor.host != cursor.worker && cursor.lanes_at_home == Lanes::ALL {
            return Some(Choice {
                queue,
                priority,
                limit: 1,
                is_relief: false,
            });
        }
        let period = &mut cursor.periods[priority as usize];
        if period.tasks_left == 0 {
            *period = Period {
                tasks_left: self.patrol.period(),
                is_for_relief: !period.is_for_relief,
            };
            self.patrol.look(|first| self.next_holder(first, home));
        }
        let stalled = (period.is_for_relief && self.patrol.has_stalled(priority))
            .then(|| {
                self.patrol
                    .next_stalled(priority, |queue| self.holds(queue, priority))
            })
            .flatten();
        Some(Choice {
            queue: stalled.unwrap_or(queue),
            priority,
            limit: period.tasks_left,
            is_relief: stalled.is_some(),
        })
    }

    /// A queue with an unpinned task that is more urgent than `own`.
    fn outranking(
        &self,
        cursor: &Cursor<'_, P>,
        own: Option<Priority>,
    ) -> Option<(QueueId, Priority)> {
        if own.is_some_and(|own| !self.directory.lists_any_above(own)) {
            return None;
        }
        let mut tolerated = 0;
        for priority in self.directory.priorities().take_while(|&it| Some(it) > own) {
            // An empty lane above the worker's last task would end every streak.
            let is_in_the_way = own.is_some() || priority > cursor.streak.priority;
            for queue in self.directory.queues(priority, cursor.home.0) {
                if self.holds(queue, priority) {
                    return Some((queue, priority));
                }
                if is_in_the_way || tolerated == TOLERATED_LISTINGS {
                    self.queues.get(queue).unlist(Lane::unpinned(priority));
                } else {
                    tolerated += 1;
                }
            }
        }
        None
    }

    /// The first queue in rotation from `first`, `home` aside, that holds unpinned tasks.
    fn next_holder(&self, first: QueueId, home: QueueId) -> Option<(QueueId, Lanes)> {
        let first_at = |priority| {
            let mut others = self
                .directory
                .queues(priority, first)
                .filter(|&queue| queue != home);
            let mut empty = 0..TOLERATED_LISTINGS;
            others.find(|&queue| {
                let holds = self.holds(queue, priority);
                if !holds && empty.next().is_none() {
                    self.queues.get(queue).unlist(Lane::unpinned(priority));
                }
                holds
            })
        };
        let holders = self.directory.priorities().filter_map(first_at);
        let queue = holders.min_by_key(|&queue| (queue < first, queue))?;
        Some((queue, self.queues.get(queue).occupied() & Lanes::UNPINNED))
    }

    pub(super) fn has_unpinned_work(&self) -> bool {
        if !self.steals() {
            return !(self.queues.get(QueueId::FIRST).occupied() & Lanes::UNPINNED).is_empty();
        }
        self.directory.priorities().any(|priority| {
            (self.directory.queues(priority, QueueId::FIRST))
                .any(|queue| self.holds(queue, priority))
        })
    }

    /// Whether a task above `priority` may be waiting for `worker`.
    pub(super) fn may_hold_any_above(&self, priority: Priority, worker: WorkerId) -> bool {
        self.held_for(worker).highest() > Some(priority) || self.directory.lists_any_above(priority)
    }

    /// The lanes that hold anything for `worker`, in its own queue or the one where it lodges.
    #[inline]
    pub(super) fn held_for(&self, worker: WorkerId) -> Lanes {
        let held = |owner| self.queues.get(self.queues.home(owner)).occupied();
        match worker.index() < self.patrol.workers() {
            true => held(worker),
            false => held(self.host_of(worker)) & Lanes::UNPINNED,
        }
    }

    /// Whether a task of `priority` or above may be waiting for this worker. It takes a few loads.
    #[inline]
    pub(super) fn may_hold_any_from(&self, priority: Priority, cursor: &Cursor<'_, P>) -> bool {
        !(cursor.home.1.occupied() & Lanes::at_least(priority)).is_empty()
            || self.directory.lists_any_from(priority)
    }

    /// Unlists the empty lanes that keep [`may_hold_any_from`](Self::may_hold_any_from) true.
    #[cold]
    pub(super) fn unlist_from(&self, least: Priority) {
        for priority in self.directory.priorities().take_while(|&it| it >= least) {
            for queue in self.directory.queues(priority, QueueId::FIRST) {
                self.queues.get(queue).unlist(Lane::unpinned(priority));
            }
        }
    }

    #[inline]
    fn holds(&self, queue: QueueId, priority: Priority) -> bool {
        self.queues
            .get(queue)
            .occupied()
            .contains(Lane::unpinned(priority))
    }

    #[inline]
    fn steals(&self) -> bool {
        self.queues.policies().lets_workers_steal() && self.queues.count() > 1
    }
}
