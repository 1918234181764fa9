//! A thread for each worker, which parks when it is idle.

use core::time::Duration;

use crate::backlog::Backlog;
use crate::engine::{Engine, Hooks, Step};
use crate::platform::Runnable;
use crate::shared::{Shared, erase};
use crate::{Entry, Instant, Platform, StartError, ThreadSettings, WorkerId};

pub(super) type SpawnError<B> = <<B as Backlog>::Platform as Platform>::SpawnError;

impl<B: Backlog, H: Hooks<B>> Runnable for Engine<B, H> {
    fn run(&self, id: WorkerId) {
        while !self.work_as(id) {}
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// A worker's life, from one hook to the other. Returns false if its thread is to have another.
    #[inline(always)]
    fn work_as(&self, id: WorkerId) -> bool {
        let (mut worker, me) = (self.take_seat(id), self.platform().current());
        #[cfg(feature = "std")]
        self.search_if_late(&mut worker);
        self.hooks().enter(
            None,
            #[inline(always)]
            || loop {
                match self.run_one(&mut worker) {
                    Step::Ran => {}
                    Step::Idle(until) => {
                        while let timeout = self.time_to_sleep(&worker, until)
                            && timeout != Some(Duration::ZERO)
                        {
                            self.platform().park(&me, timeout);
                        }
                        self.resume(&worker);
                    }
                    Step::Closed => return,
                }
            },
        );
        #[cfg(feature = "std")]
        if worker.is_leaving() {
            return self.retire(id);
        }
        self.leave(id);
        true
    }

    /// Starts `workers` threads, with `bound` places in each queue.
    pub fn start(
        this: impl Into<Shared<Self>>,
        workers: usize,
        bound: usize,
        settings: &ThreadSettings<'_>,
    ) -> Result<(), StartError<SpawnError<B>>> {
        let this = this.into();
        this.open(workers, bound)?;
        for index in 0..workers {
            let entry = Entry::new(erase!(this.clone()), WorkerId::from_index(index));
            if let Err(error) = this.platform().spawn(settings, entry) {
                this.abandon(workers - index);
                return Err(StartError::Spawn(error));
            }
        }
        Ok(())
    }

    /// Starts a thread that is no worker, to call `body`.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn spawn_helper(
        &self,
        settings: &ThreadSettings<'_>,
        id: WorkerId,
        body: impl Fn() + Send + Sync + 'static,
    ) -> Result<(), SpawnError<B>> {
        struct Helper<F>(F);

        impl<F: Fn() + Send + Sync> Runnable for Helper<F> {
            fn run(&self, _: WorkerId) {
                self.0();
            }
        }

        let body = Shared::Counted(alloc::sync::Arc::new(Helper(body)) as _);
        self.platform().spawn(settings, Entry::new(body, id))
    }

    /// Stops, and unless the caller is a worker, blocks until the threads have ended.
    pub fn shutdown(&self) {
        self.stop();
        if self.current_worker().is_none() {
            self.wait_for_end(Instant::NEVER);
            let workers = (0..self.worker_count()).map(WorkerId::from_index);
            let threads = workers.filter_map(|worker| self.thread_of(worker));
            #[cfg(feature = "std")]
            let threads = threads.chain(self.added_threads());
            threads.for_each(|thread| self.platform().join(&thread));
        }
    }
}
