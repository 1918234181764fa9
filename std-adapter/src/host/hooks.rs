//! The engine of the hosted pools, and its hooks.

use std::sync::{Arc, Weak};
use std::task::Waker;

use millpond_core::internal::{
    self, Fate, Hooks, Listener, MAX_WORKERS, Policies, QueueId, Ticket,
};
use millpond_core::{
    CancelToken, Instant, Panic, Platform, Priority, TaskStatus, ThreadSettings, WorkerId,
};

use super::alarm::{AlarmClock, Ring};
use super::callbacks::{Callbacks, Leased};
use super::nesting;
use super::residents::Residents;
use super::wakeups::{WakeupKey, Wakeups};
use crate::backlog::HostedBacklog;
use crate::blocking::{self, Employer};
use crate::job::Job;
use crate::observe::{self, Monitor, MonitoredPool, Monitoring, Submission};
use crate::platform::checked;
use crate::this_worker::{self, PoolId};
use crate::{Stats, current, fork, stack};

pub(crate) type Engine<P> = internal::Engine<HostedBacklog<P>, Host<P>>;

/// How a pool's threads are made.
#[derive(Debug)]
pub(crate) struct Threads {
    pub(crate) name: String,
    pub(crate) stack_size: Option<usize>,
}

impl Threads {
    pub(crate) fn settings(&self) -> ThreadSettings<'_> {
        let mut settings = ThreadSettings::default();
        (settings.name, settings.stack_size) = (&self.name, self.stack_size);
        settings
    }
}

pub(crate) struct Host<P: Platform> {
    pub(crate) id: PoolId,
    home: checked::Home,
    pub(crate) monitor: Option<Box<Monitor>>,
    pub(crate) threads: Threads,
    engine: Weak<Engine<P>>,
    callbacks: Leased,
    alarm_clock: Arc<AlarmClock<P>>,
    pub(crate) wakeups: Wakeups<P>,
    /// Those that the pool's own futures sleep in. After a stop only a joiner rings them, or such a
    /// future could keep the pool from closing.
    pub(crate) sleeps: Wakeups<P>,
    pub(crate) futures: Residents<P>,
}

/// An engine that has yet to be started. Its owner must [`release`](Hooks::release) its hooks.
pub(crate) fn new_engine<P: Platform>(
    platform: P,
    policies: Policies,
    workers: usize,
    threads: Threads,
    callbacks: Callbacks,
    monitoring: Monitoring,
) -> Arc<Engine<P>> {
    Arc::new_cyclic(|engine: &Weak<Engine<P>>| {
        let host = Host {
            id: PoolId::new(),
            home: checked::Home::here(),
            monitor: Monitor::new(monitoring),
            threads,
            engine: engine.clone(),
            callbacks: Leased::new(callbacks, 2), // The owner, and the workers together.
            alarm_clock: Arc::new(AlarmClock::new()),
            wakeups: Wakeups::new(),
            sleeps: Wakeups::new(),
            futures: Residents::new(workers),
        };
        let engine = engine.clone();
        let on_cancel = move |queue| {
            engine
                .upgrade()
                .iter()
                .for_each(|it| it.nudge_producers(queue))
        };
        let backlog = HostedBacklog::new(host.id, policies, workers, Arc::new(on_cancel));
        Engine::on_heap(platform, host, backlog, workers)
    })
}

impl<P: Platform> Host<P> {
    /// As the engine's own `shutdown`, with the alarm thread treated as one of the workers.
    pub(crate) fn shutdown(engine: &Engine<P>) {
        let (platform, alarm_clock) = (engine.platform(), &engine.hooks().alarm_clock);
        if engine.current_worker().is_some() || alarm_clock.thread() == Some(platform.current()) {
            return engine.stop();
        }
        engine.shutdown();
        alarm_clock.join(platform);
    }

