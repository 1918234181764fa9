//! Putting a task in a queue.
//!
//! The gate and the bound are checked under the queue's lock, and the job is made only once both have
//! let it in. So a closure that is refused has never left its caller's hands.

use std::sync::Arc;

use super::{Home, Kind, Parts, Request, Scheduler, Stat, context};
use crate::group::Node;
use crate::queue::{Intake, Lane, Pushed};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Block, Job, Label, Terms};
use crate::{Instant, Priority, QueuePolicy, RejectReason};

/// Whether the queue's bound applies to a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoundCheck {
    Bounded,
    PastBound,
    /// It takes the slot of a task that has been evicted for it.
    Replacing,
}

impl Scheduler {
    /// Queues the task, or else applies the rejection policy, which may wait, or run or drop the task.
    /// After an error, `make` has not been called, and the caller must [`refuse`](Self::refuse) the
    /// task or [hand it back](Self::hand_back).
    #[inline(always)]
    pub(crate) fn admit(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: &mut impl FnMut(Parts) -> Job,
    ) -> Result<(), RejectReason> {
        if self.producers.load(Relaxed) > 0 && self.must_wait_in_line(request) {
            self.give_terms(request);
            return self.block_for_room(request, make);
        }
        self.enqueue(request, make)
            .or_else(|reason| self.apply_policy(request, reason, make))
    }

