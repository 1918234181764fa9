//! `overtake_after`: a spare thread for work that has outranked a task which reaches no yield point.
//!
//! The timer's thread looks at the workers while work waits and no permit is free.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::permits::{Action, Kind, Seat, Status};
use super::worker::{Runner, Step, Worker};
use super::{Local, Scheduler};
use crate::group::{Contest, Node};
use crate::queue::{Lane, Lanes};
use crate::{Instant, Priority};

/// The rank of a worker that holds no permit for a task.
pub(super) const NO_TASK: u8 = u8::MAX;

/// The workers are looked at no more often than this.
const SHORTEST_PERIOD: Duration = Duration::from_micros(100);

/// A task that has been found outranked.
#[derive(Clone)]
pub(super) struct Stuck {
    worker: Arc<Worker>,
    progress: u64,
    since: Instant,
}

impl Worker {
    /// It starts a task of `rank`, or has come to a point where it would give way.
    #[inline]
    pub(super) fn note_progress(&self, rank: Option<Priority>) {
        let rank = rank.map_or(NO_TASK, |rank| rank as u8);
        self.rank.store(rank, Relaxed);
        self.progress.store(self.progress() + 1, Relaxed);
    }

    #[inline]
    pub(super) fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    pub(super) fn rank(&self) -> Option<Priority> {
        let rank = self.rank.load(Relaxed);
        (rank != NO_TASK).then(|| Lane::priority_at(rank.into()))
    }
}

impl Scheduler {
    /// The worker's next tasks are those of `node`.
    #[inline]
    pub(super) fn note_group(&self, me: &Local, node: &Arc<Node>) {
        if self.overtake_after != Duration::MAX {
            me.worker.group.replace(Arc::downgrade(node));
        }
    }

    /// Work may have become runnable.
    #[inline]
    pub(super) fn look_for_stuck_soon(self: &Arc<Self>) {
        if self.overtake_after != Duration::MAX && self.has_work(Kind::Full) {
            self.tick_at(self.timer.last_tick() + SHORTEST_PERIOD);
        }
    }

    /// The rank of the worker's task, if waiting work outranks that.
    fn outranked(&self, worker: &Worker) -> Option<Priority> {
        let (rank, group) = (worker.rank(), Weak::upgrade(&worker.group.lock()));
        let node = group.as_ref().unwrap_or(&self.root);
        rank.filter(|&rank| self.contest(None, node, rank) >= Contest::Behind)
    }

    /// Gives the tasks that are outranked. `before` has those that were at the last look.
    pub(super) fn look_for_stuck(self: &Arc<Self>, now: Instant, before: &[Stuck]) -> Vec<Stuck> {
        let mut workers = self.permits.with(|permits| {
            let is_awake = |seat: &&Seat| seat.status == Status::Awake && !permits.is_serial();
            let awake = permits.seats.iter().filter(is_awake);
            Vec::from_iter(awake.map(|seat| Arc::clone(&seat.worker)))
        });
        if workers.is_empty() || !self.has_work(Kind::Full) {
            return Vec::new();
        }
        workers.retain(|worker| self.outranked(worker).is_some());
        let stuck = Vec::from_iter(workers.into_iter().map(|worker| {
            let progress = worker.progress();
            let is_same = |old: &&Stuck| old.worker.id == worker.id && old.progress == progress;
            Stuck {
                since: before.iter().find(is_same).map_or(now, |old| old.since),
                worker,
                progress,
            }
        }));
        let oldest = stuck.iter().min_by_key(|stuck| stuck.since);
        let due = oldest.map_or(now, |stuck| stuck.since) + self.overtake_after;
        if let Some(oldest) = oldest.filter(|_| due <= now) {
            self.start_overtaker(oldest);
        }
        self.tick_at(due.max(now + SHORTEST_PERIOD));
        stuck
    }

    /// With no idle thread it starts one, and the next look finds that idle.
    fn start_overtaker(self: &Arc<Self>, stuck: &Stuck) {
        let action = self.permits.with(|permits| {
            let is_needed = permits.free() == 0 && self.searchers.searching() == 0;
            if !is_needed || permits.overtakers >= permits.count || !permits.has_spare() {
                return None;
            }
            let Some(index) = permits.idle_thread(None) else {
                let worker = (permits.starting == 0).then(|| permits.reserve(None))?;
                return worker.map(Action::Start);
            };
            permits.overtakers += 1;
            Some(self.grant(permits, index, Kind::Extra, Some(stuck.clone())))
        });
        if let Some(action) = action {
            self.carry_out(action);
        }
    }
}

impl Runner<'_> {
    pub(super) fn overtake(&mut self, stuck: &Stuck) {
        let pool = self.pool;
        while stuck.worker.progress() == stuck.progress && self.me.overtime.get().is_none() {
            self.end_turn();
            let Some(rank) = pool.outranked(&stuck.worker) else {
                break;
            };
            // Between shares priority does not count, and the tree picks the one that is owed time.
            let lanes = if pool.tree.has_weights() {
                Lanes::ALL
            } else {
                Lanes::at_least(rank) & !Lanes::of(rank)
            };
            let before = self.me.worker.progress();
            let step = self.run_best(pool.signal.read(), lanes);
            if step != Step::Busy || self.me.worker.progress() == before {
                break;
            }
        }
        pool.permits.lock().overtakers -= 1;
    }
}
