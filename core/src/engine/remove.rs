//! Taking waiting tasks out of turn: to cancel, clear or shed them, or to help with one.

use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, Condemn, Group, Help, Origin, QueueId, Reach, Ticket};
use crate::handle::Submitted;
use crate::task::{Fate, Notice};
use crate::{CancelToken, Instant};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Cancels a task if it is still waiting, and returns whether it was.
    pub fn cancel(&self, ticket: Ticket) -> bool {
        self.removing(|| {
            let end = |job| self.dismiss(job, Fate::CANCEL, ticket.queue());
            self.take(ticket)
                .map(|job| self.hooks.nest(ticket, job, end))
                .is_some()
        })
    }

    /// Ends a task that is condemned, or is waiting though its limits have killed it. Returns
    /// whether it did.
    pub fn end_if_dead(&self, task: &Submitted) -> bool {
        let is_dead = task.token.as_ref().is_some_and(CancelToken::is_cancelled)
            || task.deadline.has_passed(|| self.now());
        let expire = |job| self.dismiss(job, Fate::EXPIRE, task.ticket.queue());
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
                self.dismiss(job, fate, ticket.queue());
                true
            })
    }

    /// Runs a task here and now, if it is still waiting and the caller is a worker that may run it.
    pub fn help(&self, ticket: Ticket) -> Help {
        let Some(worker) = self.current_worker() else {
            return self.lend_place(ticket);
        };
        #[cfg(feature = "std")]
        if self.hooks.has_left() {
            return Help::Impossible;
        }
        let (queue, lane) = (ticket.queue(), ticket.lane());
        let mut run = |job: &mut JobOf<B>, origin: Origin<'_, _>| {
            self.made_room(Reach::Only(queue));
            self.hooks
                .helping(|| self.run_job(self.seat(worker), job, origin));
        };
        if let Some(groups) = self.backlog.groups().filter(|_| self.is_group(queue)) {
            let (mut help, mut released) = (Help::Impossible, false);
            self.hooks.enter(None, || {
                (help, released) = groups.help(ticket, Some(worker), &self.platform, &mut run)
            });
            if released {
                self.announce_work(worker);
            }
            return help;
        }
        let stolen = queue != self.queues().home(worker);
        #[cfg(feature = "std")]
        let tenure = lane.is_pinned().then(|| self.tenure(worker, queue.owner()));
        #[cfg(feature = "std")]
        let may_take = !matches!(tenure, Some(None));
        #[cfg(not(feature = "std"))]
        let may_take = !stolen || !lane.is_pinned();
        let taken = may_take.then(|| self.queues().remove(ticket));
        let Some((mut job, generation)) = taken.flatten() else {
            return Help::Impossible;
        };
        let origin = Origin {
            queue,
            group: None,
            sequence: ticket.sequence(),
            generation,
            stolen,
        };
        let priority = self
            .policies()
            .order
            .uses_priority()
            .then(|| lane.priority());
        self.hooks.enter(priority, || run(&mut job, origin));
        Help::Given
    }

    /// A group's task that runs inline must help with its own group, though it is on no worker: it
    /// may hold the only place.
    fn lend_place(&self, ticket: Ticket) -> Help {
        let queue = ticket.queue();
        let groups = self.backlog.groups().filter(|_| self.is_group(queue));
        let Some(groups) = groups.filter(|groups| groups.holds_place(queue)) else {
            return Help::Impossible;
        };
        let mut run = |job: &mut JobOf<B>, origin: Origin<'_, _>| {
            self.made_room(Reach::Only(queue));
            self.hooks.helping(|| self.run_off_worker(job, origin));
        };
        let mut help = Help::Impossible;
        // The place is only lent, so its return frees no work to announce.
        let lend = || help = groups.help(ticket, None, &self.platform, &mut run).0;
        self.removing(|| self.hooks.enter(None, lend));
        help
    }

    fn take(&self, ticket: Ticket) -> Option<JobOf<B>> {
        let job = match self
            .backlog
            .groups()
            .filter(|_| self.is_group(ticket.queue()))
        {
            Some(groups) => groups.remove(ticket)?,
            None => self.queues().remove(ticket)?.0,
        };
        self.made_room(Reach::Only(ticket.queue()));
        Some(job)
    }

    pub fn clear(&self) -> usize {
        self.clear_and(Reach::All, &mut || ())
    }

    // Running tasks are flagged after the queues are emptied, so that none slips between the two.
    pub fn cancel_all(&self) -> usize {
        self.cancel_within(None, &mut || {
            self.queues().next_generation();
            self.backlog
                .groups()
                .iter()
                .for_each(|groups| groups.flag_running());
        })
    }

    pub fn cancel_group(&self, group: &Group<B::Platform>) -> usize {
        self.cancel_within(Some(group.id()), &mut || group.next_generation())
    }

    #[inline]
    fn cancel_within(&self, group: Option<QueueId>, flag_running: &mut dyn FnMut()) -> usize {
        let reach = group.map_or(Reach::All, Reach::Only);
        #[cfg(feature = "alloc")]
        let flag_running = &mut || {
            flag_running();
            self.hooks.doom_begun(group);
        };
        let count = self.clear_and(reach, flag_running);
        #[cfg(feature = "alloc")]
        let count = count + self.hooks.end_doomed(group);
        count
    }

    /// Ends the dead tasks within `reach`, and returns whether there were any.
    pub(super) fn shed(&self, reach: Reach) -> bool {
        self.shed_and(reach, &mut || ())
    }

    /// Comes before any task can die or be condemned.
    #[inline]
    pub(super) fn expect_dead_tasks(&self) {
        if Self::LINKS_ON_USE {
            self.shed.set(&(Self::shed as _));
        }
    }

    /// As [`shed`](Self::shed), for a caller that every firmware links.
    #[inline]
    pub(crate) fn shed_if_linked(&self, reach: Reach) -> bool {
        match Self::LINKS_ON_USE {
            true => self.shed.get().is_some_and(|shed| shed(self, reach)),
            false => self.shed(reach),
        }
    }

    /// As [`shed`](Self::shed). `before_drop` is called when places are free, before each closure goes.
    pub(super) fn shed_and(&self, reach: Reach, before_drop: &mut dyn FnMut()) -> bool {
        if !self.may_have_dead() {
            return false;
        }
        let deadline = self.next_deadline(reach);
        let now = if deadline == Instant::NEVER {
            Instant::ZERO
        } else {
            self.now()
        };
        let once_condemned = &mut || {
            if deadline <= now {
                self.recompute_expiry();
            }
        };
        let count = self.remove_all(Condemn::Dead(reach, now), once_condemned, before_drop);
        if count > 0 {
            self.notice_idleness(|_| ());
        }
        count > 0
    }

    fn clear_and(&self, reach: Reach, once_condemned: &mut dyn FnMut()) -> usize {
        self.expect_dead_tasks();
        self.removing(|| self.remove_all(Condemn::All(reach), once_condemned, &mut || ()))
    }

    /// Everybody who may be waiting is told before any closure is dropped, since that may block.
    #[inline]
    fn remove_all(
        &self,
        which: Condemn,
        once_condemned: &mut dyn FnMut(),
        before_drop: &mut dyn FnMut(),
    ) -> usize {
        let mut batch = B::Batch::default();
        let count = self
            .backlog
            .condemn(which, &mut batch, once_condemned, &mut |notice| {
                self.deliver(notice)
            });
        if count > 0 {
            self.made_room(Reach::All);
            while let Some((queue, job, fate)) = self.backlog.next_condemned(&mut batch) {
                self.made_room(Reach::Only(queue)); // In fixed storage it has kept its place until now.
                before_drop();
                self.dismiss(job, fate, queue);
            }
        }
        count
    }

    pub fn deliver(&self, notice: Notice) {
        notice
            .deliver()
            .into_iter()
            .for_each(|waker| self.wake_task(waker));
    }
}
