//! A worker's loop: find a task, run it, and linger for a moment when there is none.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, Weak};

use super::find::Patrol;
use super::inbox::Inbox;
use super::overtake::Stuck;
use super::pace::Pace;
use super::permits::{Kind, Permit, Permits};
use super::signal::Reading;
use super::slice::Turn;
use super::trim::Emptied;
use super::{Counts, Home, Scheduler};
use crate::group::Node;
use crate::platform::Event;
use crate::queue::Lanes;
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Instant, WorkerId, prefetch};

/// What other threads can see of a worker. It outlasts the thread, and serves the next with that id.
#[repr(align(128))]
pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    /// Only the thread itself writes these.
    pub(super) counts: Counts,
    /// For `overtake_after`: the rank and the group of its task, and how often it has come to a point
    /// at which it could take other work.
    pub(super) rank: AtomicU8,
    pub(super) group: Mutex<Weak<Node>>,
    pub(super) progress: std::sync::atomic::AtomicU64,
    pub(super) inbox: Mutex<Inbox>,
}

impl Worker {
    pub(super) fn new(id: WorkerId) -> Self {
        Self {
            id,
            counts: Counts::default(),
            rank: AtomicU8::new(super::overtake::NO_TASK),
            group: Mutex::default(),
            progress: 0.into(),
            inbox: Mutex::default(),
        }
    }
}

/// What a worker's tasks can see of it, through their [context](super::context).
pub(crate) struct Local {
    pub(crate) pool: Arc<Scheduler>,
    pub(crate) worker: Arc<Worker>,
    /// The queue that it pushes to and pops from first, and whether it runs that queue's pinned tasks.
    pub(super) home: usize,
    pub(super) owns_queue: bool,
    /// `None` while it is idle, and while its task waits.
    pub(crate) permit: Cell<Option<Permit>>,
    /// Whether it is [numbered](super::numbers), and whether it is in a wait that keeps its number.
    pub(super) is_numbered: Cell<bool>,
    pub(super) keeps_number: Cell<bool>,
    /// The group, or the root, that its time is being charged to.
    pub(super) account: RefCell<Option<Arc<Node>>>,
    /// When it was last picked or resumed for the share that it is charged to.
    pub(super) slice_start: Cell<Instant>,
    /// While it runs with no permit because it had been parked too long: until when.
    pub(super) overtime: Cell<Option<Instant>>,
    /// Whether it has opened a lane since it last ran out of a batch.
    pub(super) has_pushed: Cell<bool>,
    /// Whether it has made work runnable, and must say so if any is left when it starts its next task.
    pub(super) must_announce: Cell<bool>,
    /// Where tasks are timed, the stretches for which those on its stack have given way.
    pub(crate) gaps: RefCell<Vec<(Instant, Instant)>>,
}

impl Local {
    pub(super) fn new(pool: &Arc<Scheduler>, worker: Arc<Worker>) -> Self {
        Self {
            pool: Arc::clone(pool),
            home: worker.id.index() % pool.queues.len(),
            owns_queue: worker.id.index() < pool.queues.len(),
            worker,
            permit: Cell::new(None),
            is_numbered: Cell::new(false),
            keeps_number: Cell::new(false),
            account: RefCell::new(None),
            slice_start: Cell::new(Instant::ZERO),
            overtime: Cell::new(None),
            has_pushed: Cell::new(false),
            must_announce: Cell::new(false),
            gaps: RefCell::default(),
        }
    }

    pub(super) fn release_permit(&self, permits: &mut Permits) {
        if let Some(permit) = self.permit.take() {
            permits.release(permit);
        }
    }

    /// Whether work that only this thread may run is queued.
    pub(super) fn has_pinned_work(&self) -> bool {
        self.owns_queue && self.pool.has_pinned(self.home, Kind::Full)
    }

    /// Whether it may run anything, and is charged to nobody.
    #[inline]
    pub(super) fn is_unrestricted(&self) -> bool {
        self.kind() == Some(Kind::Full) && self.account.borrow().is_none()
    }

    #[inline]
    pub(super) fn kind(&self) -> Option<Kind> {
        self.permit.get().map(|permit| permit.kind)
    }
}

/// What a worker remembers from one task to the next.
pub(super) struct Runner<'a> {
    pub(super) pool: &'a Arc<Scheduler>,
    pub(super) me: &'a Local,
    pub(super) is_searching: bool,
    /// The slice that it has finished, and not yet told the tree of.
    pub(super) turn: Option<Turn>,
    /// How many turns it has given to groups since the workers' queues last had one.
    pub(super) served: u32,
    /// Due work and all other work take turns, and so do a lent permit's two sources.
    ran_due: bool,
    pub(super) ran_ungrouped: bool,
    pub(super) patrol: Patrol,
    pub(super) pace: Pace,
    pub(super) emptied: Emptied,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// It ran something, or must look again.
    Busy,
    NoWork,
    /// It leaves this worker's queue to a consumer that is faster alone.
    Nap(usize),
    /// It has handed its permit on.
    NoPermit,
}

