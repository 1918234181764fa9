//! Back-pressure: waiting for room, as a thread or as a future. [`Room`] decides whose turn it is.
//!
//! A producer joins its room's sleepers, and only then counts the free slots under the scheduler's
//! lock. So each slot is freed either before that count, which finds it, or after, by somebody who
//! finds the producer.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::Poll;

use super::submit::{Admission, Request};
use super::{Cause, Driver, Engine};
use crate::platform::park_until;
use crate::state::{Producer, Room};
use crate::sync::{Rank, Wake};
use crate::{Instant, Platform, Priority, RejectReason};

/// What waiting producers must hear of.
#[derive(Clone, Copy)]
pub(crate) enum RoomEvent {
    SlotFreed,
    /// A queued task is doomed, or may die sooner than they have been told.
    TaskMayDie,
    /// A worker has run out of work, so the futures that have not used their turns lose them.
    TurnsLapse,
    /// The scheduler has stopped or closed.
    GateShut,
}

/// One room, and the queue that its producers need, if they cannot use any.
struct Line<'a, D: Driver + ?Sized> {
    engine: &'a Engine<'a, D>,
    room: &'a Room<D::Platform>,
    only: Option<usize>,
}

impl<D: Driver + ?Sized> Line<'_, D> {
    fn free_slots(&self, priority: Priority) -> usize {
        self.engine.lock(|state| {
            let workers = state.candidates(self.only);
            workers.map(|id| state.free_slots(id, priority)).sum()
        })
    }

    /// Gives as many sleepers a turn as slots are free. The `caller`, if among them, is awake.
    fn hand_out_turns(&self, caller: Option<Rank>) {
        while let Some(priority) = self.room.first_priority()
            && let free = self.free_slots(priority)
            && let Some(grant) = self.room.grant(|held| free > held)
        {
            if Some(grant.to) == caller {
                continue;
            }
            if let Some(wake) = grant.wake {
                self.wake(wake);
            }
            if grant.to.is_future {
                self.engine.lock(|state| state.futures_have_turns = true);
                D::notify(self.engine, Cause::Work);
            }
        }
    }

    /// Wakes the producers that watch the queues for dead tasks.
    fn nudge(&self) {
        if self.room.has_sleepers() {
            self.room
                .nudge(D::HAS_THREADS)
                .for_each(|wake| self.wake(wake));
        }
    }

    /// A producer has lost its turn or left the line. If it was the first, the next one must now get
    /// a turn, or take over watching for dead tasks.
    fn move_up(&self) {
        self.hand_out_turns(None);
        if self.engine.shared.linked.shed.get().is_some() {
            self.nudge();
        }
    }

    fn wake(&self, wake: Wake<D::Platform>) {
        wake.wake(&|waker| self.engine.wake_task(waker));
    }

    fn handle(&self, event: RoomEvent) {
        match event {
            RoomEvent::SlotFreed => self.hand_out_turns(None),
            RoomEvent::TaskMayDie => self.nudge(),
            RoomEvent::TurnsLapse if self.room.lapse() => self.move_up(),
            RoomEvent::TurnsLapse => {}
            RoomEvent::GateShut => self.room.wake_all(&|waker| self.engine.wake_task(waker)),
        }
    }
}

/// A producer in a line, which it leaves when it is dropped.
struct InLine<'a, D: Driver + ?Sized> {
    line: &'a Line<'a, D>,
    producer: Pin<&'a Producer<'a, D::Platform>>,
}

impl<D: Driver + ?Sized> InLine<'_, D> {
    /// Pushes the task, if the producer has a turn and there is room.
    fn try_turn(&self, request: &mut Request<'_, D>) -> Option<Admission> {
        let free = self.line.free_slots(request.terms.priority);
        let has_turn = self.line.room.may_push(&self.producer, |held| free > held);
        unless_full(has_turn.then(|| self.line.engine.retry(request))?)
    }

    /// `Ok` ends the wait. `Err` means that the producer must sleep, and says when a queued task may
    /// next expire.
    fn poll(
        &self,
        request: &mut Request<'_, D>,
        wake: &dyn Fn() -> Wake<D::Platform>,
    ) -> Result<Admission, Instant> {
        let (engine, producer) = (self.line.engine, self.producer);
        loop {
            if let Some(admission) = self.try_turn(request) {
                return Ok(admission);
            }
            self.line.room.wait(producer, wake());
            let gate = engine.lock(|state| engine.shared.check_gate(state, &request.terms));
            if let Err(reason) = engine.check_limits(&request.terms).and(gate) {
                return Ok(Err(reason));
            }
            self.line.hand_out_turns(Some(producer.rank()));
            if producer.stamp().is_some() {
                continue;
            }
            // A closure's `Drop` may block, or submit, so first use the freed slot or leave the line.
            let (next_expiry, mut after_shedding) = (engine.doom_dead(), None);
            engine.end_doomed(&mut || {
                after_shedding.get_or_insert_with(|| {
                    let admission = self.try_turn(request);
                    self.leave();
                    admission
                });
            });
            match after_shedding {
                None => return Err(next_expiry),
                Some(Some(admission)) => return Ok(admission),
                Some(None) => {}
            }
        }
    }

    fn leave(&self) {
        self.line.room.leave(&self.producer);
        self.line.move_up();
    }
}

