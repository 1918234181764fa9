//! What the engine asks of the place where tasks wait.

use core::time::Duration;

use super::group::{Groups, Origin};
use super::queue::Queue;
use super::queues::{Queues, Reach};
use super::ticket::{QueueId, Ticket};
use crate::memory::Memory;
use crate::task::{Fate, Job, Notice};
use crate::{Instant, Platform, WorkerId};

/// Decides the order in which waiting tasks leave, and how quickly.
///
/// Bounds, placement and eviction are the same for all, and belong to its [`Queues`]. It runs no
/// user code, and wakes nobody.
pub trait Backlog: Sized + Send + Sync + 'static {
    type Platform: Platform;
    type Memory: Memory;
    /// Gives a job its size and alignment.
    type Buffer: 'static;
    type Queue: Queue<Item = Job<Self::Buffer>> + Send;
    /// What one worker remembers from one choice to the next.
    type Cursor<'a>;
    /// Tasks that one call has condemned, and has yet to end.
    type Batch: Default;

    /// How long a producer gives the workers that are awake to take its task, before it wakes another.
    const WAKE_DELAY: Option<Duration> = None;

    /// How long a producer that finds no room stands back, before it tries again or waits.
    const RETRY_DELAY: Option<Duration> = None;

    /// Whether a condemned task keeps its place until it is ended.
    const CONDEMNED_KEEP_PLACES: bool;

    fn queues(&self) -> &Queues<Self::Platform, Self::Queue, Self::Memory>;

    #[inline]
    fn groups(&self) -> Option<&dyn Groups<Self::Platform, Self::Buffer>> {
        None
    }

    /// A queue for a task that any worker may run. There are at least two.
    fn suggest_queue(&self) -> QueueId {
        self.queues().shortest()
    }

    /// The suggested queue was full, and `queue` had room.
    fn spilled_to(&self, _queue: QueueId) {}

    /// A queue's bound has changed.
    fn bounds_changed(&self) {}

    fn cursor(&self, worker: WorkerId) -> Self::Cursor<'_>;

    /// From now on the worker keeps the queue of `owner`, or else none, and so runs no pinned work.
    #[cfg(feature = "std")]
    fn move_cursor<'a>(&'a self, _cursor: &mut Self::Cursor<'a>, _owner: Option<WorkerId>) {}

    /// The first task in the lane of `ticket`, if that is an earlier one.
    #[cfg(feature = "std")]
    fn oldest_beside(&self, _ticket: Ticket) -> Option<Ticket> {
        None
    }

    /// Sets whether the engine has a reason of its own for [detours](Self::has_detours). It is called
    /// under a lock.
    #[cfg(feature = "std")]
    fn divert(&self, _divert: bool) {}

    /// Takes the worker's next task and calls `run` with it.
    fn next<'a>(
        &'a self,
        cursor: &mut Self::Cursor<'a>,
        platform: &Self::Platform,
        run: impl FnOnce(&mut Job<Self::Buffer>, Origin<'_, Self::Platform>),
    ) -> Next;

    /// Whether workers must call [`next_with_detours`](Self::next_with_detours) instead.
    #[inline]
    fn has_detours(&self) -> bool {
        false
    }

    /// As [`next`](Self::next), which looks at neither groups nor begun work.
    fn next_with_detours<'a>(
        &'a self,
        cursor: &mut Self::Cursor<'a>,
        platform: &Self::Platform,
        run: impl FnOnce(&mut Job<Self::Buffer>, Origin<'_, Self::Platform>),
    ) -> Next {
        self.next(cursor, platform, run)
    }

    /// Whether a task waits that any worker may run. Takes no lock.
    fn has_shared_work(&self) -> bool;

    /// Whether work that has begun waits beside the queue of `worker`, or else of any. Takes no lock.
    #[inline]
    fn has_begun_work(&self, _worker: Option<WorkerId>) -> bool {
        false
    }

    /// How much of that work counts as pending.
    #[inline]
    fn pending_polls(&self) -> usize {
        0
    }

    /// Takes tasks out of the running order, and passes on each one's notice. They stay where
    /// [`reclaim`](Self::reclaim) finds them, since ending one may wait for the end of another.
    /// Calls `once_condemned` as soon as the last has left, and returns how many there were.
    fn condemn(
        &self,
        which: Condemn,
        batch: &mut Self::Batch,
        once_condemned: &mut dyn FnMut(),
        notify: &mut dyn FnMut(Notice),
    ) -> usize;

    /// Takes out a task of `batch` that nobody has reclaimed.
    fn next_condemned(&self, batch: &mut Self::Batch)
    -> Option<(QueueId, Job<Self::Buffer>, Fate)>;

    /// False only if [`reclaim`](Self::reclaim) would find nothing. Every waiter asks, so it is quick.
    fn is_condemned(&self, ticket: Ticket) -> bool;

    /// Takes out one task, if it is condemned and has yet to be ended.
    fn reclaim(&self, ticket: Ticket) -> Option<(Job<Self::Buffer>, Fate)>;
}

/// What came of asking for a worker's next task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Ran,
    /// And its end has let other work through, of which nobody has been told.
    RanAndReleased,
}

/// Which tasks to condemn.
#[derive(Clone, Copy)]
pub enum Condemn {
    /// All that are waiting now. Their fate is [`Fate::CANCEL`].
    All(Reach),
    /// Those whose token is cancelled, or whose deadline is not after this instant. Their fate is
    /// [`Fate::EXPIRE`].
    Dead(Reach, Instant),
}
