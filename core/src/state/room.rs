//! Producers that wait for room in the same queues, and whose turn it is.
//!
//! Producers sleep in order of priority and then of arrival. The first is given a turn whenever more
//! slots are free than there are turns, and only a producer with a turn tries to push. One that
//! loses its slot to a call that does not wait goes back to where it stood.

use core::pin::Pin;
use core::task::Waker;

use super::turns::{PRIORITIES, Turns};
use crate::sync::{Mutex, Rank, WaitList, Waiter, Wake, const_fn};
use crate::{Platform, Priority};

pub type Producer<'a, P> = Waiter<'a, P, PRIORITIES>;

/// Rooms come and go with their queues, so each has a lock of its own.
pub struct Room<P: Platform> {
    /// Held round every change to `sleepers` that gives or takes a turn.
    turns: Mutex<P::Lock, Turns>,
    sleepers: WaitList<P, PRIORITIES>,
}

/// A turn that has just been given.
pub struct Grant<P: Platform> {
    pub to: Rank,
    /// `None` if the producer is awake already.
    pub wake: Option<Wake<P>>,
}

/// Each `exceeds` says whether more slots are free than its argument. It is called under the lock.
impl<P: Platform> Room<P> {
    const_fn! {
        pub fn new() -> Self {
            Self { turns: Mutex::new(Turns::NEW), sleepers: WaitList::new() }
        }
    }

    /// A producer that has yet to [`wait`](Self::wait). It must [`leave`](Self::leave) in the end.
    pub fn arrive(&self, priority: Priority, is_future: bool) -> Producer<'_, P> {
        let rank = self.turns.with(|turns| turns.arrive(priority, is_future));
        Waiter::new(&self.sleepers, rank)
    }

    /// Whether anybody is asleep here, or has a turn.
    pub fn is_in_use(&self) -> bool {
        self.turns
            .with(|turns| self.has_sleepers() || turns.held_from(0) > 0)
    }

    pub fn sleepers(&self) -> usize {
        self.sleepers.len()
    }

    /// Takes no lock.
    #[inline]
    pub fn has_sleepers(&self) -> bool {
        !self.sleepers.is_empty()
    }

    /// The priority of the sleeper whose turn is next.
    #[inline]
    pub(crate) fn first_priority(&self) -> Option<Priority> {
        if !self.has_sleepers() {
            return None;
        }
        let first = self.sleepers.first(|_| true)?;
        Priority::ALL.get(usize::from(first.line)).copied()
    }

    /// Gives back any turn, and joins the sleepers.
    pub fn wait(&self, producer: Pin<&Producer<'_, P>>, wake: Wake<P>) {
        let replaced = self.turns.with(|turns| {
            turns.give_back(producer.rank(), producer.stamp());
            producer.enlist(wake)
        });
        drop(replaced); // User code, so outside the lock.
    }

    pub fn leave(&self, producer: &Producer<'_, P>) {
        self.turns.with(|turns| {
            turns.give_back(producer.rank(), producer.stamp());
            producer.withdraw();
        });
    }

    /// Whether `producer` has a turn, and using it leaves a slot for each more urgent one that has.
    pub fn may_push(&self, producer: &Producer<'_, P>, exceeds: impl Fn(usize) -> bool) -> bool {
        let rank = producer.rank();
        self.turns.with(|turns| {
            turns.is_valid(rank, producer.stamp()) && exceeds(turns.held_from(rank.line + 1))
        })
    }

    /// Gives the first sleeper a turn, if a slot is free for it.
    pub fn grant(&self, exceeds: impl Fn(usize) -> bool) -> Option<Grant<P>> {
        self.turns.with(|turns| {
            let stamp = turns.next_stamp()?;
            if !self.has_sleepers() || !exceeds(turns.held_from(0)) {
                return None;
            }
            let (to, wake) = self.sleepers.pop(stamp, |_| true)?;
            turns.grant(to);
            Some(Grant { to, wake })
        })
    }

    /// Takes the futures' turns away, and returns whether they had any.
    pub fn lapse(&self) -> bool {
        self.turns.with(Turns::lapse)
    }

    /// The first sleeper watches the queues for dead tasks. So does the first thread, since a future
    /// may never be polled.
    pub(crate) fn watches_expiry(&self, producer: &Producer<'_, P>) -> bool {
        let me = producer.rank();
        let is_rival = |other: Rank| me.is_future || !other.is_future;
        self.sleepers.first(is_rival) == Some(me)
    }

    /// Takes the wakes of the producers that watch for expired or cancelled tasks: the first thread,
    /// if there `may_be_threads`, and the first sleeper.
    pub fn nudge(&self, may_be_threads: bool) -> impl Iterator<Item = Wake<P>> {
        let thread = may_be_threads.then(|| self.sleepers.take_wake(|rank| !rank.is_future));
        let first = self.sleepers.take_wake(|_| true);
        thread.flatten().into_iter().chain(first)
    }

    /// Has every sleeper look again, with no turn. One that comes straight back is not woken twice.
    pub fn wake_all(&self, wake_task: &dyn Fn(Waker)) {
        let mut last = None;
        let is_next = |rank: Rank, last: Option<Rank>| last.is_none_or(|last| rank.is_behind(last));
        while let Some((rank, wake)) = self.sleepers.pop(Turns::NONE, |rank| is_next(rank, last)) {
            last = Some(rank);
            if let Some(wake) = wake {
                wake.wake(wake_task);
            }
        }
    }
}