impl<D: Driver + ?Sized> Drop for InLine<'_, D> {
    fn drop(&mut self) {
        self.leave();
    }
}

fn unless_full(admission: Admission) -> Option<Admission> {
    (admission != Err(RejectReason::QueueFull)).then_some(admission)
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    const TELL: fn(&Engine<'_, D>, RoomEvent) = |engine, event| engine.tell_every_line(event);

    #[inline(always)]
    pub(crate) fn tell_producers(&self, event: RoomEvent) {
        if let Some(tell) = self.shared.linked.tell_producers.get() {
            tell(self, event);
        }
    }

    /// For a worker that has run out of work. Returns whether it should look for more.
    #[inline]
    pub(crate) fn pass_turns_on(&self) -> bool {
        self.shared.linked.tell_producers.get().is_some_and(|tell| {
            let have_turns = self.lock(|state| core::mem::take(&mut state.futures_have_turns));
            if have_turns {
                D::notify(self, Cause::Busy);
                tell(self, RoomEvent::TurnsLapse);
            }
            have_turns
        })
    }

    fn tell_every_line(&self, event: RoomEvent) {
        let own = (0..).map_while(|worker| self.driver.room_of(worker).map(|_| Some(worker)));
        own.chain([None])
            .for_each(|only| self.line(only).handle(event));
    }

    fn line(&self, only: Option<usize>) -> Line<'_, D> {
        let own = only.and_then(|worker| self.driver.room_of(worker));
        Line {
            engine: self,
            room: own.unwrap_or(&self.shared.room),
            only,
        }
    }

    /// Whether others are already waiting for the queues that `request` may enter.
    pub(super) fn is_behind_others(&self, request: &mut Request<'_, D>) -> bool {
        self.shared.linked.tell_producers.get().is_some()
            && (self.line(self.only_queue(&mut request.terms)).room).is_in_use()
    }

    /// The line for `request`, and the priority that it has there.
    fn join_line(&self, request: &mut Request<'_, D>) -> (Line<'_, D>, Priority) {
        self.shared.linked.tell_producers.set(const { &Self::TELL });
        let line = self.line(self.only_queue(&mut request.terms));
        // Free slots are counted by this priority, so reservations need the task's own in any order.
        if self.lock(|state| state.has_reservations()) {
            (line, request.terms.priority)
        } else {
            (line, request.terms.lane.priority())
        }
    }

    pub(crate) fn block_for_room(
        &self,
        platform: &D::Platform,
        request: &mut Request<'_, D>,
    ) -> Admission {
        let me = platform.current();
        let (line, priority) = self.join_line(request);
        let producer = pin!(line.room.arrive(priority, false));
        let (line, producer) = (&line, producer.as_ref());
        let in_line = InLine { line, producer };
        loop {
            let next_expiry = match in_line.poll(request, &|| Wake::Thread(me.clone())) {
                Ok(admission) => return admission,
                Err(next_expiry) => next_expiry,
            };
            // A queued task that expires makes room too, and no worker may be free to notice.
            let mut until = request.terms.deadline();
            if next_expiry < until && line.room.watches_expiry(&in_line.producer) {
                until = next_expiry;
            }
            park_until(platform, &me, until);
        }
    }

    /// Queues the task once there is room, or else counts its refusal.
    pub(crate) async fn await_room(&self, request: &mut Request<'_, D>) -> Admission {
        let at_once = (!self.is_behind_others(request)).then(|| self.retry(request));
        let admission = match at_once.and_then(unless_full) {
            Some(admission) => admission,
            None => {
                let (line, priority) = self.join_line(request);
                let producer = pin!(line.room.arrive(priority, true));
                let (line, producer) = (&line, producer.as_ref());
                let in_line = InLine { line, producer };
                poll_fn(|context| {
                    let wake = || Wake::Task(context.waker().clone());
                    (in_line.poll(request, &wake)).map_or(Poll::Pending, Poll::Ready)
                })
                .await
            }
        };
        admission.inspect_err(|&reason| self.count_refusal(request, reason))
    }
}