impl<'a> Runner<'a> {
    pub(super) fn new(pool: &'a Arc<Scheduler>, me: &'a Local) -> Self {
        Self {
            pool,
            me,
            is_searching: false,
            turn: None,
            served: 0,
            ran_due: false,
            ran_ungrouped: false,
            patrol: Patrol::new(me.home),
            pace: Pace::default(),
            emptied: Emptied::default(),
        }
    }

    /// It has been woken, with a permit and as a searcher. Returns when it should sleep. A thread that
    /// overtakes a `stuck` task runs only what outranks that.
    pub(super) fn run(&mut self, stuck: Option<Stuck>) {
        self.is_searching = true;
        let progress = self.me.worker.progress();
        match stuck {
            Some(stuck) => self.overtake(&stuck),
            None => self.run_until_idle(),
        }
        self.end_turn();
        self.put_off_trimming(self.me.worker.progress() - progress);
    }

    fn run_until_idle(&mut self) {
        loop {
            Event::Search.note();
            let signal = self.pool.signal.read();
            let step = if signal.is_plain() && self.me.is_unrestricted() {
                self.run_ungrouped(signal, Lanes::ALL, None)
            } else {
                self.attend(signal)
            };
            match step {
                Step::Busy => {}
                Step::NoWork if self.linger() => {}
                Step::Nap(queue) => return self.begin_nap(queue),
                Step::NoWork | Step::NoPermit => return,
            }
        }
    }

    /// One step, when there is more to think of than the workers' queues.
    #[inline(never)]
    fn attend(&mut self, signal: Reading) -> Step {
        if signal.lacks_timer() {
            self.end_turn();
            self.pool.keep_time_if_needed();
        }
        // A thread that has just been woken uses its permit once, or two could pass one to and fro.
        let is_in_doubt = signal.wants_permit() || self.me.kind() != Some(Kind::Full);
        if is_in_doubt
            && (!self.is_searching || self.must_yield_now())
            && !self.pool.renew_permit(self.me)
        {
            return Step::NoPermit;
        }
        let lanes = self.me.kind().map_or(Lanes::ALL, Kind::lanes);
        let has_due = self.pool.signal.read().has_due_work();
        if has_due && !std::mem::take(&mut self.ran_due) && self.run_due(lanes) {
            return Step::Busy;
        }
        match self.run_best(signal, lanes) {
            Step::NoWork if has_due && self.run_due(lanes) => Step::Busy,
            step => step,
        }
    }

    /// Whether a searcher holds a permit that is one too many.
    fn must_yield_now(&self) -> bool {
        let index = self.me.worker.id.index();
        let permits = self.pool.permits.lock();
        permits.has_surplus() || permits.seats[index].retires || !permits.returning.is_empty()
    }

    #[inline(never)]
    fn run_due(&mut self, lanes: Lanes) -> bool {
        self.end_turn();
        let mut popped = self.pool.pop_oldest(Home::Due, lanes);
        self.pool.update_due();
        if let Some(popped) = &mut popped {
            self.run_job(Home::Due, popped, None);
        }
        let has_run = popped.is_some();
        self.ran_due = has_run && self.pool.signal.read().has_due_work();
        has_run
    }

    /// Comes before any user code, which may take any time.
    #[inline]
    pub(super) fn found_work(&mut self) {
        if self.is_searching || self.me.must_announce.get() {
            self.stop_searching(None);
        }
    }

    /// Nobody may have been woken because the caller was searching, so it passes that duty on.
    #[inline(never)]
    pub(super) fn stop_searching(&mut self, near: Option<usize>) {
        self.me.must_announce.set(false);
        if !std::mem::take(&mut self.is_searching) {
            self.pool.announce(near);
        } else if self.pool.searchers.stop() {
            self.pool.dispatch(near);
        } else {
            self.pool.look_for_stuck_soon();
        }
    }

    /// Polls for work for a moment, if no other worker is doing so. Returns whether there may be some.
    fn linger(&mut self) -> bool {
        let (pool, me) = (self.pool, self.me);
        self.end_turn();
        if !std::mem::replace(&mut self.is_searching, true) {
            pool.searchers.start();
        }
        if me.kind() != Some(Kind::Full) || pool.is_lingering.swap(true, Relaxed) {
            return false;
        }
        let mut has_work = false;
        pool.os.linger(&mut || {
            has_work = pool.has_work(Kind::Full) || me.has_pinned_work();
            has_work || pool.signal.glance().wants_permit()
        });
        pool.is_lingering.store(false, Relaxed);
        prefetch::for_write(&raw const pool.searchers);
        has_work
    }
}
