//! Starting threads after a pool has started.

use alloc::sync::Arc;

use super::threads::SpawnError;
use crate::backlog::Backlog;
use crate::engine::{Engine, Hooks, ResizeError};
use crate::platform::Runnable;
use crate::shared::Shared;
use crate::{Entry, Platform, ThreadSettings, WorkerId};

struct Newcomer<B: Backlog, H: 'static>(Arc<Engine<B, H>>);

impl<B: Backlog, H: Hooks<B>> Runnable for Newcomer<B, H> {
    fn run(&self, id: WorkerId) {
        if self.0.arrive(id) {
            self.0.run(id);
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// `count` is at least 1, and at most half of [`MAX_WORKERS`](crate::state::MAX_WORKERS).
    pub fn set_thread_count(
        self: &Arc<Self>,
        count: usize,
        settings: &ThreadSettings<'_>,
    ) -> Result<(), ResizeError<SpawnError<B>>> {
        self.resize(count, |id| self.spawn_newcomer(id, settings))
    }

    /// What [`Hooks::spawn_spare`] must call.
    pub fn spawn_spare(self: &Arc<Self>, id: WorkerId, settings: &ThreadSettings<'_>) -> bool {
        let spawned = self.spawn_newcomer(id, settings);
        spawned.inspect_err(|_| self.never_came(&[id])).is_ok()
    }

    fn spawn_newcomer(
        self: &Arc<Self>,
        id: WorkerId,
        settings: &ThreadSettings<'_>,
    ) -> Result<(), SpawnError<B>> {
        let body = Shared::Counted(Arc::new(Newcomer(Arc::clone(self))) as _);
        self.platform().spawn(settings, Entry::new(body, id))
    }
}
