//! Back-pressure: waiting for room, as a thread or as a future.
//!
//! A producer joins its room's sleepers, passes through its queues' locks, and only then looks for a
//! free place. So each pop either came before that look, which finds its place, or comes after and
//! finds the producer.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::Poll;

use super::arrival::Request;
use super::hooks::Hooks;
use super::inlet::Inlet;
use super::parts::Engine;
use crate::backlog::{Backlog, Queue, Ticket};
use crate::handle::Watch;
use crate::platform::park_until;
use crate::state::{Producer, Room};
use crate::sync::Wake;
use crate::task::{Job, Limits};
use crate::{CancelToken, Instant, Platform, RejectReason};

type Admission = Result<Ticket, RejectReason>;

/// A producer's stay in a room.
struct Stay<'a, B: Backlog, H: Hooks<B>> {
    engine: &'a Engine<B, H>,
    inlet: Inlet<'a, B::Platform>,
    room: &'a Room<B::Platform>,
    producer: Pin<&'a Producer<'a, B::Platform>>,
}

impl<'a, B: Backlog, H: Hooks<B>> Stay<'a, B, H> {
    fn begin(
        engine: &'a Engine<B, H>,
        inlet: Inlet<'a, B::Platform>,
        producer: Pin<&'a Producer<'a, B::Platform>>,
    ) -> Self {
        engine.expect_room_duties();
        engine.producers.arrived(producer.rank());
        let stay = Self {
            engine,
            inlet,
            room: engine.room(inlet),
            producer,
        };
        stay.tell_group(true);
        stay
    }

    fn tell_group(&self, is_waiting: bool) {
        if let (Inlet::Group(group), Some(groups)) = (self.inlet, self.engine.backlog.groups()) {
            groups.set_waiting(group.id(), is_waiting);
        }
    }

    fn poll(
        &self,
        request: &mut Request<'_, B>,
        wake: impl Fn() -> Wake<B::Platform>,
    ) -> Poll<Admission> {
        let Self {
            engine,
            inlet,
            room,
            producer,
        } = *self;
        let may_push = || room.may_push(&producer, |held| engine.has_more_free(inlet, held));
        loop {
            if may_push()
                && let admission @ Poll::Ready(_) = unless_full(engine.enqueue(request))
            {
                return admission;
            }
            room.wait(producer, wake());
            // A group's free places are counted under its lock.
            if let Inlet::Queues(reach) = inlet {
                engine
                    .queues()
                    .ids(reach)
                    .for_each(|queue| _ = engine.queues().get(queue).accepted());
            }
            engine.check_limits(request)?;
            engine.through_gate(request.allow_after_stop, |holds_open| {
                engine.gate.check(holds_open)
            })?;
            engine.hand_out_places(inlet, Some(producer.rank()));
            if producer.stamp().is_some() {
                continue;
            }
            // A closure's `Drop` may block, or submit, so we take our place or give it up first.
            let mut admission = None;
            let has_shed = engine.shed_and(inlet.reach(), &mut || {
                admission.get_or_insert_with(|| {
                    let admission = if may_push() {
                        unless_full(engine.enqueue(request))
                    } else {
                        Poll::Pending
                    };
                    room.leave(&producer);
                    engine.move_line_up(inlet);
                    admission
                });
            });
            match admission {
                Some(admission @ Poll::Ready(_)) => return admission,
                _ if !has_shed => return Poll::Pending,
                _ => {} // User code may have parked, and so used up our wake: start again.
            }
        }
    }

