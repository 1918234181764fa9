//! The backlog of the static scheduler: a few fixed queues, all of which a worker looks at.

use super::fixed_queue::{Condemned, FixedQueue};
use super::group::Origin;
use super::lane::Lanes;
use super::queue::{Queue, Queued};
use super::queues::Queues;
use super::seam::{Backlog, Condemn, Next};
use super::ticket::{QueueId, Ticket};
use crate::memory::Fixed;
use crate::policies::Policies;
use crate::state::Room;
use crate::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use crate::sync::{array, const_fn};
use crate::task::{Fate, Job, Notice};
use crate::{Platform, Priority, WorkerId};

const PRIORITIES: usize = Priority::ALL.len();

type QueueOf<P, B, const CAPACITY: usize> = FixedQueue<<P as Platform>::Lock, Job<B>, CAPACITY>;

pub(crate) struct FixedBacklog<
    P: Platform,
    B,
    const WORKERS: usize,
    const CAPACITY: usize,
    const TIMERS: usize,
> {
    queues: Queues<P, QueueOf<P, B, CAPACITY>, Fixed<WORKERS, TIMERS>>,
    /// For each priority, the queue that is next to be served in rotation. A race only repeats one.
    rotation: [AtomicUsize; PRIORITIES],
}

/// At each priority a worker alternates between its own queue and the next in rotation, so that no
/// queue is stranded behind a long task.
pub(crate) struct Cursor {
    home: QueueId,
    /// The priorities at which its own queue had the last turn.
    rotates_next: [bool; PRIORITIES],
}

impl<P: Platform, B: 'static, const WORKERS: usize, const CAPACITY: usize, const TIMERS: usize>
    FixedBacklog<P, B, WORKERS, CAPACITY, TIMERS>
{
    const_fn! {
        pub(crate) fn new(policies: Policies) -> Self {
            Self {
                queues: Queues::new(policies, array![(FixedQueue::new(0), Room::new()); WORKERS]),
                rotation: array![AtomicUsize::new(0); PRIORITIES],
            }
        }
    }

    fn pick(
        &self,
        cursor: &mut Cursor,
        into: &mut Option<Queued<Job<B>>>,
    ) -> Option<Origin<'_, P>> {
        loop {
            let (queue, lanes) = self.choose(cursor)?;
            let (order, stamp) = (self.queues.policies().order, || self.queues.generation());
            // It fails only if somebody else has taken the task, which is progress.
            if let Some((_, generation)) = self.queues.get(queue).pop(order, lanes, into, stamp) {
                let sequence = into.as_ref()?.sequence;
                return Some(Origin {
                    queue,
                    group: None,
                    sequence,
                    generation,
                    stolen: WORKERS > 1 && queue != cursor.home,
                });
            }
        }
    }

    /// A queue with the most urgent task that this worker may run, and the lanes to take from.
    fn choose(&self, cursor: &mut Cursor) -> Option<(QueueId, Lanes)> {
        if WORKERS == 1 {
            let queue = QueueId::FIRST;
            return (!self.queues.get(queue).occupied().is_empty()).then_some((queue, Lanes::ALL));
        }
        let home = cursor.home;
        let abroad = if self.queues.policies().lets_workers_steal() {
            Lanes::UNPINNED
        } else {
            Lanes::NONE
        };
        let allowed = |queue| if queue == home { Lanes::ALL } else { abroad };
        let offer = |queue| self.queues.get(queue).occupied() & allowed(queue);

        let all = (0..WORKERS).map(QueueId::new);
        let priority = all
            .fold(Lanes::NONE, |lanes, queue| lanes | offer(queue))
            .highest()?;
        let wanted = Lanes::at_least(priority);
        let rotates = &mut cursor.rotates_next[priority as usize];
        *rotates = !*rotates;
        let mut queue = home;
        if !*rotates || (offer(home) & wanted).is_empty() {
            let next = &self.rotation[priority as usize];
            let first = QueueId::new(next.load(Relaxed));
            let mut all = (0..WORKERS).map(|steps| first.advance(steps, WORKERS));
            queue = all
                .find(|&queue| !(offer(queue) & wanted).is_empty())
                .unwrap_or(home);
            next.store(queue.advance(1, WORKERS).index(), Relaxed);
        }
        Some((queue, allowed(queue) & wanted))
    }
}

