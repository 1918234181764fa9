//! Turning a call's options into a queue, a lane and terms.

use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Due, Options, Placement};

use super::{Home, Scheduler};
use crate::group::Node;
use crate::observe::Observation;
use crate::queue::Lane;
use crate::task::{Block, Budget, Expiry, Job, Label, Task, Terms};
use crate::{Instant, Priority};

/// What a job is made from, beside its closure.
pub(crate) type Parts = (Label, Option<Block<Terms>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A closure with no handle. It `is_small` if it fits inline together with an `Expiry`.
    Post {
        is_small: bool,
    },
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
    pub(super) terms: Option<Block<Terms>>,
    /// In place of terms, for a small post that has nothing but a `max_queue_delay`.
    pub(crate) expiry: Option<Expiry>,
    pub(super) kind: Kind,
    pub(super) has_affinity: bool,
    pub(super) allow_after_stop: bool,
    /// Whether it was let in after a stop only because one of the pool's own tasks asked.
    pub(crate) is_follow_up: bool,
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn home(&self) -> Home<'a> {
        Home::new(self.label.queue, self.group)
    }

    /// `None` if neither time nor a token can end it while it waits.
    #[inline]
    pub(super) fn start_by(&self) -> Option<Instant> {
        let expiry = match &self.terms {
            Some(terms) => terms.can_be_shed().then_some(terms.expiry),
            None => self.expiry,
        };
        expiry.map(|it| it.start_by)
    }

    #[inline]
    pub(super) fn take_parts(&mut self) -> Parts {
        (self.label, self.terms.take())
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
        let (queue, is_pinned, has_affinity) = match group {
            Some(_) => (0, false, false),
            None => {
                let placement = self.policies.placement(options.affinity);
                let is_pinned = self.policies.pins(placement);
                let has_affinity = matches!(placement, Placement::Worker(_));
                (
                    self.place(placement, is_pinned) as u16,
                    is_pinned,
                    has_affinity,
                )
            }
        };
        let delay = if kind == Kind::Scoped {
            Duration::MAX
        } else {
            node.max_queue_delay()
        };
        let allow_after_stop = options.allow_after_stop == Some(true);
        let has_terms = options.token.is_some()
            || options.deadline.is_some()
            || options.run_budget.is_some()
            || parent.is_some()
            || delay != Duration::MAX
            || self.has_terms
            || Observation::may_be_needed();
        let (terms, expiry) = match has_terms {
            true => self.terms(node, options, (kind, priority), delay, parent),
            false => (None, None),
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
            expiry,
            kind,
            has_affinity,
            allow_after_stop,
            is_follow_up: false,
        }
    }

    /// The task may turn out to need only an expiry, or nothing.
    #[inline(never)]
    fn terms(
        &self,
        node: &Node,
        options: Options,
        (kind, priority): (Kind, Priority),
        delay: Duration,
        parent: Option<&Task>,
    ) -> (Option<Block<Terms>>, Option<Expiry>) {
        self.home.expect_caller();
        let observation = Observation::if_needed(self, node, Some(priority), options.label);
        let budget = options.run_budget.or(self.policies.default_run_budget());
        let budget = budget.filter(|&it| it != Duration::MAX).map(Budget::new);
        let has_deadline = !matches!(options.deadline, None | Some(Due::At(Instant::NEVER)));
        let is_timed = has_deadline || delay != Duration::MAX || self.monitor.is_some();
        let has_limits = options.token.is_some() || parent.is_some() || budget.is_some();
        let now = if is_timed { self.now() } else { Instant::NEVER };
        if !has_deadline && !has_limits && observation.is_none() && self.monitor.is_none() {
            if delay == Duration::MAX {
                return (None, None);
            } else if kind == (Kind::Post { is_small: true }) && !delay.is_zero() {
                return (None, Some(Expiry::new(now, now + delay)));
            }
        }
        let deadline = match options.deadline {
            Some(Due::In(delay)) => now + delay,
            Some(Due::At(instant)) => instant,
            None => Instant::NEVER,
        };
        let terms = Terms {
            expiry: Expiry::new(now, deadline.min(now + delay)),
            deadline,
            parent: parent.cloned(),
            budget,
            waiting_since: now.as_nanos().into(),
            ..Terms::new(options.token, observation)
        };
        (Some(Block::new(&self.depot, terms)), None)
    }

    /// A request that could not be queued at once may have to wait, and waiting goes by its terms.
    pub(super) fn give_terms(&self, request: &mut Request<'_>) {
        if let Some(expiry) = request.expiry.take() {
            request.terms = Some(Block::new(&self.depot, Terms::expiring(expiry)));
        }
    }
}

/// Gives a closure that makes a job its type, and a place for the `inline` attribute that it needs: it
/// is also called through `dyn`, and would then be compiled once, out of line.
#[inline(always)]
pub(crate) fn maker<F: FnMut(Parts) -> Job>(make: F) -> F {
    make
}
