//! Back-pressure: waiting for a slot, as a thread or as a future. The core's [`Room`] keeps the line.
//!
//! A producer joins the line, touches its queues' counts, and only then looks for a free slot. So each
//! slot that is freed either came before that look, or comes after and finds the producer.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use millpond_core::internal::{Producer, Rank, Room, Wake};

use super::{Home, MakeJob, Request, Scheduler};
use crate::contain::{contain_panic, on_drop};
use crate::group::Node;
use crate::platform::checked::Call;
use crate::queue::Queue;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::task::{Inline, Job};
use crate::{Instant, Priority, RejectReason, StdPlatform};

/// Where a producer waits: at one queue, or with `None` at the root, for any worker's.
type Inlet<'a> = Option<Home<'a>>;

/// A worker frees many slots in this time if its tasks are tiny, and then nobody need stand in line.
const RETRY_DELAY: Duration = Duration::from_micros(3);

fn wake_task(waker: Waker) {
    contain_panic(|| waker.wake());
}

impl Scheduler {
    /// A group's task waits at whichever group round it is full.
    pub(super) fn inlet<'a>(&self, request: &Request<'a>) -> Inlet<'a> {
        let Some(group) = request.group else {
            return request.route.lane.is_pinned().then(|| request.home());
        };
        let full = group.path().find(|node| node.queue.free_slots() == 0);
        let has_line = |node: &&Arc<Node>| self.has_line(Some(Home::Group(node)));
        let in_use = || group.path().find(has_line);
        Some(Home::Group(full.or_else(in_use).unwrap_or(group)))
    }

    fn queue_at<'a>(&'a self, inlet: Inlet<'a>) -> &'a Queue {
        inlet.map_or(&self.root.queue, |home| self.queue(home))
    }

    fn room<'a>(&'a self, inlet: Inlet<'a>) -> &'a Room<StdPlatform> {
        &self.queue_at(inlet).extras().room
    }

    fn room_if_any<'a>(&'a self, inlet: Inlet<'a>) -> Option<&'a Room<StdPlatform>> {
        Some(&self.queue_at(inlet).extras_if_any()?.room)
    }

    fn has_line(&self, inlet: Inlet<'_>) -> bool {
        self.producers.load(Relaxed) > 0 && self.room_if_any(inlet).is_some_and(Room::is_in_use)
    }

    pub(super) fn is_behind_others(&self, request: &Request<'_>) -> bool {
        self.has_line(self.inlet(request))
    }

    fn has_more_free(&self, inlet: Inlet<'_>, slots: usize) -> bool {
        let Some(home) = inlet else {
            let mut free = 0_usize;
            return self.queues.iter().any(|queue| {
                free = free.saturating_add(queue.free_slots());
                free > slots
            });
        };
        self.queue(home).free_slots() > slots
    }

    /// Those at which a producer may wait for a slot in `home`.
    fn inlets_of(home: Home<'_>) -> impl Iterator<Item = Inlet<'_>> {
        let groups = home.group().into_iter().flat_map(Node::path);
        let workers = matches!(home, Home::Worker(_)).then_some([Some(home), None]);
        let groups = groups.map(Home::Group).map(Some);
        groups.chain(workers.into_iter().flatten())
    }

    /// Slots may have come free in `home`.
    #[inline]
    pub(crate) fn made_room(self: &Arc<Self>, home: Home<'_>) {
        if self.producers.load(Relaxed) > 0 {
            Self::inlets_of(home).for_each(|inlet| self.hand_out_slots(inlet, None));
        }
    }

    pub(crate) fn set_bound(self: &Arc<Self>, home: Home<'_>, bound: usize) {
        self.queue(home).set_bound(bound);
        self.queue(home).meet_consumers();
        self.made_room(home);
    }

    /// Gives as many producers a turn as slots are free. The `caller`, if among them, is awake.
    #[cold]
    fn hand_out_slots(self: &Arc<Self>, inlet: Inlet<'_>, caller: Option<Rank>) {
        while let Some(room) = self.room_if_any(inlet).filter(|room| room.has_sleepers())
            && let Some(grant) = room.grant(|held| self.has_more_free(inlet, held))
        {
            if Some(grant.to) != caller {
                if let Some(wake) = grant.wake {
                    wake.wake(&wake_task);
                }
                if grant.to.is_future {
                    self.lapse_later(inlet);
                }
            }
        }
    }

    /// A future may never be polled, so its turn is taken away when a worker has run out of work.
    fn lapse_later(self: &Arc<Self>, inlet: Inlet<'_>) {
        if self.queue_at(inlet).extras().will_lapse.swap(true, AcqRel) {
            return;
        }
        let (pool, inlet) = (Arc::clone(self), inlet.map(Home::to_owned));
        let lapse = move || {
            let inlet = inlet.as_ref();
            let inlet = inlet.map(|(queue, group)| Home::new(*queue, group.as_ref()));
            pool.queue_at(inlet).extras().will_lapse.swap(false, AcqRel);
            if pool.room(inlet).lapse() {
                pool.move_line_up(inlet);
            }
        };
        self.queue_begun(None, Priority::Lowest, Job::Inline(Inline::new(lapse)));
    }

    /// A producer has given up its turn or its place, which may have been the first.
    fn move_line_up(self: &Arc<Self>, inlet: Inlet<'_>) {
        self.hand_out_slots(inlet, None);
        let has_sheddable = match inlet {
            Some(home) => self.queue(home).has_sheddable(),
            None => self.queues.iter().any(|queue| queue.has_sheddable()),
        };
        if has_sheddable {
            self.nudge(inlet);
        }
    }

    /// A task in `home` has died. No worker may be free, so the first producer in line sheds it.
    pub(super) fn nudge_producers(&self, home: Home<'_>) {
        Self::inlets_of(home).for_each(|inlet| self.nudge(inlet));
    }

    fn nudge(&self, inlet: Inlet<'_>) {
        if let Some(room) = self.room_if_any(inlet).filter(|room| room.has_sleepers()) {
            room.nudge(true).for_each(|first| first.wake(&wake_task));
        }
    }

    /// Has every producer that waits for `home` see whether the pool still admits it.
    pub(super) fn wake_producers(&self, home: Home<'_>) {
        fence(SeqCst); // With the one in `poll_line`.
        let rooms = Self::inlets_of(home).filter_map(|inlet| self.room_if_any(inlet));
        rooms.for_each(|room| room.wake_all(&wake_task));
    }

    /// The caller keeps its permit, if it has one: holding it back is the purpose of this wait.
    #[cold]
    pub(super) fn block_for_room(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        if !self.is_behind_others(request) {
            self.os.pause(RETRY_DELAY);
        }
        if let Poll::Ready(result) = self.retry_unless_behind(request, make) {
            return result;
        }
        let (thread, room) = (self.current_thread(), self.room(self.inlet(request)));
        let deadline = request.stamp.start_by();
        let (mut wait, mut may_linger) = (pin!(self.stand_in_line(request, make, false)), true);
        let context = &mut Context::from_waker(thread.waker());
        loop {
            if let Poll::Ready(result) = wait.as_mut().poll(context) {
                return result;
            }
            let lingers = std::mem::take(&mut may_linger) && room.sleepers() == 1;
            if !(lingers && self.os.linger(&mut || !room.has_sleepers())) {
                thread.park_until(deadline);
            }
        }
    }

    pub(crate) async fn await_room(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: &mut (impl FnMut(&mut Request<'_>) -> Job + Send),
    ) -> Result<(), RejectReason> {
        match self.retry_unless_behind(request, make) {
            Poll::Ready(result) => result,
            Poll::Pending => self.stand_in_line(request, make, true).await,
        }
    }

    fn retry_unless_behind(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Poll<Result<(), RejectReason>> {
        if self.is_behind_others(request) {
            return Poll::Pending;
        }
        match self.retry(request, make) {
            Err(RejectReason::QueueFull) => Poll::Pending,
            result => Poll::Ready(result),
        }
    }

    async fn stand_in_line(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        mut make: impl FnMut(&mut Request<'_>) -> Job,
        is_future: bool,
    ) -> Result<(), RejectReason> {
        // A thread watches the clock itself.
        let deadline = is_future.then(|| request.stamp.start_by());
        let deadline = deadline.unwrap_or(Instant::NEVER);
        loop {
            let inlet = self.inlet(request);
            let priority = request.route.lane.priority();
            let producer = pin!(self.room(inlet).arrive(priority, is_future));
            self.producers.fetch_add(1, Relaxed);
            let _leave = on_drop(|| {
                self.room(inlet).leave(&producer);
                self.producers.fetch_sub(1, Relaxed);
                self.move_line_up(inlet);
            });
            let mut _watch = None;
            let result = poll_fn(|context| {
                let waker = context.waker();
                _watch = self.watch(waker, deadline, request.token());
                let polled = self.poll_line(inlet, producer.as_ref(), request, &mut make, waker);
                if polled.is_pending() && is_future {
                    Call::none().suspends();
                }
                polled
            });
            match result.await {
                Err(RejectReason::QueueFull) => {} // Another group round it is the full one now.
                result => return result,
            }
        }
    }

    fn poll_line(
        self: &Arc<Self>,
        inlet: Inlet<'_>,
        producer: Pin<&Producer<'_, StdPlatform>>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
        waker: &Waker,
    ) -> Poll<Result<(), RejectReason>> {
        let room = self.room(inlet);
        let mut use_turn = |request: &mut Request<'_>| {
            if !room.may_push(&producer, |held| self.has_more_free(inlet, held)) {
                return Poll::Pending;
            }
            let result = self.retry(request, make);
            let is_here = || std::ptr::eq(self.room(self.inlet(request)), room);
            match result {
                Err(RejectReason::QueueFull) if is_here() => Poll::Pending,
                result => Poll::Ready(result),
            }
        };
        loop {
            if let result @ Poll::Ready(_) = use_turn(request) {
                return result;
            }
            room.wait(producer, Wake::Task(waker.clone()));
            self.reach(request)
                .chain(inlet)
                .for_each(|home| self.queue(home).meet_consumers());
            request.check(|| self.now())?;
            // With the fence in `wake_producers`: that finds this room, or this sees the stop.
            fence(SeqCst);
            self.through_gate(request, &mut |_, holds_open| self.gate.check(holds_open))?;
            self.hand_out_slots(inlet, Some(producer.rank()));
            if producer.stamp().is_some() {
                continue;
            }
            // A closure's `Drop` may block, or submit, so the slot is taken or given up first.
            let mut result = Poll::Pending;
            let has_shed = self.shed_for(request, &mut |request, has_shed| {
                if has_shed {
                    result = use_turn(request);
                    room.leave(&producer);
                    self.move_line_up(inlet);
                }
            });
            // User code may have parked, and so used up a wake: then start again.
            if result.is_ready() || !has_shed {
                return result;
            }
        }
    }
}
