//! The groups' lock, what is published from under it, and all that must be done outside it.

mod survey;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use millpond_core::internal::{
    Entrance, Group, Groups, Help, Mutex, Next, Origin, Policies, Pushed, QueueId, Shared, Ticket,
};
use millpond_core::{Instant, Metrics, Platform, Priority, RejectReason, WorkerId};

use super::crowd::Crowd;
use super::meters::Charge;
use super::queue::Task;
use super::record::{Name, Record, Terms, ToWake};
use super::table::{Choice, Helper, Started, Table};
use crate::backlog::begun::Kind;
use crate::backlog::detours::Detours;
use crate::backlog::mortals::{Deaths, OnCancel};
use crate::contain::contain_panic;
use crate::current;
use crate::job::{Buffer, Job};
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::this_worker::PoolId;

pub(crate) struct GroupLayer<P: Platform> {
    pub(in crate::backlog) detours: Detours,
    first_id: QueueId,
    /// Whether a group has ever been made. Until then nothing need take the lock but a stop.
    is_used: AtomicBool,
    pool: PoolId,
    on_cancel: OnCancel,
    busy: CachePadded<Busy<P>>,
}

struct Busy<P: Platform> {
    /// Written under the lock.
    pending: AtomicUsize,
    crowd: Crowd,
    table: Mutex<P::Lock, Table<P>>,
}

impl<P: Platform> GroupLayer<P> {
    pub(in crate::backlog) fn new(
        pool: PoolId,
        policies: &Policies,
        workers: usize,
        on_cancel: OnCancel,
    ) -> Self {
        let busy = Busy {
            pending: AtomicUsize::new(0),
            crowd: Crowd::default(),
            table: Mutex::new(Table::new(policies, workers)),
        };
        Self {
            detours: Detours::default(),
            first_id: QueueId::first_group(workers),
            is_used: AtomicBool::new(false),
            pool,
            on_cancel,
            busy: CachePadded::new(busy),
        }
    }

    pub(in crate::backlog) fn first_id(&self) -> QueueId {
        self.first_id
    }

    /// Makes a `change`, and wakes whom it must. Also returns whether work has appeared, which the
    /// caller must announce.
    #[inline(always)]
    fn change<R>(&self, change: impl FnOnce(&mut Table<P>) -> R) -> (R, bool) {
        let (mut opened, mut to_wake) = (false, None);
        let result = self.busy.table.with(
            #[inline(always)]
            |table| {
                let _in_use = self.busy.crowd.occupy();
                let result = change(table);
                (opened, to_wake) = (self.publish(table), table.take_wakes());
                result
            },
        );
        if let Some(to_wake) = to_wake {
            wake(*to_wake);
        }
        (result, opened)
    }

    /// Returns whether work has appeared.
    #[inline(always)]
    fn publish(&self, table: &Table<P>) -> bool {
        self.busy.pending.store(table.pending(), Release);
        (self.detours).set_for_groups(table.has_runnable(), table.needs_time())
    }

    fn look<R>(&self, id: QueueId, look: impl FnOnce(&mut Record<P>) -> R) -> Option<R> {
        self.busy.table.with(|table| table.get(id).map(look))
    }

    /// Calls `run` with the worker's next task, unless it is the turn of its best task outside all
    /// groups, which has the priority `ungrouped`. It then passes `run` to `run_ungrouped`.
    #[inline(always)]
    pub(in crate::backlog) fn next<F: FnOnce(&mut Job, Origin<'_, P>)>(
        &self,
        (worker, ungrouped): (WorkerId, Option<Priority>),
        platform: &P,
        run: F,
        run_ungrouped: impl FnOnce(F) -> Next,
    ) -> Next {
        self.busy.crowd.stand_back(platform);
        let mut now = self.detours.is_metered().then(|| platform.now());
        let mut task = None;
        loop {
            match self
                .change(
                    #[inline(always)]
                    |table| table.choose(worker, ungrouped, now, &mut task),
                )
                .0
            {
                Choice::Task(started) => return self.run(&mut task, &started, platform, run),
                Choice::Ungrouped(charge) => {
                    let next = run_ungrouped(run);
                    self.stop_meter(charge, platform);
                    return next;
                }
                Choice::Nothing => return Next::Nothing,
                Choice::NeedsTime => now = Some(platform.now()),
            }
        }
    }

    #[inline(always)]
    fn run(
        &self,
        task: &mut Option<Task>,
        started: &Started<P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        let Some(task) = task else {
            unreachable!("a task that has started has left its queue")
        };
        let (group, sequence) = (&*started.group, task.sequence);
        let origin = Origin {
            queue: group.id(),
            group: Some(group),
            sequence,
            generation: started.generation,
            stolen: false,
        };
        current::in_group(group.id(), task.priority, || run(&mut task.job, origin));
        if self.finish(started, platform) {
            Next::RanAndReleased
        } else {
            Next::Ran
        }
    }

