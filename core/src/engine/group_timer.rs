//! Timed work that runs in a group. When it is due it enters the group's queue, as any task there.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::mem;

use super::hooks::Hooks;
use super::parts::{Engine, JobOf, LockOf};
use crate::backlog::{Backlog, Entrance, Group, Lane, QueueId, Ticket};
use crate::shared::Shared;
use crate::state::{Due, Repeat, TimerId};
use crate::sync::Mutex;
use crate::task::{Ending, Fate, Job, Limits, Work};
use crate::timer::CancelTimer;

/// Keeps a group from going while timed work is bound for it.
pub(super) type Lease<P> = Box<dyn AsRef<Group<P>> + Send>;

pub(super) struct InGroup<B: Backlog, H: 'static> {
    pub(super) job: JobOf<B>,
    pub(super) group: Lease<B::Platform>,
    pub(super) tracker: Arc<Tracker<B, H>>,
    /// Set while a tick of periodic work is in the queue.
    pub(super) tick: Option<Repeat>,
}

/// Lets a `Timer` reach work that has left the timers for its group's queue.
pub(super) struct Tracker<B: Backlog, H: 'static> {
    engine: Shared<Engine<B, H>>,
    stage: Mutex<LockOf<B>, Stage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Scheduled,
    Queued(Ticket),
    /// Periodic work stays booked meanwhile. The ticket of a tick that has run finds nothing.
    Ticking(Ticket),
    /// It has been cancelled, or has begun its only run.
    Over,
}

impl<B: Backlog, H: Hooks<B>> Tracker<B, H> {
    pub(super) fn new(engine: Shared<Engine<B, H>>) -> Arc<Self> {
        let stage = Mutex::new(Stage::Scheduled);
        Arc::new(Self { engine, stage })
    }

    /// Returns the stage that it was in.
    fn close(&self) -> Stage {
        self.stage.with(|stage| mem::replace(stage, Stage::Over))
    }

    /// Returns false if it is over already.
    fn note_queued(&self, ticket: Ticket, tick: Option<Repeat>) -> bool {
        self.stage.with(|stage| {
            *stage = match (*stage, tick) {
                (Stage::Over, _) => return false,
                (Stage::Ticking(later), _) if later.sequence() > ticket.sequence() => *stage,
                (_, Some(_)) => Stage::Ticking(ticket),
                (_, None) => Stage::Queued(ticket),
            };
            true
        })
    }
}

impl<B: Backlog, H: Hooks<B>> CancelTimer for Tracker<B, H> {
    fn cancel_timer(&self, id: TimerId) -> bool {
        let stage = self.close();
        let was_booked = self.engine.cancel_timer(id);
        if let Stage::Queued(ticket) | Stage::Ticking(ticket) = stage {
            self.engine.cancel(ticket);
        }
        match stage {
            Stage::Scheduled | Stage::Queued(_) => true,
            Stage::Ticking(_) => was_booked,
            Stage::Over => false,
        }
    }
}

impl<B: Backlog, H: Hooks<B>> Work for InGroup<B, H> {
    const MAY_HAVE_LIMITS: bool = true;

    fn limits(&mut self) -> Option<&Limits> {
        self.job.limits()
    }

    fn end(mut self, ending: &Ending<'_>) {
        let cancelled = Ending {
            fate: Fate::CANCEL,
            ..*ending
        };
        let Some(tick) = self.tick.take() else {
            let is_cancelled = self.tracker.close() == Stage::Over;
            return self.job.end(if is_cancelled { &cancelled } else { ending });
        };
        let engine = self.tracker.engine.clone();
        let is_cancelled = self.job.limits().is_some_and(Limits::is_cancelled);
        if is_cancelled || !engine.state.with(|state| state.timers.is_booked(tick)) {
            engine.change_timers(|state| state.timers.cancel(tick.id()));
            self.tracker.close();
            return self.job.end(&cancelled);
        }
        // A tick that is cleared or evicted is lost, and the series goes on.
        self.job.repeat(ending);
        engine.dismiss_timed(engine.book_next_tick(Job::new(self), tick));
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Gives `due` back, unless it is bound for a group.
    pub(super) fn send_to_group(&self, due: Due<JobOf<B>>) -> Option<Due<JobOf<B>>> {
        let (groups, job, tick) = match (self.backlog.groups(), due) {
            (Some(groups), Due::Once(job)) => (groups, job, None),
            (Some(groups), Due::Periodic(job, tick)) => (groups, job, Some(tick)),
            (_, due) => return Some(due),
        };
        let work = match (job.downcast::<InGroup<B, H>>(), tick) {
            (Ok(work), _) => InGroup { tick, ..work },
            (Err(job), None) => return Some(Due::Once(job)),
            (Err(job), Some(tick)) => return Some(Due::Periodic(job, tick)),
        };
        let (id, tracker) = ((*work.group).as_ref().id(), Arc::clone(&work.tracker));
        let (job, priority) = (&mut Some(Job::new(work)), self.policies().default_priority);
        let entered = self.group_of(id).and_then(|group| {
            // The caller is a worker, so the pool is open, whatever its gate says.
            let open = &|| Ok(());
            let pushed = groups.push(&group, job, priority, Entrance::Due, &self.platform, open);
            Some((
                Lane::new(group.policies().order, priority, false),
                pushed.ok()?,
            ))
        });
        let Some((lane, pushed)) = entered else {
            unreachable!("a lease keeps its group, which refuses no due work")
        };
        if pushed.opened_lane {
            self.announce_work(QueueId::FIRST.owner());
        }
        let ticket = Ticket::new(id, lane, pushed.sequence);
        if !tracker.note_queued(ticket, tick) {
            self.cancel(ticket);
        }
        None
    }
}
