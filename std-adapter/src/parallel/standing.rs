//! Where a caller stands to a spawner: inside its pool and group, or outside.

use std::ptr;

use millpond_core::internal::{Defaults, QueueId};

use crate::backlog::Footing;
use crate::fork::{self, Heritage, Role};
use crate::{CancelToken, Platform, Priority, Spawner, current};

impl<P: Platform> Spawner<P> {
    /// Whether the caller may run this spawner's work itself: it is a worker, and holds a place in the
    /// group if there is one.
    pub(crate) fn is_at_work(&self) -> bool {
        self.engine.current_worker().is_some() && current::with(|task| self.is_home_of(task))
    }

    /// Whether the caller runs this spawner's waiting tasks itself, when it waits for them.
    pub(crate) fn may_help(&self) -> bool {
        let holds_place = |group| current::is_within(self.engine.hooks().id, group);
        self.engine.current_worker().is_some() || self.group().is_some_and(holds_place)
    }

    /// Whether its work would be no different from the running task's own forks.
    #[inline]
    pub(super) fn is_callers_own(&self) -> bool {
        let address = |token: Option<&CancelToken>| token.map_or(ptr::null(), ptr::from_ref);
        current::with(|task| {
            self.is_home_of(task)
                && address(task.and_then(|task| task.token)) == address(self.token())
                && current::priority().is_none_or(|own| own == self.priority())
        })
    }

    #[inline]
    fn is_home_of(&self, task: Option<&current::Frame<'_>>) -> bool {
        task.is_some_and(|task| task.pool == self.engine.hooks().id && task.group == self.group())
    }

    /// Calls `run`, which may offer work, with this spawner's options. The caller is in its pool and group.
    pub(super) fn forking(&self, run: &mut dyn FnMut()) {
        if fork::is_forking() && self.is_callers_own() {
            return run();
        }
        current::with_options(Some(self.priority()), self.token(), || {
            self.forking_as(Role::Task, run)
        });
    }

    pub(super) fn forking_as(&self, role: Role, run: &mut dyn FnMut()) {
        let host = self.engine.hooks();
        let heritage = Heritage::new(host.id, self.group(), Some(self.priority()), self.token());
        host.forking_as(heritage, role, run);
    }

    /// Whether the calling worker should go back to the pool before it does more of this spawner's work.
    pub(crate) fn should_give_way(&self) -> bool {
        let footing = Footing {
            priority: self.priority(),
            group: self.group(),
            pinned_to: None,
        };
        let is_wanted = |worker| self.engine.backlog().may_prefer_other_work(footing, worker);
        (self.engine.current_worker()).is_some_and(|it| is_wanted(it) || self.engine.has_due_work())
    }

    pub(super) fn without_limits(&self) -> Self {
        match self.defaults() {
            Some(defaults) => self.set(Some(defaults.without_limits()), self.lease().cloned()),
            None => self.clone(),
        }
    }

    pub(super) fn is_capped(&self) -> bool {
        (self.lease()).is_some_and(|lease| lease.layer().is_capped(lease.group.id()))
    }

    #[inline]
    fn group(&self) -> Option<QueueId> {
        self.lease().map(|lease| lease.group.id())
    }

    #[inline]
    fn priority(&self) -> Priority {
        let own = self.defaults().and_then(Defaults::priority);
        own.unwrap_or(self.engine.policies().default_priority)
    }

    #[inline]
    pub(super) fn token(&self) -> Option<&CancelToken> {
        self.defaults().and_then(Defaults::token)
    }
}
