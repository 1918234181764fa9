//! Getting a job into a queue.

use super::arrival::Request;
use super::hooks::Hooks;
use super::parts::Engine;
use crate::RejectReason;
use crate::backlog::{Admitted, Backlog, Entrance, Group, Queue, QueueId, Ticket};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Checks the task's limits, then tries each queue that it may enter, once.
    #[inline(always)]
    pub(super) fn enqueue(&self, request: &mut Request<'_, B>) -> Result<Ticket, RejectReason> {
        if request.needs_checks {
            return self.check_and_push(request);
        }
        self.push(request, false)
    }

    #[inline(never)]
    fn check_and_push(&self, request: &mut Request<'_, B>) -> Result<Ticket, RejectReason> {
        self.check_limits(request)?;
        self.through_gate(request.allow_after_stop, |holds_open| {
            match request.target.group {
                Some(group) => {
                    let entrance = if request.target.is_scoped {
                        Entrance::Scoped
                    } else {
                        Entrance::Ordinary
                    };
                    self.push_to_group(group, request, entrance, holds_open)
                }
                None => self.push(request, holds_open),
            }
        })
    }

    /// Leaves in `request` the job that was evicted, if one was.
    #[inline(always)]
    pub(super) fn push_to_group(
        &self,
        group: &Group<B::Platform>,
        request: &mut Request<'_, B>,
        entrance: Entrance,
        holds_open: bool,
    ) -> Result<Ticket, RejectReason> {
        let groups = self.backlog.groups().ok_or(RejectReason::Stopped)?;
        let gate = &|| self.gate.check(holds_open);
        let pushed = groups.push(
            group,
            &mut request.job,
            request.priority,
            entrance,
            &self.platform,
            gate,
        )?;
        let (queue, lane) = (group.id(), request.route.lane());
        Ok(self.announce(Admitted {
            queue,
            lane,
            pushed,
        }))
    }

    #[inline(always)]
    fn push(&self, request: &mut Request<'_, B>, holds_open: bool) -> Result<Ticket, RejectReason> {
        match self.push_to_first(request, holds_open) {
            Err(RejectReason::QueueFull) if !Self::IS_POLLED => self.spill(request, holds_open),
            admission => admission,
        }
    }

    #[inline(never)]
    fn push_to_first(
        &self,
        request: &mut Request<'_, B>,
        holds_open: bool,
    ) -> Result<Ticket, RejectReason> {
        let Some(queue) = self.first_queue(request) else {
            return self.gate.check(false).and(Err(RejectReason::NotStarted));
        };
        let (lane, gate) = (request.route.lane(), || self.gate.check(holds_open));
        let pushed = self
            .queues()
            .get(queue)
            .push(&mut request.job, lane, gate)?;
        Ok(self.announce(Admitted {
            queue,
            lane,
            pushed,
        }))
    }

    #[cold]
    #[inline(never)]
    fn spill(
        &self,
        request: &mut Request<'_, B>,
        holds_open: bool,
    ) -> Result<Ticket, RejectReason> {
        let chosen = request.route;
        for alternative in self.queues().alternatives(chosen) {
            request.route = alternative;
            let admission = self.push_to_first(request, holds_open);
            request.route = chosen;
            if admission != Err(RejectReason::QueueFull) {
                return admission.inspect(|ticket| self.backlog.spilled_to(ticket.queue()));
            }
        }
        Err(RejectReason::QueueFull)
    }

    /// The worker's queue that the task tries first, or `None` before the start.
    #[inline(always)]
    pub(super) fn first_queue(&self, request: &mut Request<'_, B>) -> Option<QueueId> {
        if Self::IS_POLLED {
            return Some(QueueId::FIRST);
        }
        self.queues()
            .choose(&mut request.route, || self.backlog.suggest_queue())
    }

    /// Tells whoever must know of a task that has entered its queue.
    #[inline(always)]
    pub(super) fn announce(
        &self,
        Admitted {
            queue,
            lane,
            pushed,
        }: Admitted,
    ) -> Ticket {
        if pushed.opened_lane {
            if lane.is_pinned() {
                self.announce_work_for(queue.owner());
            } else {
                self.announce_work(queue.owner());
            }
        }
        if pushed.lowered_deadline
            && let Some(duties) = self.clock_duties.get()
        {
            (duties.note_deadline)(self, queue);
        }
        Ticket::new(queue, lane, pushed.sequence)
    }

    /// Calls `push`, telling it whether it may ignore a stop. It may if the task is allowed in after
    /// one and the pool has not closed, which it then cannot do until `push` returns.
    #[inline(always)]
    pub(super) fn through_gate<R>(
        &self,
        allow_after_stop: bool,
        push: impl FnOnce(bool) -> R,
    ) -> R {
        let holds_open = allow_after_stop && self.hold_open();
        let pushed = push(holds_open);
        if holds_open {
            self.let_close();
        }
        pushed
    }

    #[cold]
    fn hold_open(&self) -> bool {
        self.state.with(|state| state.lifecycle.hold_open())
    }

    #[cold]
    fn let_close(&self) {
        self.notice_idleness(|state| state.lifecycle.let_close());
    }
}