    /// When to look again unasked. A queued task that expires makes room too, and no worker may be
    /// free to notice, so a lookout watches for that.
    fn alarm(&self, request: &Request<'_, B>) -> Instant {
        let queued = match self.inlet {
            _ if !self.engine.needs_watching(self.inlet) => Instant::NEVER,
            Inlet::Queues(reach) => self.engine.queues().next_deadline(reach),
            group => self.engine.next_deadline(group.reach()),
        };
        if queued < request.deadline && self.room.is_lookout(&self.producer) {
            queued
        } else {
            request.deadline
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Drop for Stay<'_, B, H> {
    fn drop(&mut self) {
        self.room.leave(&self.producer);
        self.engine.producers.left(self.producer.rank());
        self.tell_group(false);
        self.engine.move_line_up(self.inlet);
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub(super) fn inlet_of<'a>(&self, request: &mut Request<'a, B>) -> Inlet<'a, B::Platform> {
        request.target.group.map(Inlet::Group).unwrap_or_else(|| {
            self.first_queue(request);
            Inlet::Queues(self.queues().reach(&request.route))
        })
    }

    /// Whether others are already waiting for the queues that `request` may enter.
    #[inline]
    pub(super) fn is_behind_others(&self, request: &mut Request<'_, B>) -> bool {
        self.producers.any_waiting() && self.room(self.inlet_of(request)).is_in_use()
    }

    fn enqueue_unless_behind(&self, request: &mut Request<'_, B>) -> Poll<Admission> {
        if self.is_behind_others(request) {
            Poll::Pending
        } else {
            unless_full(self.enqueue(request))
        }
    }

    pub(super) fn block_for_room(&self, request: &mut Request<'_, B>) -> Admission {
        if let Some(delay) = B::RETRY_DELAY.filter(|_| !self.is_behind_others(request)) {
            self.platform.pause(delay);
            if let Poll::Ready(admission) = self.enqueue_unless_behind(request) {
                return admission;
            }
        }
        let (me, inlet) = (self.platform.current(), self.inlet_of(request));
        let wake = || Wake::Thread(me.clone());
        let _watch = self.watch_limits(request, wake, Instant::NEVER);
        let producer = pin!(self.room(inlet).arrive(request.route.priority(), false));
        let stay = Stay::begin(self, inlet, producer.as_ref());
        let mut may_linger = true;
        loop {
            if let Poll::Ready(admission) = stay.poll(request, wake) {
                return admission;
            }
            let lingers = core::mem::take(&mut may_linger) && stay.room.sleepers() <= 1;
            if !(lingers && self.platform.linger(|| !stay.room.has_sleepers())) {
                park_until(&self.platform, &me, stay.alarm(request));
            }
        }
    }

    pub(super) async fn await_room(&self, request: &mut Request<'_, B>) -> Admission {
        if let Poll::Ready(admission) = self.enqueue_unless_behind(request) {
            return admission;
        }
        let inlet = self.inlet_of(request);
        let producer = pin!(self.room(inlet).arrive(request.route.priority(), true));
        let (stay, mut _watch) = (Stay::begin(self, inlet, producer.as_ref()), None);
        poll_fn(|context| {
            let wake = || Wake::Task(context.waker().clone());
            let polled = stay.poll(request, wake);
            if polled.is_pending() {
                let alarm = stay.alarm(request);
                _watch = self.watch_limits(request, wake, alarm);
            }
            polled
        })
        .await
    }

    /// Parks once, unless a task with these limits is dead, and returns whether it did.
    pub(super) fn park_unless_dead(&self, deadline: Instant, token: Option<&CancelToken>) -> bool {
        let me = self.platform.current();
        let _watch = self.watch_for(
            || Wake::<B::Platform>::Thread(me.clone()),
            Instant::NEVER,
            token,
        );
        let is_dead =
            token.is_some_and(CancelToken::is_cancelled) || deadline.has_passed(|| self.now());
        if !is_dead {
            park_until(&self.platform, &me, deadline);
        }
        !is_dead
    }

    fn watch_limits(
        &self,
        request: &mut Request<'_, B>,
        wake: impl FnOnce() -> Wake<B::Platform>,
        alarm: Instant,
    ) -> Watch {
        let token = request
            .job
            .as_mut()
            .and_then(Job::limits)
            .and_then(Limits::token);
        self.watch_for(wake, alarm, token)
    }
}

fn unless_full(admission: Admission) -> Poll<Admission> {
    match admission {
        Err(RejectReason::QueueFull) => Poll::Pending,
        admission => Poll::Ready(admission),
    }
}
