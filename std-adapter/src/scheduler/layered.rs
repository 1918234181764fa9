//! What a pool keeps for a [layer](crate::layer), and how a layer's waiter runs begun work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::inbox::Listener;
use super::{Home, Local, Scheduler, context};
use crate::WorkerId;
use crate::group::Node;
use crate::queue::Lanes;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Layered {
    /// Set before the threads start: the layer owns them, and none is to be replaced while it waits.
    pub(crate) is_fixed: AtomicBool,
    pub(super) listeners: Mutex<Vec<Listener>>,
}

impl Scheduler {
    #[inline]
    pub(crate) fn is_fixed(&self) -> bool {
        self.layered.is_fixed.load(Relaxed)
    }

    /// Calls `run` as the worker `id`, whose seat is reserved and whose loop has yet to begin.
    pub(crate) fn before_start(self: &Arc<Self>, id: WorkerId, run: impl FnOnce()) {
        let thread = self.current_thread();
        let worker = self.permits.with(|permits| {
            let seat = &mut permits.seats[id.index()];
            seat.thread = Some(thread);
            Arc::clone(&seat.worker)
        });
        context::be_worker(&Local::new(self, worker), run);
    }

    /// The queues of `group`, or else of the workers from `first` on, that hold begun work for any thread.
    fn begun_homes<'a>(
        &'a self,
        group: Option<&'a Arc<Node>>,
        first: usize,
    ) -> impl Iterator<Item = Home<'a>> {
        let count = group.map_or(self.queues.len(), |_| 1);
        (0..count)
            .map(move |step| Home::new(((first + step) % count) as u16, group))
            .filter(|&home| self.queue(home).holds(Lanes::BEGUN & Lanes::UNPINNED))
    }

    pub(crate) fn has_begun_work(&self, group: Option<&Arc<Node>>) -> bool {
        self.begun_homes(group, 0).next().is_some()
    }

    /// Runs one piece of the begun work of `group` inside the calling worker's task, if its caps allow.
    /// Returns whether there was one.
    pub(crate) fn help_begun(self: &Arc<Self>, group: Option<&Arc<Node>>) -> bool {
        let first = self.own_queue();
        let Some(home) = first.and_then(|first| self.begun_homes(group, first).next()) else {
            return false;
        };
        let Some(levels) = self.try_turn(group) else {
            return false;
        };
        self.in_turn(group, levels, &mut |me| {
            let popped = self.pop_oldest(home, Lanes::BEGUN & Lanes::UNPINNED);
            if let Some(group) = group {
                self.change_tree(|tree| tree.relist(group));
            }
            if let Some((me, popped)) = me.zip(popped.filter(|job| !job.is_tombstone())) {
                let rank = me.worker.rank();
                let yielded = self.run_popped(me, home, &mut { popped }, None);
                self.queue_yielded(Some(me), group, yielded);
                me.worker.note_progress(rank);
            }
        });
        true
    }
}
