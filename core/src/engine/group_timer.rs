//! Timed work that runs in a group. When it is due it enters the group's queue, as any task there.

use alloc::boxed::Box;

use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, Entrance, Group, QueueId};
use crate::shared::Shared;
use crate::state::{Due, Repeat};
use crate::task::{Ending, Fate, Job, Limits, Work};

/// Keeps a group from going while timed work is bound for it.
pub(super) type Lease<P> = Box<dyn AsRef<Group<P>> + Send>;

pub(super) struct InGroup<B: Backlog, H: 'static> {
    pub(super) job: JobOf<B>,
    pub(super) group: Lease<B::Platform>,
    pub(super) engine: Shared<Engine<B, H>>,
    /// Set while a tick of periodic work is in the queue.
    pub(super) tick: Option<Repeat>,
}

impl<B: Backlog, H: Hooks<B>> Work for InGroup<B, H> {
    const MAY_HAVE_LIMITS: bool = true;

    fn limits(&mut self) -> Option<&Limits> {
        self.job.limits()
    }

    fn end(mut self, ending: &Ending<'_>) {
        let Some(tick) = self.tick.take() else {
            return self.job.end(ending);
        };
        let engine = self.engine.clone();
        let is_cancelled = self.job.limits().is_some_and(Limits::is_cancelled);
        if is_cancelled || !engine.state.with(|state| state.timers.is_booked(tick)) {
            engine.change_timers(|state| state.timers.cancel(tick.id()));
            return self.job.end(&Ending {
                fate: Fate::CANCEL,
                ..*ending
            });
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
        let group = self.group_of((*work.group).as_ref().id());
        let (job, priority) = (&mut Some(Job::new(work)), self.policies().default_priority);
        // The caller is a worker, so the pool is open, whatever its gate says.
        let entered = group.map(|group| {
            groups.push(
                &group,
                job,
                priority,
                Entrance::Due,
                &self.platform,
                &|| Ok(()),
            )
        });
        debug_assert!(
            job.is_none(),
            "a lease keeps its group, which refuses no due work"
        );
        if let Some(Ok(pushed)) = entered
            && pushed.opened_lane
        {
            self.announce_work(QueueId::FIRST.owner());
        }
        None
    }
}