    /// Returns whether the task's end has made work appear.
    fn finish(&self, started: &Started<P>, platform: &P) -> bool {
        let now = started.charge.map(|_| platform.now());
        self.busy.crowd.stand_back(platform);
        self.change(|table| table.finish(started, now)).1
    }

    fn stop_meter(&self, charge: Option<Charge>, platform: &P) {
        if charge.is_some() {
            let now = Some(platform.now());
            self.change(|table| table.stop_meter(charge, now));
        }
    }

    /// Queues begun work, unless the group has gone. Also returns whether work has appeared.
    pub(in crate::backlog) fn resume(
        &self,
        id: QueueId,
        priority: Priority,
        kind: Kind,
        job: Job,
    ) -> Option<(Ticket, bool)> {
        let job = &mut Some(job);
        let (ticket, opened) = self.change(|table| table.resume(id, priority, kind, job));
        Some((ticket?, opened))
    }

    pub(in crate::backlog) fn withdraw(&self, ticket: Ticket) -> Option<Job> {
        self.change(|table| table.withdraw(ticket)).0
    }

    /// Calls `wait`, for whose time the task on `worker`, the caller, is not charged.
    #[inline]
    pub(crate) fn uncharged(&self, worker: WorkerId, platform: &P, wait: impl FnOnce()) {
        struct Paused<'a, P: Platform>(&'a GroupLayer<P>, Option<Charge>, &'a P);

        impl<P: Platform> Drop for Paused<'_, P> {
            fn drop(&mut self) {
                self.0.stop_meter(self.1, self.2);
            }
        }

        let _paused = self.is_used.load(Acquire).then(|| {
            // With no weighted group busy, the time so far matters to nobody.
            let now = self.detours.is_metered().then(|| platform.now());
            let pause =
                |table: &mut Table<P>| table.pause_meter(worker, now.unwrap_or(Instant::ZERO));
            Paused(self, self.change(pause).0, platform)
        });
        wait();
    }

    /// See [`Table::take_many`].
    pub(in crate::backlog) fn take_many(
        &self,
        only: Option<QueueId>,
        dead_by: Option<Instant>,
        into: &mut Vec<(Ticket, Job)>,
    ) {
        if self.is_used.load(Acquire) {
            self.change(|table| table.take_many(only, dead_by, into));
        }
    }

    pub(crate) fn is_capped(&self, id: QueueId) -> bool {
        self.look(id, |record| record.terms.cap) != Some(0)
    }

    /// Whether the caller is inside a task of group `id`.
    pub(crate) fn is_within(&self, id: QueueId) -> bool {
        current::is_within(self.pool, id)
    }

    /// Makes a group, with one lease.
    pub(crate) fn add(&self, policies: Policies, name: Name, terms: Terms) -> Arc<Group<P>> {
        self.is_used.store(true, Release);
        self.busy
            .table
            .with(|table| table.add(policies, name, terms))
    }

    /// Takes another lease on a group, and gives its name too.
    pub(crate) fn lease(&self, id: QueueId) -> Option<(Arc<Group<P>>, Name)> {
        self.look(id, |record| {
            record.leases += 1;
            (Arc::clone(&record.group), record.name.clone())
        })
    }

    pub(crate) fn end_lease(&self, id: QueueId) {
        self.change(|table| table.change(id, |record, _| record.leases -= 1));
    }

    /// Returns whether work has appeared.
    pub(crate) fn set_terms(&self, id: QueueId, change: impl FnOnce(&mut Terms)) -> bool {
        self.change(|table| table.set_terms(id, change)).1
    }

    pub(crate) fn metrics(&self, group: &Group<P>) -> Metrics {
        let mut metrics = group.metrics(); // First, so that outcomes never add up to more.
        self.look(group.id(), |record| {
            metrics.submitted += record.accepted;
            (metrics.pending, metrics.active) = (record.pending(), record.active);
        });
        metrics
    }

    pub(crate) fn busy_time(&self, id: QueueId, platform: &P) -> Duration {
        let now = platform.now();
        self.busy.table.with(|table| table.busy_time(id, now))
    }

    pub(crate) fn wait_idle(&self, id: QueueId, platform: &P) {
        let me = platform.current();
        let must_wait = |record: &mut Record<P>| {
            !record.is_idle() && enlist(&mut record.waiters().for_idleness, &me)
        };
        while self.look(id, must_wait) == Some(true) {
            platform.park(&me, None);
        }
    }
}

#[cold]
fn wake<P: Platform>(ToWake { threads, helpers }: ToWake<P>) {
    threads.iter().for_each(P::unpark);
    let wakers = helpers.into_iter().filter_map(|notice| notice.deliver());
    wakers.for_each(|waker| contain_panic(|| Waker::wake(waker)));
}

