//! Putting a task in a queue.
//!
//! The gate and the bound are checked under the queue's lock, and the job is made only once both have
//! let it in. So a closure that is refused has never left its caller's hands.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use millpond_core::internal::rejected;

use super::{Home, Kind, Request, Scheduler, Stat, context};
use crate::group::Node;
use crate::queue::{Intake, Queue};
use crate::sync::Guard;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Block, Job, Route, Terms};
use crate::{Priority, QueuePolicy, RejectReason, Rejected};

/// Makes the job for a request, once. It may be called under a queue's lock.
pub(crate) type MakeJob<'a> = &'a mut dyn FnMut(&mut Request<'_>) -> Job;

/// A closure or a future, and how to make a job of it. That also gives the caller a `T`, such as a handle.
pub(crate) struct Body<B, M, T> {
    body: Option<B>,
    make: M,
    handle: Option<T>,
}

impl<B, J: Into<Job>, T, M: Fn(B, &mut Request<'_>) -> (J, T)> Body<B, M, T> {
    pub(crate) fn new(body: B, make: M) -> Self {
        Self {
            body: Some(body),
            make,
            handle: None,
        }
    }

    pub(crate) fn make(&mut self, request: &mut Request<'_>) -> Job {
        let (job, handle) = (self.make)(self.body.take().expect("a job is made once"), request);
        self.handle = Some(handle);
        job.into()
    }

    pub(crate) fn into_handle(self) -> T {
        self.handle.expect("its job has been made")
    }
}

/// What to do about a task that its pool has no room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// It may wait, or run or drop the task.
    FollowPolicy,
    Refuse,
}

/// Whether the queue's bound applies to a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoundCheck {
    Bounded,
    PastBound,
    /// It takes the slot of a task that has been evicted for it.
    Replacing,
}

/// A slot that has been taken in a queue, and the locks to fill it under.
struct Slot<'a> {
    home: Home<'a>,
    queue: &'a Queue,
    intake: Guard<'a, Intake>,
    /// All the bounds round a group are kept under the lock of the outermost.
    outermost: Option<Guard<'a, Intake>>,
}

