//! Where a task enters, and producers wait: some of the workers' queues, or one group.

use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Group, Queue, QueueId, Reach};
use crate::shared::Shared;
use crate::state::Room;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Instant, Platform};

pub(super) enum Inlet<'a, P: Platform> {
    Queues(Reach),
    Group(&'a Group<P>),
}

impl<P: Platform> Clone for Inlet<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Inlet<'_, P> {}

impl<P: Platform> Inlet<'_, P> {
    pub(super) fn reach(self) -> Reach {
        match self {
            Self::Queues(reach) => reach,
            Self::Group(group) => Reach::Only(group.id()),
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    #[inline]
    pub(super) fn is_group(&self, queue: QueueId) -> bool {
        self.backlog.groups().is_some() && queue >= QueueId::first_group(self.seats.as_ref().len())
    }

    pub(super) fn group_of(&self, queue: QueueId) -> Option<Shared<Group<B::Platform>>> {
        self.backlog
            .groups()
            .filter(|_| self.is_group(queue))?
            .get(queue)
    }

    pub(super) fn room<'a>(&'a self, inlet: Inlet<'a, B::Platform>) -> &'a Room<B::Platform> {
        match inlet {
            Inlet::Queues(reach) => self.queues().room(reach),
            Inlet::Group(group) => &group.room,
        }
    }

    /// Whether more than `places` are free.
    pub(super) fn has_more_free(&self, inlet: Inlet<'_, B::Platform>, places: usize) -> bool {
        match inlet {
            Inlet::Queues(reach) => self.queues().has_more_free(reach, places),
            Inlet::Group(group) => self
                .backlog
                .groups()
                .is_some_and(|all| all.free_places(group.id()) > places),
        }
    }

    /// False only if a shed would find nothing.
    pub(super) fn may_have_dead(&self) -> bool {
        self.limits_used.load(Relaxed) || self.is_clearing()
    }

    /// Whether tasks that somebody has condemned may still be taking up places.
    fn is_clearing(&self) -> bool {
        B::CONDEMNED_KEEP_PLACES && !self.removers.is_empty()
    }

    /// Whether a task there may have died, or may yet, with no further word to its producers.
    pub(super) fn needs_watching(&self, inlet: Inlet<'_, B::Platform>) -> bool {
        let queues = self.queues();
        self.is_clearing()
            || self.limits_used.load(Relaxed)
                && match inlet {
                    Inlet::Queues(reach) => {
                        queues.ids(reach).any(|id| queues.get(id).needs_watching())
                    }
                    Inlet::Group(group) => self
                        .backlog
                        .groups()
                        .is_some_and(|all| all.needs_watching(group.id())),
                }
    }

    /// No task within `reach`, groups included, has an earlier deadline.
    pub(super) fn next_deadline(&self, reach: Reach) -> Instant {
        let of_groups = |id| {
            self.backlog
                .groups()
                .map_or(Instant::NEVER, |all| all.next_deadline(id))
        };
        match reach {
            Reach::Only(queue) if self.is_group(queue) => of_groups(Some(queue)),
            Reach::Only(_) => self.queues().next_deadline(reach),
            Reach::All => self.queues().next_deadline(reach).min(of_groups(None)),
        }
    }

    /// Calls `f` with each inlet that leads to a queue within `reach`, and may have producers waiting.
    pub(super) fn for_each_inlet(&self, reach: Reach, f: impl Fn(Inlet<'_, B::Platform>)) {
        if let Reach::Only(queue) = reach
            && self.is_group(queue)
        {
            return self
                .group_of(queue)
                .iter()
                .for_each(|group| f(Inlet::Group(group)));
        }
        let reaches = self
            .queues()
            .ids(reach)
            .map(Reach::Only)
            .chain([Reach::All]);
        reaches.map(Inlet::Queues).for_each(&f);
        if let (Reach::All, Some(groups)) = (reach, self.backlog.groups()) {
            let mut next = QueueId::FIRST;
            while let Some(group) = groups.next_with_waiters(next) {
                next = QueueId::new(group.id().index() + 1);
                f(Inlet::Group(&group));
            }
        }
    }
}