/// Returns true.
fn enlist<T: Clone + Eq>(threads: &mut Vec<T>, me: &T) -> bool {
    if !threads.contains(me) {
        threads.push(me.clone());
    }
    true
}

impl<P: Platform> Groups<P, Buffer> for GroupLayer<P> {
    fn get(&self, id: QueueId) -> Option<Shared<Group<P>>> {
        self.look(id, |record| Arc::clone(&record.group).into())
    }

    fn push(
        &self,
        group: &Group<P>,
        job: &mut Option<Job>,
        priority: Priority,
        entrance: Entrance,
        platform: &P,
        gate: &dyn Fn() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        let new_deaths = || Deaths::new(Some((Arc::clone(&self.on_cancel), group.id())));
        let push = |table: &mut Table<P>| {
            gate()?;
            table.push(group.id(), job, priority, entrance, new_deaths)
        };
        self.busy.crowd.stand_back(platform);
        self.change(push).0
    }

    fn remove(&self, ticket: Ticket) -> Option<Job> {
        self.change(|table| table.take(ticket.queue(), (ticket.lane(), ticket.sequence())))
            .0
    }

    fn ended(&self, id: QueueId) {
        self.change(|table| table.change(id, |record, _| record.unended -= 1));
    }

    fn help(
        &self,
        ticket: Ticket,
        worker: Option<WorkerId>,
        platform: &P,
        run: &mut dyn FnMut(&mut Job, Origin<'_, P>),
    ) -> (Help, bool) {
        let id = ticket.queue();
        let needs_time = self.detours.is_metered()
            || self.look(id, |record| {
                record.terms.weight.is_some() || record.may_fall_behind()
            }) == Some(true);
        let helper = match self.is_within(id) {
            false => Helper::Outsider,
            true if current::groups_are_deep() => Helper::DeepLender,
            true => Helper::Lender,
        };
        let now = needs_time.then(|| platform.now());
        let mut task = None;
        match self
            .change(|table| table.help(ticket, worker, helper, now, &mut task))
            .0
        {
            Ok(started) => (
                Help::Given,
                self.run(&mut task, &started, platform, run) == Next::RanAndReleased,
            ),
            Err(help) => (help, false),
        }
    }

    fn holds_place(&self, id: QueueId) -> bool {
        self.is_within(id)
    }

    fn is_capped(&self, id: QueueId) -> bool {
        self.look(id, |record| record.terms.cap > 0) == Some(true)
    }

    fn may_run_inline(&self, group: &Group<P>) -> bool {
        current::is_in(self.pool, group.id()) || !self.is_capped(group.id())
    }

    fn run_inline(
        &self,
        group: &Group<P>,
        priority: Priority,
        platform: &P,
        wait: &dyn Fn() -> bool,
        run: &mut dyn FnMut(),
    ) -> bool {
        let (id, me) = (group.id(), platform.current());
        let has_place = self.is_within(id);
        let take_place = |record: &mut Record<P>, _: &mut _| {
            has_place || record.has_place() || !enlist(&mut record.waiters().for_place, &me)
        };
        let started = loop {
            match self
                .change(|table| table.start(id, None, has_place, None, take_place))
                .0
            {
                Some(started) => break started,
                None if wait() => {}
                None => {
                    run();
                    return false;
                }
            }
        };
        current::in_group(id, priority, run);
        self.finish(&started, platform)
    }

    fn flag_running(&self) {
        if self.is_used.load(Acquire) {
            self.busy.table.with(|table| table.flag_running());
        }
    }

    fn free_places(&self, id: QueueId) -> usize {
        self.look(id, |record| record.free_places()).unwrap_or(0)
    }

    fn next_deadline(&self, id: Option<QueueId>) -> Instant {
        match id {
            Some(id) => self
                .look(id, |record| record.next_deadline())
                .unwrap_or(Instant::NEVER),
            None if self.is_used.load(Acquire) => {
                self.busy.table.with(|table| table.next_deadline())
            }
            None => Instant::NEVER,
        }
    }

    fn needs_watching(&self, id: QueueId) -> bool {
        self.look(id, |record| {
            record
                .index
                .as_ref()
                .is_some_and(|index| index.1.need_watching())
        }) == Some(true)
    }

    fn set_waiting(&self, id: QueueId, is_waiting: bool) {
        self.busy
            .table
            .with(|table| table.set_waiting(id, is_waiting));
    }

    fn next_with_waiters(&self, id: QueueId) -> Option<Shared<Group<P>>> {
        let next = || self.busy.table.with(|table| table.next_with_waiters(id));
        self.is_used.load(Acquire).then(next)?.map(Shared::from)
    }

    fn pending(&self) -> usize {
        self.busy.pending.load(Acquire)
    }

    fn accepted(&self) -> u64 {
        self.busy.table.with(|table| table.accepted())
    }
}
