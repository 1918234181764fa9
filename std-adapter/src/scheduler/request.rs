//! Turning a call's options into a queue, a lane and terms.

use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Due, Options, Placement};

use super::{Home, Scheduler};
use crate::group::{Node, finite};
use crate::observe::Observation;
use crate::queue::Lane;
use crate::task::{Block, Budget, Parts, Route, Stamp, Task, Terms, Trailer};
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
    pub(super) route: Route,
    pub(crate) terms: Option<Block<Terms>>,
    pub(crate) stamp: Stamp,
    pub(crate) label: Option<&'static str>,
    pub(super) kind: Kind,
    pub(super) has_affinity: bool,
    pub(super) allow_after_stop: bool,
    /// Whether it was let in after a stop only because one of the pool's own tasks asked.
    pub(crate) is_follow_up: bool,
}

impl<'a> Request<'a> {
    /// With no limits.
    pub(super) fn new(group: Option<&'a Arc<Node>>, route: Route, kind: Kind) -> Self {
        Self {
            group,
            route,
            terms: None,
            stamp: Stamp::NONE,
            label: None,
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
        Home::new(self.route.queue, self.group)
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
        (self.route, self.terms.take())
    }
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
        let node = group.unwrap_or(&self.root);
        let priority = options.priority.unwrap_or(self.policies.default_priority);
        let (mut queue, mut is_pinned, mut has_affinity) = (0, false, false);
        if group.is_none() {
            let placement = self.policies.placement(options.affinity);
            is_pinned = self.policies.pins(placement);
            has_affinity = matches!(placement, Placement::Worker(_));
            queue = self.place(placement, is_pinned) as u16;
        }

        let delay = node.max_queue_delay().filter(|_| kind != Kind::Scoped);
        let is_stamped = delay.is_some() || self.monitor.is_some();
        let has_label = options.label.is_some() && self.monitor.is_some();
        let trailer = if has_label {
            Trailer::StampAndLabel
        } else {
            Trailer::Stamp
        };
        // A task whose delay is zero has expired already, which only terms are checked for.
        let fits = matches!(kind, Kind::Post(room) if room >= Some(trailer))
            && delay != Some(Duration::ZERO);
        let needs_terms = options.token.is_some()
            || options.deadline.is_some()
            || options.run_budget.is_some()
            || parent.is_some()
            || self.has_run_budget
            || (is_stamped && !fits);
        let (label, allow_after_stop) = (options.label, options.allow_after_stop == Some(true));
        let mut terms = None;
        if needs_terms || Observation::may_be_needed() {
            // A copy, for the same reason as in `spill`.
            let options = Options { ..options };
            terms = self.terms(node, options, parent, delay, needs_terms);
        }
        let stamp = match &terms {
            Some(terms) => terms.stamp,
            None if is_stamped => stamp(self.now(), delay, Instant::NEVER, priority),
            None => Stamp::NONE,
        };
        let route = Route {
            queue,
            lane: Lane::new(node.rules.order, priority, is_pinned),
            priority,
            is_future: kind == Kind::Future,
        };
        Request {
            terms,
            stamp,
            label,
            has_affinity,
            allow_after_stop,
            ..Request::new(group, route, kind)
        }
    }

    /// `None` if they are not needed for the task's limits, and it turns out that nothing observes it.
    #[inline(never)]
    fn terms(
        &self,
        node: &Node,
        options: Options,
        parent: Option<&Task>,
        delay: Option<Duration>,
        are_needed: bool,
    ) -> Option<Block<Terms>> {
        self.home.expect_caller();
        let observation = Observation::if_needed(node, options.label);
        if !are_needed && observation.is_none() {
            return None;
        }
        let budget = options.run_budget.or(self.policies.default_run_budget());
        let has_deadline = !matches!(options.deadline, None | Some(Due::At(Instant::NEVER)));
        let is_timed = has_deadline || delay.is_some() || self.monitor.is_some();
        let now = if is_timed { self.now() } else { Instant::NEVER };
        let deadline = match options.deadline {
            Some(Due::In(delay)) => now + delay,
            Some(Due::At(instant)) => instant,
            None => Instant::NEVER,
        };
        let priority = options.priority.unwrap_or(self.policies.default_priority);
        let terms = Terms {
            deadline,
            token: options.token,
            parent: parent.cloned(),
            budget: budget.and_then(finite).map(Budget::new),
            ..Terms::new(stamp(now, delay, deadline, priority), options.label)
        };
        Some(Block::new(&self.depot, terms.observed_by(observation)))
    }
}

/// For a task that is submitted `now`, and must start within `delay` and by `deadline`.
#[inline]
fn stamp(now: Instant, delay: Option<Duration>, deadline: Instant, priority: Priority) -> Stamp {
    let start_by = delay.map_or(deadline, |delay| deadline.min(now + delay));
    Stamp::new(now, start_by, priority)
}