impl Scheduler {
    /// Queues a task that has a handle, or else applies the rejection policy. One that is refused is ended.
    #[inline(always)]
    pub(crate) fn admit<B, J: Into<Job>, T>(
        self: &Arc<Self>,
        mut request: Request<'_>,
        body: B,
        make: impl Fn(B, &mut Request<'_>) -> (J, T),
    ) -> T {
        match self.reserve_at_once(&request) {
            Some(slot) => self.fill(slot, &mut request, body, make),
            None => self.admit_slowly(request.spill(), Body::new(body, make)),
        }
    }

    #[cold]
    fn admit_slowly<B, J: Into<Job>, T>(
        self: &Arc<Self>,
        mut request: Request<'_>,
        mut body: Body<B, impl Fn(B, &mut Request<'_>) -> (J, T), T>,
    ) -> T {
        let make: MakeJob<'_> = &mut |request| body.make(request);
        if let Err(reason) = self.enqueue_or_apply_policy(&mut request, make) {
            self.refuse(&mut request, reason, make);
        }
        body.into_handle()
    }

    /// As [`admit`](Self::admit), but a closure that is refused is handed back.
    #[inline(always)]
    pub(crate) fn offer<B, J: Into<Job>, T>(
        self: &Arc<Self>,
        mut request: Request<'_>,
        when_full: WhenFull,
        body: B,
        make: impl Fn(B, &mut Request<'_>) -> (J, T),
    ) -> Result<T, Rejected<B>> {
        match self.reserve_at_once(&request) {
            Some(slot) => Ok(self.fill(slot, &mut request, body, make)),
            None => self.offer_slowly(request.spill(), when_full, Body::new(body, make)),
        }
    }

    #[cold]
    fn offer_slowly<B, J: Into<Job>, T>(
        self: &Arc<Self>,
        mut request: Request<'_>,
        when_full: WhenFull,
        mut body: Body<B, impl Fn(B, &mut Request<'_>) -> (J, T), T>,
    ) -> Result<T, Rejected<B>> {
        let make: MakeJob<'_> = &mut |request| body.make(request);
        let admitted = match when_full {
            WhenFull::FollowPolicy => self.enqueue_or_apply_policy(&mut request, make),
            WhenFull::Refuse => self.enqueue(&mut request, make),
        };
        match admitted {
            Ok(()) => Ok(body.into_handle()),
            Err(reason) => {
                self.count_refusal(&request, reason);
                let body = body.body.expect("no job is made of a task that is refused");
                Err(rejected(reason, body))
            }
        }
    }

    /// A slot in the queue that the request names, if nothing at all is in the way.
    #[inline(always)]
    fn reserve_at_once<'a>(&'a self, request: &Request<'a>) -> Option<Slot<'a>> {
        if self.producers.load(Relaxed) > 0 || request.check_new().is_err() {
            return None;
        }
        self.reserve(request.home(), BoundCheck::Bounded, false)
            .ok()
    }

    /// Queues the task if any queue that it may enter has room now.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        request.check_new()?;
        let keeps_cap = request.kind == Kind::Scoped && request.group.is_some_and(Node::is_capped);
        let check = if keeps_cap {
            BoundCheck::PastBound
        } else {
            BoundCheck::Bounded
        };
        let may_move = request.group.is_none() && !request.route.lane.is_pinned();
        let (first, count) = (request.route.queue, self.queues.len());
        let result = self.through_gate(request, &mut |request, holds_open| {
            for step in 0..if may_move { count } else { 1 } {
                request.route.queue = ((usize::from(first) + step) % count) as u16;
                match self.push(request, check, holds_open, make) {
                    Err(RejectReason::QueueFull) => {}
                    result => return result,
                }
            }
            Err(RejectReason::QueueFull)
        });
        match result {
            Ok(()) if request.route.queue != first => {
                self.adopt_favourite(request.route.queue.into(), first.into())
            }
            _ => request.route.queue = first,
        }
        result
    }

    /// Calls `push`, and again with the pool held open if it is stopped and may still take the task.
    pub(super) fn through_gate(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        push: &mut dyn FnMut(&mut Request<'_>, bool) -> Result<(), RejectReason>,
    ) -> Result<(), RejectReason> {
        match push(request, false) {
            Err(RejectReason::Stopped) if self.policies.drain_on_shutdown => {}
            result => return result,
        }
        // Accepted work must be able to finish. And a scoped task that was refused would run on its
        // caller, ahead of the tasks that are queued in its lane.
        let is_own =
            context::with(|cx| cx.worker_of(self).is_some() && cx.frames_of(self).next().is_some());
        let is_follow_up = match request.kind {
            Kind::Post(_) => false,
            Kind::Submit | Kind::Future => is_own,
            Kind::Scoped => {
                (is_own && request.has_affinity) || request.group.is_some_and(Node::is_capped)
            }
        };
        if !is_follow_up && !request.allow_after_stop {
            return Err(RejectReason::Stopped);
        }
        let _open = self.hold_open().ok_or(RejectReason::Stopped)?;
        request.is_follow_up = !request.allow_after_stop;
        push(request, true)
    }

    /// Tries the one queue that the request names.
    pub(super) fn push(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        check: BoundCheck,
        holds_open: bool,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        let slot = self.reserve(request.home(), check, holds_open)?;
        self.fill(slot, request, make, |make, request| (make(request), ()));
        Ok(())
    }

    #[inline(always)]
    fn reserve<'a>(
        &'a self,
        home: Home<'a>,
        check: BoundCheck,
        holds_open: bool,
    ) -> Result<Slot<'a>, RejectReason> {
        let queue = self.queue(home);
        let parent = home.group().and_then(|group| group.parent_group());
        let outermost = parent.map(|parent| parent.outermost().queue.intake());
        let intake = queue.intake();
        self.gate.check(holds_open)?;
        let is_full = || queue.is_full() || parent.is_some_and(Node::is_any_queue_full);
        match check {
            BoundCheck::Bounded if is_full() => return Err(RejectReason::QueueFull),
            BoundCheck::Replacing => self.free_slot(None, home),
            _ => {}
        }
        queue.take_slot();
        if let Some(parent) = parent {
            parent.take_slots();
        }
        if home.group().is_some() {
            context::with(|cx| self.count_in_pool(cx.worker_of(self), Stat::GROUPED, 1));
        }
        Ok(Slot {
            home,
            queue,
            intake,
            outermost,
        })
    }

    #[inline(always)]
    fn fill<B, J: Into<Job>, T>(
        self: &Arc<Self>,
        mut slot: Slot<'_>,
        request: &mut Request<'_>,
        body: B,
        make: impl FnOnce(B, &mut Request<'_>) -> (J, T),
    ) -> T {
        let (home, route, has_token) = (slot.home, request.route, request.token().is_some());
        let (queue, start_by) = (slot.queue, request.stamp.start_by());
        let must_sweep = (has_token || request.stamp.has_limit())
            && queue.note_sheddable(&mut slot.intake, start_by);
        let has_risen = home.raise_rank(&mut slot.intake, route.priority);
        let (opens_lane, handle) = queue.push(
            &mut slot.intake,
            route.lane,
            #[inline(always)]
            || make(body, request),
        );
        // Nothing below unwinds, and a handle that need not be dropped can stay in registers.
        let handle = ManuallyDrop::new(handle);
        drop(slot.intake);
        drop(slot.outermost);
        if opens_lane || has_risen {
            self.announce_lane(home, route.lane);
        }
        if must_sweep {
            self.sweep_at(home, start_by);
        }
        let has_been_full = |group: &Arc<Node>| group.outermost().has_been_full.load(Relaxed);
        if has_token && home.group().is_some_and(has_been_full) {
            self.listen_to_tokens(home);
        }
        ManuallyDrop::into_inner(handle)
    }

    /// Queues timed work that has fallen due. The caller holds the pool open.
    pub(crate) fn queue_due(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        terms: Option<Terms>,
        make: MakeJob<'_>,
    ) {
        let priority = self.policies.default_priority;
        let order = group.map_or(QueuePolicy::Fifo, |group| group.rules.order);
        let mut route = Route::new(order, priority);
        route.queue = Home::DUE;
        let mut request = Request::new(group, route, Kind::Post(None));
        request.terms = terms.map(|terms| Block::new(&self.depot, terms));
        _ = self.push(&mut request, BoundCheck::PastBound, true, make);
    }
}

impl Home<'_> {
    /// Comes before a push. Returns whether that makes a group which ignores priority more urgent.
    #[inline(always)]
    pub(super) fn raise_rank(self, intake: &mut Intake, priority: Priority) -> bool {
        self.group().is_some_and(|group| {
            !group.rules.order.uses_priority() && group.queue.raise_rank(intake, priority)
        })
    }
}
