//! Waking workers, as the idle state decides.

use super::hooks::Hooks;
use super::local::Search;
use super::parts::Engine;
use crate::backlog::Backlog;
#[cfg(feature = "std")]
use crate::backlog::QueueId;
use crate::{Platform, WorkerId};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// There is new work that any worker may do. Wakes `preferred`, or else another, if need be.
    #[inline]
    pub fn announce_work(&self, preferred: WorkerId) {
        if let Some(request_poll) = H::REQUEST_POLL {
            return request_poll(&self.platform);
        }
        if self.idle.work_appeared() && !B::WAKE_DELAY.is_some_and(|_| self.is_soon_taken()) {
            self.wake_searcher(preferred);
        }
    }

    /// There is new work for `worker` alone.
    pub fn announce_work_for(&self, worker: WorkerId) {
        if Self::IS_POLLED {
            self.announce_work(worker);
        } else if self.idle.work_appeared_for(worker) {
            self.wake(worker);
        }
        #[cfg(feature = "std")]
        if self.bulletin.notices().has_ownerless() {
            self.call_visitor(worker);
        }
    }

    /// Has somebody come for the pinned work of `owner`, if its queue has no keeper.
    #[cfg(feature = "std")]
    #[cold]
    pub(super) fn call_visitor(&self, owner: WorkerId) {
        if self.change_staff(|state| state.elastic.staff.call_visitor(owner)) {
            self.announce_work(QueueId::FIRST.owner());
        }
    }

    /// Follows the opening of a vacancy.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn offer_work(&self, preferred: WorkerId) {
        if self.idle.work_appeared() && self.has_work_for_anyone() {
            self.wake_searcher(preferred);
        }
    }

    /// Gives a worker that is just ending a task a moment to take the waiting work. A caller that
    /// answers one result with the next task would otherwise outrun it, and pay for a wake.
    #[inline(never)]
    fn is_soon_taken(&self) -> bool {
        let caller = usize::from(self.current_worker().is_some());
        if self.idle.sleeping() + caller >= self.thread_count() {
            return false;
        }
        self.platform.pause(B::WAKE_DELAY.unwrap_or_default());
        !self.has_work_for_anyone()
    }

    /// Everything that [`announce_work`](Self::announce_work) is called for.
    #[inline]
    pub(super) fn has_work_for_anyone(&self) -> bool {
        self.backlog.has_shared_work()
            || self.idle.needs_timekeeper()
            || self.producers.futures_have_turns()
            || self.wants_visitor()
    }

    /// Whether a queue whose worker has gone has pinned work.
    #[inline]
    pub(super) fn wants_visitor(&self) -> bool {
        #[cfg(feature = "std")]
        return self.bulletin.notices().has_calls();
        #[cfg(not(feature = "std"))]
        false
    }

    pub(super) fn start_searching(&self, search: &mut Search) {
        if !Self::IS_POLLED && !core::mem::replace(&mut search.is_searching, true) {
            self.idle.start_searching();
        }
    }

    /// The worker has found something to do. A searcher runs no user code.
    #[inline]
    pub(super) fn stop_searching(&self, search: &mut Search) {
        if !Self::IS_POLLED && search.is_searching {
            search.is_searching = false;
            self.hand_search_on(search.worker);
        }
    }

    #[inline(never)]
    fn hand_search_on(&self, worker: WorkerId) {
        if self.idle.stop_searching() && self.has_work_for_anyone() {
            self.wake_searcher(worker);
        }
    }

    pub(super) fn wake(&self, worker: WorkerId) {
        if self
            .state
            .with(|state| self.idle.wake(&mut state.timekeeping, worker))
        {
            self.unpark(worker);
        }
    }

    #[inline(never)]
    fn wake_searcher(&self, preferred: WorkerId) {
        let woken = self
            .state
            .with(|state| self.idle.wake_searcher(&mut state.timekeeping, preferred));
        if let Some(worker) = woken {
            self.unpark(worker);
        }
        #[cfg(feature = "std")]
        if woken.is_none() && self.idle.lacks_searcher() {
            self.call_spare();
        }
    }

    pub(super) fn unpark(&self, worker: WorkerId) {
        if let Some(thread) = self.thread_of(worker) {
            B::Platform::unpark(&thread);
        }
    }
}
