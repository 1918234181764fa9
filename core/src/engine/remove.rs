//! Taking waiting tasks out of turn: to cancel, clear or shed them, or to help with one.

use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, Condemn, Generation, Origin, Reach, Ticket};
use crate::handle::Submitted;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::Fate;
use crate::{CancelToken, Instant};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Cancels a task if it is still waiting, and returns whether it was.
    pub fn cancel(&self, ticket: Ticket) -> bool {
        self.removing(|| {
            let end = |job| self.dismiss(job, Fate::CANCEL, Some(ticket.queue()));
            self.take(ticket)
                .map(|(job, _)| self.hooks.nest(ticket, job, end))
                .is_some()
        })
    }

    /// Ends a task that is condemned, or is waiting though its limits have killed it. Returns
    /// whether it did.
    pub fn end_if_dead(&self, task: &Submitted) -> bool {
        let is_dead = task.token.as_ref().is_some_and(CancelToken::is_cancelled)
            || task.deadline.has_passed(|| self.now());
        let expire = |(job, _)| self.dismiss(job, Fate::EXPIRE, Some(task.ticket.queue()));
        (is_dead && self.removing(|| self.take(task.ticket).map(expire).is_some()))
            || self.reclaim(task.ticket)
    }

    /// Ends a task that is condemned, ahead of its turn. Returns whether it did.
    pub fn reclaim(&self, ticket: Ticket) -> bool {
        self.backlog.is_condemned(ticket)
            && self.removing(|| {
                let Some((job, fate)) = self.backlog.reclaim(ticket) else {
                    return false;
                };
                self.made_room(Reach::Only(ticket.queue()));
                self.dismiss(job, fate, Some(ticket.queue()));
                true
            })
    }

    /// Runs a task here and now, if it is still waiting and the caller is a worker that may run
    /// it. Returns whether it did.
    pub fn help(&self, ticket: Ticket) -> bool {
        let Some(worker) = self.current_worker() else {
            return false;
        };
        let stolen = ticket.queue() != self.queues().home(worker);
        if stolen && ticket.lane().is_pinned() {
            return false;
        }
        let Some((mut job, generation)) = self.take(ticket) else {
            return false;
        };
        let origin = Origin {
            queue: ticket.queue(),
            sequence: ticket.sequence(),
            generation,
            stolen,
        };
        self.hooks
            .helping(|| self.run_job(self.seat(worker), &mut job, origin));
        true
    }

    fn take(&self, ticket: Ticket) -> Option<(JobOf<B>, Generation)> {
        let taken = self.queues().remove(ticket)?;
        self.made_room(Reach::Only(ticket.queue()));
        Some(taken)
    }

    pub fn clear(&self) -> usize {
        self.removing(|| self.remove_all(Condemn::All, || ()))
    }

    pub fn cancel_all(&self) -> usize {
        // After the queues are emptied, so no task slips between being cleared and being flagged.
        self.removing(|| self.remove_all(Condemn::All, || self.queues().next_generation()))
    }

    /// Ends the dead tasks within `reach`, and returns whether there were any.
    pub(super) fn shed(&self, reach: Reach) -> bool {
        if !self.limits_used.load(Relaxed) {
            return false;
        }
        let deadline = self.queues().next_deadline(reach);
        let now = if deadline == Instant::NEVER {
            Instant::ZERO
        } else {
            self.now()
        };
        let count = self.remove_all(Condemn::Dead(reach, now), || {
            if deadline <= now {
                self.recompute_expiry();
            }
        });
        if count > 0 {
            self.notice_idleness(|_| ());
        }
        count > 0
    }

    /// Everybody who may be waiting is told before any closure is dropped, since that may block.
    #[inline]
    fn remove_all(&self, which: Condemn, once_condemned: impl FnOnce()) -> usize {
        let mut batch = B::Batch::default();
        let count = self.backlog.condemn(which, &mut batch, &mut |notice| {
            notice
                .deliver()
                .into_iter()
                .for_each(|waker| self.wake_task(waker));
        });
        once_condemned();
        if count > 0 {
            self.end_batch(&mut batch);
        }
        count
    }

    fn end_batch(&self, batch: &mut B::Batch) {
        self.made_room(Reach::All);
        while let Some((queue, job, fate)) = self.backlog.next_condemned(batch) {
            self.made_room(Reach::Only(queue)); // In fixed storage it has kept its place until now.
            self.dismiss(job, fate, Some(queue));
        }
    }
}