    /// `None` unless the pool collects timings.
    pub(crate) fn stats(engine: &Engine<P>) -> Option<Stats> {
        let mut stats = engine.monitor()?.stats()?;
        if let Some(since) = engine.backlog().waiting_since(engine.platform()) {
            stats.oldest_waiting = engine.now() - since;
        }
        Some(stats)
    }

    pub(crate) fn engine(&self) -> Option<Arc<Engine<P>>> {
        self.engine.upgrade()
    }

    /// Has `waker` woken by the first worker that is between tasks, or idle, once it is `at`, and
    /// early if the pool closes. It holds up neither that nor `wait_idle`. `None` if the pool has closed.
    pub(crate) fn wake_at(engine: &Engine<P>, at: Instant, waker: Waker) -> Option<WakeupKey> {
        (engine.hooks().wakeups).set(at, waker, || engine.expect_wakeup(at))
    }

    fn spawn_alarm_thread(&self) -> bool {
        let Some(engine) = self.engine.upgrade() else {
            return false;
        };
        let its_own = Arc::clone(&engine);
        let body = move || {
            its_own
                .hooks()
                .alarm_clock
                .run(its_own.platform(), |ring| match ring {
                    Ring::Alarm(waker) => its_own.wake_task(waker),
                    Ring::Reminder => its_own.watch_clock(),
                });
        };
        let id = WorkerId::from_index(MAX_WORKERS); // No worker will ever have it.
        engine
            .spawn_helper(&self.threads.settings(), id, body)
            .is_ok()
    }
}

impl<P: Platform> Hooks<HostedBacklog<P>> for Host<P> {
    fn on_thread_start(&self, worker: WorkerId) {
        this_worker::become_worker(self.id, worker);
        stack::set_size(self.threads.stack_size);
        blocking::set_employer(self.engine().map(|engine| engine as _));
        self.callbacks.call(|all| &all.on_thread_start, worker);
    }

    fn on_thread_stop(&self, worker: WorkerId) {
        blocking::set_employer(None);
        self.callbacks.call(|all| &all.on_thread_stop, worker);
    }

    fn spawn_spare(&self, id: WorkerId) -> bool {
        (self.engine()).is_some_and(|engine| engine.spawn_spare(id, &self.threads.settings()))
    }

    #[inline]
    fn has_left(&self) -> bool {
        !blocking::is_employed()
    }

    #[inline]
    fn is_short_of_stack(&self) -> bool {
        stack::is_short()
    }

    fn groups_on_stack(&self) -> Vec<QueueId> {
        current::groups_of(self.id)
    }

    fn within_groups(&self, groups: &[QueueId], run: &mut dyn FnMut()) {
        match groups {
            [] => run(),
            [group, rest @ ..] => {
                current::in_group(*group, Priority::Normal, || self.within_groups(rest, run));
            }
        }
    }

    fn on_panic(&self, panic: Panic) {
        checked::panic_lost(&panic);
        self.callbacks.call(|all| &all.on_panic, panic);
    }

    fn on_panic_read(&self, panic: &Panic) {
        checked::panic_read(panic);
    }

    fn on_closed(&self) {
        self.futures.close();
        self.wakeups.close();
        self.sleeps.close();
    }

    fn doom_begun(&self, group: Option<QueueId>) {
        self.futures.doom(group);
    }

    fn end_doomed(&self, group: Option<QueueId>) -> usize {
        self.futures.end_doomed(group)
    }

    fn on_ended(&self) {
        self.alarm_clock.close();
        self.callbacks.release();
    }

    fn retain(&self) {
        self.callbacks.retain();
    }

    fn release(&self) {
        self.callbacks.release();
    }

    #[inline]
    fn current_worker(&self, _: impl FnOnce() -> Option<WorkerId>) -> Option<WorkerId> {
        this_worker::id_in(self.id)
    }

