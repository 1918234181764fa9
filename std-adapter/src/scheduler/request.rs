//! Turning a call's options into a queue, a lane and terms.

use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Due, Options, Placement};

use super::{Home, Scheduler};
use crate::group::Node;
use crate::observe::Observation;
use crate::queue::Lane;
use crate::task::{Block, Budget, Label, Parts, Stamp, Task, Terms, Trailer};
use crate::{CancelToken, Instant, Priority, RejectReason};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A closure with no handle, and what there is room for beside it if it can lie inline.
    Post(Option<Trailer>),
    /// A closure with a handle.
    Submit,
    Future,
    /// It runs on its caller if it is refused, and `max_queue_delay` spares it.
    Scoped,
}

/// A task on its way to a queue.
pub(crate) struct Request<'a> {
    pub(super) group: Option<&'a Arc<Node>>,
    pub(super) label: Label,
    pub(crate) terms: Option<Block<Terms>>,
    pub(crate) stamp: Stamp,
    pub(crate) name: Option<&'static str>,
    pub(super) kind: Kind,
    pub(super) has_affinity: bool,
    pub(super) allow_after_stop: bool,
    /// Whether it was let in after a stop only because one of the pool's own tasks asked.
    pub(crate) is_follow_up: bool,
}

impl<'a> Request<'a> {
    /// With no limits.
    pub(super) fn new(group: Option<&'a Arc<Node>>, label: Label, kind: Kind) -> Self {
        Self {
            group,
            label,
            terms: None,
            stamp: Stamp::NONE,
            name: None,
            kind,
            has_affinity: false,
            allow_after_stop: false,
            is_follow_up: false,
        }
    }

    /// For passing it to a function that is not inlined, or taking it from one. Without this copy its address
    /// would escape, and the quick path could not keep it in registers.
    #[inline(always)]
    pub(crate) fn spill(mut self) -> Self {
        Self {
            terms: self.terms.take(),
            ..self
        }
    }

    #[inline]
    pub(super) fn home(&self) -> Home<'a> {
        Home::new(self.label.queue, self.group)
    }

    #[inline]
    pub(super) fn token(&self) -> Option<&CancelToken> {
        self.terms.as_ref()?.token.as_ref()
    }

    /// Whether it may still be admitted. Cancellation comes before expiry.
    pub(super) fn check(&self, now: impl FnOnce() -> Instant) -> Result<(), RejectReason> {
        match &self.terms {
            Some(terms) => terms.check(false, now),
            None if self.stamp.has_expired(now) => Err(RejectReason::Expired),
            None => Ok(()),
        }
    }

    /// As [`check`](Self::check), as of the instant at which it was made.
    #[inline]
    pub(super) fn check_new(&self) -> Result<(), RejectReason> {
        match &self.terms {
            Some(terms) => terms.check(false, || self.stamp.queued_at),
            None => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn take_parts(&mut self) -> Parts {
        (self.label, self.terms.take())
    }
}

/// The options that only terms can hold.
struct Limits<'a> {
    token: Option<CancelToken>,
    deadline: Option<Due>,
    run_budget: Option<Duration>,
    label: Option<&'static str>,
    parent: Option<&'a Task>,
}

impl Scheduler {
    /// `parent` is the task whose handle also cancels this one.
    #[inline(always)]
    pub(crate) fn request<'a>(
        &self,
        group: Option<&'a Arc<Node>>,
        options: Options,
        kind: Kind,
        parent: Option<&Task>,
    ) -> Request<'a> {
        let Options {
            priority,
            affinity,
            token,
            deadline,
            run_budget,
            allow_after_stop,
            label,
        } = options;
        let node = group.unwrap_or(&self.root);
        let priority = priority.unwrap_or(self.policies.default_priority);
        let (mut queue, mut is_pinned, mut has_affinity) = (0, false, false);
        if group.is_none() {
            let placement = self.policies.placement(affinity);
            is_pinned = self.policies.pins(placement);
            has_affinity = matches!(placement, Placement::Worker(_));
            queue = self.place(placement, is_pinned) as u16;
        }

        let delay = node.max_queue_delay().filter(|_| kind != Kind::Scoped);
        let is_stamped = delay.is_some() || self.monitor.is_some();
        let is_named = label.is_some() && self.monitor.is_some();
        let trailer = if is_named {
            Trailer::StampAndLabel
        } else {
            Trailer::Stamp
        };
        // A task whose delay is zero has expired already, which only terms are checked for.
        let fits = matches!(kind, Kind::Post(room) if room >= Some(trailer))
            && delay != Some(Duration::ZERO);
        let needs_terms = token.is_some()
            || deadline.is_some()
            || run_budget.is_some()
            || parent.is_some()
            || self.has_run_budget
            || (is_stamped && !fits);
        let mut terms = None;
        if needs_terms || Observation::may_be_needed() {
            let limits = Limits {
                token,
                deadline,
                run_budget,
                label,
                parent,
            };
            terms = self.terms(node, priority, limits, delay, needs_terms);
        }
        let stamp = match &terms {
            Some(terms) => terms.stamp,
            None if is_stamped => self.stamp(priority, delay),
            None => Stamp::NONE,
        };
        Request {
            group,
            label: Label {
                queue,
                lane: Lane::new(node.rules.order, priority, is_pinned),
                priority,
                is_future: kind == Kind::Future,
            },
            terms,
            stamp,
            name: label,
            kind,
            has_affinity,
            allow_after_stop: allow_after_stop == Some(true),
            is_follow_up: false,
        }
    }

    #[inline]
    fn stamp(&self, priority: Priority, delay: Option<Duration>) -> Stamp {
        let now = self.now();
        Stamp::new(
            now,
            delay.map_or(Instant::NEVER, |delay| now + delay),
            priority,
        )
    }

    /// `None` if they are not needed for the task's limits, and it turns out that nothing observes it.
    #[inline(never)]
    fn terms(
        &self,
        node: &Node,
        priority: Priority,
        limits: Limits<'_>,
        delay: Option<Duration>,
        are_needed: bool,
    ) -> Option<Block<Terms>> {
        self.home.expect_caller();
        let observation = Observation::if_needed(node, limits.label);
        if !are_needed && observation.is_none() {
            return None;
        }
        let budget = limits.run_budget.or(self.policies.default_run_budget());
        let has_deadline = !matches!(limits.deadline, None | Some(Due::At(Instant::NEVER)));
        let is_timed = has_deadline || delay.is_some() || self.monitor.is_some();
        let now = if is_timed { self.now() } else { Instant::NEVER };
        let deadline = match limits.deadline {
            Some(Due::In(delay)) => now + delay,
            Some(Due::At(instant)) => instant,
            None => Instant::NEVER,
        };
        let stamp = Stamp::new(
            now,
            delay.map_or(deadline, |delay| deadline.min(now + delay)),
            priority,
        );
        let terms = Terms {
            deadline,
            token: limits.token,
            parent: limits.parent.cloned(),
            budget: budget
                .filter(|&budget| budget != Duration::MAX)
                .map(Budget::new),
            ..Terms::new(stamp, limits.label)
        };
        Some(Block::new(&self.depot, terms.observed_by(observation)))
    }
}