    /// Queues the task if there is room now, and does nothing else.
    #[inline(always)]
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: &mut impl FnMut(Parts) -> Job,
    ) -> Result<(), RejectReason> {
        if let Some(terms) = &request.terms {
            // The clock has only just been read for these terms.
            terms.check(false, || terms.waiting_since().unwrap_or(Instant::ZERO))?;
        }
        match self.push(request, BoundCheck::Bounded, false, make) {
            Ok(()) => Ok(()),
            Err(reason) => self.enqueue_otherwise(request, reason, make),
        }
    }

    /// Tries the other queues that the task may enter, or the way in that a draining pool leaves.
    #[cold]
    fn enqueue_otherwise(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        reason: RejectReason,
        make: &mut dyn FnMut(Parts) -> Job,
    ) -> Result<(), RejectReason> {
        let keeps_cap = request.kind == Kind::Scoped && request.group.is_some_and(Node::is_capped);
        let check = if keeps_cap {
            BoundCheck::PastBound
        } else {
            BoundCheck::Bounded
        };
        let may_move = request.group.is_none() && !request.label.lane.is_pinned();
        let (first, count) = (usize::from(request.label.queue), self.queues.len());
        let tried = usize::from(reason == RejectReason::QueueFull && !keeps_cap);
        let result = self.through_gate(request, &mut |request, holds_open| {
            for step in tried..if may_move { count } else { 1 } {
                request.label.queue = ((first + step) % count) as u16;
                match self.push(request, check, holds_open, &mut &mut *make) {
                    Err(RejectReason::QueueFull) => {}
                    result => return result,
                }
            }
            Err(RejectReason::QueueFull)
        });
        match result {
            Ok(()) if may_move => self.adopt_favourite(request.label.queue.into()),
            _ => request.label.queue = first as u16,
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
            context::with(|it| it.worker_of(self).is_some() && it.frames_of(self).next().is_some());
        let is_follow_up = match request.kind {
            Kind::Post { .. } => false,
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
    #[inline(always)]
    pub(super) fn push(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        check: BoundCheck,
        holds_open: bool,
        make: &mut impl FnMut(Parts) -> Job,
    ) -> Result<(), RejectReason> {
        let (home, lane, start_by) = (request.home(), request.label.lane, request.start_by());
        if let Home::Group(group) = home {
            return self.push_to_group(group, request, (check, holds_open), make);
        }
        let queue = self.queue(home);
        let pushed = queue.with_intake(
            #[inline(always)]
            |intake| {
                self.gate.check(holds_open)?;
                match check {
                    BoundCheck::Bounded if queue.is_full() => return Err(RejectReason::QueueFull),
                    BoundCheck::Replacing => queue.free(1),
                    _ => {}
                }
                queue.take_slot();
                Ok(queue.push(
                    intake,
                    lane,
                    start_by,
                    #[inline(always)]
                    || make(request.take_parts()),
                ))
            },
        )?;
        self.announce_push(home, lane, pushed);
        Ok(())
    }

    /// All the bounds that hold a group are kept under the lock of the outermost.
    #[inline(always)]
    fn push_to_group(
        self: &Arc<Self>,
        group: &Arc<Node>,
        request: &mut Request<'_>,
        (check, holds_open): (BoundCheck, bool),
        make: &mut impl FnMut(Parts) -> Job,
    ) -> Result<(), RejectReason> {
        let (label, start_by, outermost) = (request.label, request.start_by(), group.outermost());
        let has_token = request.terms.as_ref().is_some_and(|it| it.token.is_some());
        let pushed = outermost.queue.with_intake(
            #[inline(always)]
            |intake| {
                self.gate.check(holds_open)?;
                self.take_slots(group, check)?;
                let to = (label.lane, label.priority, start_by);
                Ok(match group.depth {
                    1 => push_ranked(
                        group,
                        intake,
                        to,
                        #[inline(always)]
                        || make(request.take_parts()),
                    ),
                    _ => push_nested(group, to, make(request.take_parts())),
                })
            },
        )?;
        self.announce_push(Home::Group(group), label.lane, pushed);
        if has_token && outermost.has_been_full.load(Relaxed) {
            self.listen_to_tokens(Home::Group(group));
        }
        Ok(())
    }

    #[inline]
    fn take_slots(&self, group: &Arc<Node>, check: BoundCheck) -> Result<(), RejectReason> {
        match check {
            BoundCheck::Bounded if group.path().any(|it| it.queue.is_full()) => {
                return Err(RejectReason::QueueFull);
            }
            BoundCheck::Replacing => self.free_slot(None, Home::Group(group)),
            _ => {}
        }
        group.path().for_each(|node| node.queue.take_slot());
        context::with(|it| self.count_in_pool(it.worker_of(self), Stat::GROUPED, 1));
        Ok(())
    }

    /// Queues begun work or a chore. The caller must announce it. A pool that has closed drops it.
    #[inline(always)]
    pub(super) fn push_begun(
        &self,
        home: Home<'_>,
        (lane, priority): (Lane, Priority),
        job: Job,
    ) -> Pushed {
        let (queue, lane) = (self.queue(home), lane.begun());
        // Dropping it may run user code, so that is left until the lock is released.
        let mut job = Some(job);
        queue.with_intake(
            #[inline(always)]
            |intake| {
                let make = || job.take().expect("it is taken once");
                match home {
                    _ if self.is_closed.load(Relaxed) => Pushed {
                        opens_lane: false,
                        sweep_at: None,
                    },
                    Home::Group(group) => push_ranked(group, intake, (lane, priority, None), make),
                    _ => queue.push(intake, lane, None, make),
                }
            },
        )
    }

    /// Queues begun work in `home`, and announces it.
    pub(super) fn queue_begun_in(
        self: &Arc<Self>,
        home: Home<'_>,
        (lane, priority): (Lane, Priority),
        job: Job,
    ) {
        let pushed = self.push_begun(home, (lane, priority), job);
        self.announce_push(home, lane, pushed);
    }

    /// Queues begun work, beside the caller if that is a worker.
    pub(crate) fn queue_begun(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        priority: Priority,
        job: Job,
    ) {
        let lane = Lane::new(group.unwrap_or(&self.root).rules.order, priority, false);
        let near = context::with(|it| it.worker_of(self).map_or(0, |me| me.home));
        let home = Home::new(near as u16, group);
        self.queue_begun_in(home, (lane, priority), job);
        self.wake_helpers();
    }

    /// Has a worker call `chore` between two tasks, however long the queues are.
    pub(super) fn queue_chore(self: &Arc<Self>, chore: impl FnOnce() + Send + 'static) {
        let lane = Lane::new(QueuePolicy::Fifo, Priority::Lowest, false);
        let job = Job::Inline(crate::task::Inline::new(chore));
        self.queue_begun_in(Home::Due, (lane, Priority::Lowest), job);
    }

    /// Queues timed work that has fallen due. The caller holds the pool open.
    pub(crate) fn queue_due(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        terms: Option<Terms>,
        make: &mut dyn FnMut(Parts) -> Job,
    ) {
        let priority = self.policies.default_priority;
        let order = group.map_or(QueuePolicy::Fifo, |it| it.rules.order);
        let mut request = Request {
            group,
            label: Label {
                queue: Home::DUE,
                lane: Lane::new(order, priority, false),
                priority,
                is_future: false,
            },
            terms: terms.map(|it| Block::new(&self.depot, it)),
            kind: Kind::Post { is_small: false },
            expiry: None,
            has_affinity: false,
            allow_after_stop: true,
            is_follow_up: false,
        };
        _ = self.push(&mut request, BoundCheck::PastBound, true, &mut &mut *make);
    }
}

/// A job's lane and priority, and when it must start by if it can be shed.
type Destination = (Lane, Priority, Option<Instant>);

#[inline(always)]
fn push_ranked(
    group: &Node,
    intake: &mut Intake,
    (lane, priority, start_by): Destination,
    make: impl FnOnce() -> Job,
) -> Pushed {
    let has_risen = !group.rules.order.uses_priority() && group.queue.raise_rank(intake, priority);
    let mut pushed = group.queue.push(intake, lane, start_by, make);
    pushed.opens_lane |= has_risen;
    pushed
}

#[inline(never)]
fn push_nested(group: &Node, to: Destination, job: Job) -> Pushed {
    group
        .queue
        .with_intake(|intake| push_ranked(group, intake, to, || job))
}
