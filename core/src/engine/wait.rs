//! Back-pressure: waiting for room, as a thread or as a future.
//!
//! A producer joins its room's sleepers, passes through its queues' locks, and only then looks for a
//! free place. So each pop either came before that look, which finds its place, or comes after and
//! finds the producer.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::Poll;

use super::enqueue::Request;
use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Queue, Reach, Ticket};
use crate::handle::Watch;
use crate::platform::park_until;
use crate::state::{Producer, Room};
use crate::sync::Wake;
use crate::task::{Job, Limits};
use crate::{Instant, Platform, RejectReason};

type Admission = Result<Ticket, RejectReason>;

/// A producer's stay in a room.
struct Stay<'a, B: Backlog, H: Hooks<B>> {
    engine: &'a Engine<B, H>,
    reach: Reach,
    room: &'a Room<B::Platform>,
    producer: Pin<&'a Producer<'a, B::Platform>>,
}

impl<'a, B: Backlog, H: Hooks<B>> Stay<'a, B, H> {
    fn begin(
        engine: &'a Engine<B, H>,
        reach: Reach,
        producer: Pin<&'a Producer<'a, B::Platform>>,
    ) -> Self {
        engine.expect_room_duties();
        engine.producers.arrived();
        Self {
            engine,
            reach,
            room: engine.queues().room(reach),
            producer,
        }
    }

    fn poll(
        &self,
        request: &mut Request<B>,
        wake: impl Fn() -> Wake<B::Platform>,
    ) -> Poll<Admission> {
        let Self {
            engine,
            reach,
            room,
            producer,
        } = *self;
        let queues = engine.queues();
        let may_push = || room.may_push(&producer, |held| queues.has_more_free(reach, held));
        loop {
            if may_push()
                && let admission @ Poll::Ready(_) = unless_full(engine.enqueue(request))
            {
                return admission;
            }
            room.wait(producer, wake());
            queues
                .ids(reach)
                .for_each(|queue| _ = queues.get(queue).accepted());
            engine.check_limits(request)?;
            engine.through_gate(request.allow_after_stop, |holds_open| {
                engine.gate.check(holds_open)
            })?;
            engine.hand_out_places(reach, Some(producer.rank()));
            // Shedding runs user code, which may park and so use up our wake: start again.
            if producer.stamp().is_none() && !engine.shed(reach) {
                return Poll::Pending;
            }
        }
    }

    /// When to look again unasked. A queued task that expires makes room too, and no worker may be
    /// free to notice, so the first in line watches for that.
    fn alarm(&self, request: &Request<B>) -> Instant {
        let queued = self.engine.next_deadline(self.reach);
        if queued < request.deadline && self.producer.is_first() {
            queued
        } else {
            request.deadline
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Drop for Stay<'_, B, H> {
    fn drop(&mut self) {
        self.room.leave(&self.producer);
        self.engine.producers.left();
        self.engine.move_line_up(self.reach);
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub(super) fn reach_of(&self, request: &mut Request<B>) -> Reach {
        self.first_queue(request);
        self.queues().reach(&request.route)
    }

    /// Whether others are already waiting for the queues that `request` may enter.
    #[inline]
    pub(super) fn is_behind_others(&self, request: &mut Request<B>) -> bool {
        self.producers.any_waiting() && self.queues().room(self.reach_of(request)).is_in_use()
    }

    fn enqueue_unless_behind(&self, request: &mut Request<B>) -> Poll<Admission> {
        if self.is_behind_others(request) {
            Poll::Pending
        } else {
            unless_full(self.enqueue(request))
        }
    }

    pub(super) fn block_for_room(&self, request: &mut Request<B>) -> Admission {
        if let Some(delay) = B::RETRY_DELAY.filter(|_| !self.is_behind_others(request)) {
            self.platform.pause(delay);
            if let Poll::Ready(admission) = self.enqueue_unless_behind(request) {
                return admission;
            }
        }
        let (me, reach) = (self.platform.current(), self.reach_of(request));
        let wake = || Wake::Thread(me.clone());
        let _watch = self.watch_limits(request, wake, Instant::NEVER);
        let producer = pin!(
            self.queues()
                .room(reach)
                .arrive(request.route.priority(), false)
        );
        let stay = Stay::begin(self, reach, producer.as_ref());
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

    pub(super) async fn await_room(&self, request: &mut Request<B>) -> Admission {
        if let Poll::Ready(admission) = self.enqueue_unless_behind(request) {
            return admission;
        }
        let reach = self.reach_of(request);
        let producer = pin!(
            self.queues()
                .room(reach)
                .arrive(request.route.priority(), true)
        );
        let (stay, mut _watch) = (Stay::begin(self, reach, producer.as_ref()), None);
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

    fn watch_limits(
        &self,
        request: &mut Request<B>,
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