    #[inline(always)]
    fn wrap(
        &self,
        job: &mut Option<Job>,
        platform: &P,
        priority: Option<Priority>,
        label: Option<&'static str>,
        group: Option<QueueId>,
    ) {
        let submission = || Submission {
            at: platform.now(),
            priority,
            label,
            group,
        };
        let name = move |task: &checked::Task| {
            let group = group.and_then(|id| self.engine()?.group_name(id)?);
            task.name(label, group.as_deref());
        };
        observe::wrap::<Engine<P>>(job, self.monitor.as_deref(), &self.home, submission, name);
    }

    fn unwrap(job: Job) -> Job {
        observe::unwrap::<Engine<P>>(job)
    }

    fn unwrap_refused(&self, job: Job, outcome: TaskStatus) -> Job {
        observe::unwrap_refused(job, || self.engine(), outcome)
    }

    #[inline(always)]
    fn enter(&self, priority: Option<Priority>, run: impl FnOnce()) {
        fork::apart(
            #[inline(always)]
            || current::in_pool(self.id, self, priority, run),
        );
    }

    #[inline(always)]
    fn with_token<R>(&self, token: Option<&CancelToken>, run: impl FnOnce() -> R) -> R {
        current::with_token(token, run)
    }

    #[inline]
    fn helping(&self, run: impl FnOnce()) {
        stack::nested(|| observe::apart(run));
    }

    fn dismissing(&self, end: impl FnOnce()) {
        current::dismissing(end);
    }

    fn nest(&self, ticket: Ticket, mut job: Job, end: impl FnOnce(Job)) {
        let frame = nesting::Frame::enter();
        match frame.is_none().then(|| self.engine.upgrade()).flatten() {
            Some(engine) => {
                let notice = job.notice();
                engine.backlog().condemned().add(ticket, job, Fate::CANCEL);
                notice.into_iter().for_each(|notice| engine.deliver(notice));
                nesting::defer(move || _ = engine.reclaim(ticket));
            }
            None => end(job),
        }
    }

    fn watch(
        &self,
        waker: impl FnOnce() -> Waker,
        deadline: Instant,
        token: Option<&CancelToken>,
    ) -> Option<Box<dyn Send + Sync>> {
        if deadline == Instant::NEVER && token.is_none() {
            return None;
        }
        let waker = waker();
        let listener = token.and_then(|token| {
            let listener = Listener::new(token, waker.clone());
            if listener.is_none() && token.is_cancelled() {
                waker.wake_by_ref();
            }
            listener
        });
        let set = || {
            self.alarm_clock
                .set(deadline, waker, || self.spawn_alarm_thread())
        };
        Some(Box::new((listener, (deadline != Instant::NEVER).then(set))))
    }

    fn remind(&self, at: Instant) -> bool {
        self.alarm_clock.remind(at, || self.spawn_alarm_thread())
    }

    fn hasten_reminder(&self) {
        self.alarm_clock.hasten_reminder();
    }

    fn next_wakeup(&self, is_stopped: bool) -> Instant {
        match is_stopped {
            true => self.wakeups.next(),
            false => self.wakeups.next().min(self.sleeps.next()),
        }
    }

    fn ring_wakeups(&self, now: Instant, is_stopped: bool) {
        self.wakeups.ring(now);
        if !is_stopped {
            self.sleeps.ring(now);
        }
    }
}

impl<P: Platform> Employer for Engine<P> {
    fn blocking(&self, wait: &mut dyn FnMut()) {
        let Some(worker) = self.current_worker() else {
            return wait();
        };
        let groups = self.backlog().group_layer();
        groups.uncharged(worker, self.platform(), || self.blocking(worker, wait));
    }
}

impl<P: Platform> MonitoredPool for Engine<P> {
    fn monitor(&self) -> Option<&Monitor> {
        self.hooks().monitor.as_deref()
    }

    fn now(&self) -> Instant {
        self.platform().now()
    }

    fn worker(&self) -> Option<WorkerId> {
        self.current_worker()
    }

    fn group_name(&self, id: QueueId) -> Option<Option<Arc<str>>> {
        self.backlog().group_layer().name(id)
    }
}
