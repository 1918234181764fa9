//! Back-pressure: producers that wait for room, as threads or as futures.
//!
//! A producer enlists, meets the consumers at their lock, and only then tries again. So each pop
//! either came before that try, which finds its room, or comes after and finds the producer. Each
//! pop wakes one producer, and one that leaves while there is room wakes the next.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::Poll;

use super::admit::Request;
use super::pace::PAUSE;
use super::place::Route;
use super::{Engine, Host, Submitted, Ticket, WorkerState};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{WaitList, Waiter, Wake};
use crate::task::{Fate, Work};
use crate::{Instant, Platform, RejectReason, TaskOptions};

/// Passes a wake-up on when a producer stops waiting. It must outlive that producer's [`Waiter`].
struct PassOn<'a, H: Host>(&'a Engine<H>, Route);

impl<H: Host> Drop for PassOn<'_, H> {
    fn drop(&mut self) {
        let Self(engine, route) = *self;
        let list = engine.room_list(route);
        if !list.is_empty()
            && route
                .candidates()
                .any(|queue| !engine.worker_at(queue).queue.is_full())
        {
            engine.wake_producer(list);
        }
    }
}

impl<H: Host> Engine<H> {
    pub(super) fn block_for_room(
        &self,
        request: &mut Request<H>,
        route: Route,
    ) -> Result<Ticket, RejectReason> {
        // Otherwise we would take places one by one as they appear, with a cache miss for each.
        self.platform.pause(PAUSE);
        let has_room = || {
            route
                .candidates()
                .any(|queue| !self.worker_at(queue).queue.is_full())
        };
        if self.room_list(route).is_empty()
            && self.platform.linger(has_room)
            && let Poll::Ready(admitted) = unless_full(self.enqueue(request, route))
        {
            return admitted;
        }
        let me = self.platform.current();
        let _pass_on = PassOn(self, route);
        let waiter = pin!(Waiter::new(self.room_list(route)));
        loop {
            let wake = || Wake::Thread(me.clone());
            if let Poll::Ready(admitted) = self.poll_room(request, route, waiter.as_ref(), wake) {
                return admitted;
            }
            // A waiting task that expires makes room too, and no worker may be free to notice.
            self.earliest_deadline(route)
                .min(request.deadline)
                .park_until(&self.platform, &me);
        }
    }

    /// Submits `work` once there is room. If the future is dropped first, `work` is dropped
    /// without being ended or counted.
    pub fn submit_when_ready<W: Work>(
        &self,
        options: TaskOptions,
        work: W,
    ) -> impl Future<Output = Submitted> + Send + use<'_, H, W> {
        let mut request = self.request(options, work);
        H::wrap(self, &mut request.job, request.priority);
        async move {
            let route = self.route(&request);
            let admitted = match unless_full(self.enqueue(&mut request, route)) {
                Poll::Ready(admitted) => admitted,
                Poll::Pending => {
                    let _pass_on = PassOn(self, route);
                    let waiter = pin!(Waiter::new(self.room_list(route)));
                    poll_fn(|context| {
                        let wake = || Wake::Task(context.waker().clone());
                        self.poll_room(&mut request, route, waiter.as_ref(), wake)
                    })
                    .await
                }
            };
            let refuse = |reason| self.end_unqueued(&mut request, route, Fate::Refuse(reason));
            Submitted {
                ticket: admitted.unwrap_or_else(refuse),
                deadline: request.deadline,
            }
        }
    }

    fn poll_room(
        &self,
        request: &mut Request<H>,
        route: Route,
        waiter: Pin<&Waiter<'_, H::Platform>>,
        wake: impl Fn() -> Wake<H::Platform>,
    ) -> Poll<Result<Ticket, RejectReason>> {
        loop {
            waiter.enlist(wake());
            route
                .candidates()
                .for_each(|queue| self.worker_at(queue).queue.meet_consumers());
            let admitted = unless_full(self.enqueue(request, route));
            // Shedding runs user code, which may park and so use up our wake: start again.
            if admitted.is_ready() || !self.shed(route) {
                return admitted;
            }
        }
    }

    fn earliest_deadline(&self, route: Route) -> Instant {
        if !self.limits_used.load(Relaxed) {
            return Instant::NEVER;
        }
        let deadlines = route
            .candidates()
            .map(|queue| self.worker_at(queue).queue.earliest_deadline());
        deadlines.min().unwrap_or(Instant::NEVER)
    }

    fn room_list(&self, route: Route) -> &WaitList<H::Platform> {
        if route.is_final() {
            &self.worker_at(route.first).room
        } else {
            &self.room
        }
    }

    /// A task has left `owner`'s queue.
    #[inline]
    pub(super) fn made_room(&self, owner: &WorkerState<H>) {
        for list in [&owner.room, &self.room] {
            if !list.is_empty() {
                self.wake_producer(list);
            }
        }
    }

    #[cold]
    fn wake_producer(&self, list: &WaitList<H::Platform>) {
        list.wake_one(&|waker| self.wake_task(waker));
    }

    /// Has every waiting producer try again.
    pub(super) fn wake_all_producers(&self) {
        for list in self
            .workers()
            .iter()
            .map(|worker| &worker.room)
            .chain([&self.room])
        {
            list.wake_all(&|waker| self.wake_task(waker));
        }
    }
}

fn unless_full(admitted: Result<Ticket, RejectReason>) -> Poll<Result<Ticket, RejectReason>> {
    match admitted {
        Err(RejectReason::QueueFull) => Poll::Pending,
        admitted => Poll::Ready(admitted),
    }
}
