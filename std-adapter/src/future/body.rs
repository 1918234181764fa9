//! A user's future, and all that surrounds a poll of it. Nothing here unwinds.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use millpond_core::internal::{Charter, Group, Hooks, Slot};

use super::polling;
use crate::host::Engine;
use crate::observe::PollObserver;
use crate::spawner::Lease;
use crate::{Instant, Platform, TaskError, TaskId, TaskStatus};

pub(super) type Outcome<T> = Result<T, TaskError>;

pub(super) struct Body<P: Platform, T> {
    /// `None` once it has been dropped.
    future: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    pub(super) waker: Waker,
    pub(super) id: TaskId,
    /// Keeps its group in being while it is suspended.
    lease: Option<Arc<Lease<P>>>,
    observer: Option<Box<PollObserver<Engine<P>>>>,
    /// The time that its polls have taken, if it has a run budget.
    spent: Duration,
}

pub(super) enum Polled<T> {
    Ended(Outcome<T>),
    Pending { has_woken_itself: bool },
}

impl<P: Platform, T> Body<P, T> {
    #[inline]
    pub(super) fn new(
        future: Pin<Box<dyn Future<Output = T> + Send>>,
        waker: Waker,
        id: TaskId,
        lease: Option<Arc<Lease<P>>>,
        observer: Option<Box<PollObserver<Engine<P>>>>,
    ) -> Self {
        Self {
            future: Some(future),
            waker,
            id,
            lease,
            observer,
            spent: Duration::ZERO,
        }
    }

    #[inline]
    pub(super) fn group(&self) -> Option<&Group<P>> {
        self.lease.as_ref().map(|lease| &*lease.group)
    }

    /// `at` is given if the pool has a monitor.
    #[inline]
    pub(super) fn woken(&mut self, at: Option<Instant>) {
        if let Some((observer, at)) = self.observer.as_mut().zip(at) {
            observer.woken(at);
        }
    }

    /// `task` is what its waker points at.
    #[inline]
    pub(super) fn poll<W>(&mut self, task: &W, engine: &Engine<P>, charter: &Charter) -> Polled<T> {
        if self.observer.is_some() || charter.run_budget().is_some() {
            return self.poll_observed(task, engine, charter);
        }
        self.poll_plainly(task, engine, charter)
    }

    #[inline(never)]
    fn poll_observed<W>(&mut self, task: &W, engine: &Engine<P>, charter: &Charter) -> Polled<T> {
        let (observer, id, mut polled) = (self.observer.take(), self.id, None);
        let mut poll = || {
            let started = charter.run_budget().map(|_| engine.now());
            let polled = self.poll_plainly(task, engine, charter);
            self.spent += started.map_or(Duration::ZERO, |started| engine.now() - started);
            polled
        };
        if let Some(observer) = &observer {
            let mut poll = || match polled.insert(poll()) {
                Polled::Ended(Ok(_)) => TaskStatus::Completed,
                Polled::Ended(Err(_)) => TaskStatus::Panicked,
                Polled::Pending { .. } => TaskStatus::Running,
            };
            engine.contain(&mut || observer.around(engine, id, &mut poll));
        }
        // An observer that panics first does not keep the future from running.
        let polled = polled.unwrap_or_else(poll);
        self.observer = observer;
        polled
    }

    #[inline]
    fn poll_plainly<W>(&mut self, task: &W, engine: &Engine<P>, charter: &Charter) -> Polled<T> {
        let Some(future) = &mut self.future else {
            unreachable!("a future that has ended is not polled")
        };
        let mut outcome = None;
        let poll = || {
            let poll = || {
                if let Poll::Ready(value) =
                    future.as_mut().poll(&mut Context::from_waker(&self.waker))
                {
                    outcome = Some(Ok(value));
                }
            };
            if let Err(panic) = engine.platform().catch_panic(poll) {
                outcome = Some(Err(TaskError::Panicked(panic)));
            }
        };
        let has_woken_itself =
            (engine.hooks()).with_token(charter.token(), || polling::enter(task, poll));
        let Some(outcome) = outcome else {
            return Polled::Pending { has_woken_itself };
        };
        self.drop_future(engine);
        Polled::Ended(outcome)
    }

    /// Drops a future that has not finished.
    pub(super) fn abandon(&mut self, engine: &Engine<P>, outcome: TaskStatus) {
        engine.hooks().dismissing(|| self.drop_future(engine));
        if let Some(observer) = &self.observer {
            engine.contain(&mut || observer.dropped(engine, outcome));
        }
    }

    fn drop_future(&mut self, engine: &Engine<P>) {
        engine.contain(&mut || drop(self.future.take()));
    }

    /// Counts the outcome, and resolves the handle.
    pub(super) fn conclude(
        mut self,
        engine: &Engine<P>,
        charter: &Charter,
        slot: &Slot<P, T>,
        outcome: Outcome<T>,
    ) {
        debug_assert!(self.future.is_none());
        if self.observer.is_some() {
            engine.contain(&mut || drop(self.observer.take()));
        }
        let has_overrun = charter
            .run_budget()
            .is_some_and(|budget| self.spent > budget);
        engine.conclude(slot, outcome, self.group(), has_overrun);
    }
}