impl<P: Platform, B: 'static, const WORKERS: usize, const CAPACITY: usize, const TIMERS: usize>
    Backlog for FixedBacklog<P, B, WORKERS, CAPACITY, TIMERS>
{
    type Platform = P;
    type Memory = Fixed<WORKERS, TIMERS>;
    type Buffer = B;
    type Queue = QueueOf<P, B, CAPACITY>;
    type Cursor<'a> = Cursor;
    /// Condemned tasks stay in their queues, so this is only the first that may still hold one.
    type Batch = QueueId;

    const CONDEMNED_KEEP_PLACES: bool = true;

    #[inline]
    fn queues(&self) -> &Queues<P, Self::Queue, Self::Memory> {
        &self.queues
    }

    fn cursor(&self, worker: WorkerId) -> Cursor {
        Cursor {
            home: self.queues.home(worker),
            rotates_next: [false; PRIORITIES],
        }
    }

    #[inline]
    fn next(
        &self,
        cursor: &mut Cursor,
        _: &P,
        run: impl FnOnce(&mut Job<B>, Origin<'_, P>),
    ) -> Next {
        let mut picked = None;
        let (Some(origin), Some(task)) = (self.pick(cursor, &mut picked), &mut picked) else {
            return Next::Nothing;
        };
        run(&mut task.item, origin);
        Next::Ran
    }

    fn has_shared_work(&self) -> bool {
        self.queues.hold(Lanes::UNPINNED)
    }

    /// One task for each critical section.
    #[inline]
    fn condemn(
        &self,
        which: Condemn,
        _: &mut QueueId,
        once_condemned: &mut dyn FnMut(),
        notify: &mut dyn FnMut(Notice),
    ) -> usize {
        let (Condemn::All(reach) | Condemn::Dead(reach, _)) = which;
        let mut count = 0;
        for queue in self.queues.ids(reach).map(|queue| self.queues.get(queue)) {
            let mut tell = |notice: Option<Notice>| {
                count += 1;
                notice.into_iter().for_each(&mut *notify);
            };
            if let Condemn::Dead(_, now) = which {
                queue.condemn_dead(now, Job::notice).for_each(tell);
            } else {
                // A notice may call a waker, which may submit more. That is not ours to clear.
                let accepted = queue.accepted();
                while let Some(notice) = queue.condemn_older(accepted, Job::notice) {
                    tell(notice);
                }
            }
            // Those that others have condemned still hold their places, so a shed ends them too.
            count += usize::from(matches!(which, Condemn::Dead(..)) && queue.has_condemned());
        }
        once_condemned();
        count
    }

    fn next_condemned(&self, queue: &mut QueueId) -> Option<(QueueId, Job<B>, Fate)> {
        while queue.index() < WORKERS {
            if let Some((job, list)) = self.queues.get(*queue).take_condemned(None) {
                return Some((*queue, job, fate_in(list)));
            }
            *queue = QueueId::new(queue.index() + 1);
        }
        None
    }

    fn is_condemned(&self, ticket: Ticket) -> bool {
        let queue = self.queues.every().nth(ticket.queue().index());
        queue.is_some_and(FixedQueue::has_condemned)
    }

    fn reclaim(&self, ticket: Ticket) -> Option<(Job<B>, Fate)> {
        let queue = self.queues.every().nth(ticket.queue().index())?;
        let (job, list) = queue.take_condemned(Some(ticket.sequence()))?;
        Some((job, fate_in(list)))
    }
}

fn fate_in(list: Condemned) -> Fate {
    match list {
        Condemned::Cleared => Fate::CANCEL,
        Condemned::Dead => Fate::EXPIRE,
    }
}
