//! A queue of fixed capacity, under one lock. No section's length depends on the capacity.

use super::expiry_hint::{ExpiryHint, Search};
use super::lane::{AtomicLanes, Lane, Lanes};
use super::queue::{Item, Pushed, Queue, Queued};
use super::slab::{End, Link, Slab, link_to};
use crate::cancel::cancellations;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{CachePadded, Mutex, const_fn};
use crate::{Instant, Lock, Priority, QueuePolicy, RejectReason};

/// The lists, after the lanes, in which condemned items wait to be ended. They keep their places.
#[derive(Clone, Copy)]
pub(super) enum Condemned {
    Cleared = Lane::COUNT as isize,
    Dead,
}

impl Condemned {
    const ALL: [Self; 2] = [Self::Cleared, Self::Dead];
}

type Lists<T, const N: usize> = Slab<Queued<T>, N, { Lane::COUNT + 2 }>;

/// The atomics are written under the lock.
pub(crate) struct FixedQueue<L, T, const N: usize> {
    len: AtomicUsize,
    /// How far the bound is below `N`, so that a new queue is all zeroes.
    withheld: AtomicUsize,
    occupied: AtomicLanes,
    contents: CachePadded<Mutex<L, Contents<T, N>>>,
}

struct Contents<T, const N: usize> {
    next_sequence: u64,
    lists: Lists<T, N>,
    hint: ExpiryHint,
}

impl<L: Lock, T: Item, const N: usize> FixedQueue<L, T, N> {
    /// Sequence numbers rise by this, and their low bits are the slot: so finding an item takes no walk.
    const STRIDE: u64 = (N as u64).next_power_of_two();

    const_fn! {
        pub(crate) fn new(bound: usize) -> Self {
            let contents = Contents { next_sequence: 0, lists: Slab::EMPTY, hint: ExpiryHint::NONE };
            Self {
                len: AtomicUsize::new(0),
                withheld: AtomicUsize::new(Self::withheld_by(bound)),
                occupied: AtomicLanes::new(),
                contents: CachePadded::new(Mutex::new(contents)),
            }
        }
    }

    const fn withheld_by(bound: usize) -> usize {
        if bound == 0 {
            0
        } else {
            N.saturating_sub(bound)
        }
    }

    /// Takes out one of the first `accepted` items, if any is left.
    pub(crate) fn remove_older(&self, accepted: u64) -> Option<T> {
        self.contents.with(|Contents { lists, .. }| {
            let (lane, link) = self.find_older(lists, accepted)?;
            Some(self.take(lists, lane.index(), link)?.item)
        })
    }

    /// Condemns one of the first `accepted` items, if any is left, and shows it to `look`.
    pub(super) fn condemn_older<R>(
        &self,
        accepted: u64,
        look: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        self.contents.with(|Contents { lists, .. }| {
            let found = self.find_older(lists, accepted)?;
            self.condemn(lists, found, Condemned::Cleared).map(look)
        })
    }

    /// Condemns the items that are dead by `now`, as it is iterated, and shows each to `look`.
    pub(super) fn condemn_dead<R>(
        &self,
        now: Instant,
        look: impl Fn(&mut T) -> R,
    ) -> impl Iterator<Item = R> {
        // The count is shared by the whole process, so a run that heeded it would not repeat.
        let mut search = Search::new(now, (!L::IS_REPLAYED).then(cancellations));
        let step = move || {
            self.contents.with(|Contents { lists, hint, .. }| {
                let slot = hint.next_slot(&mut search, lists.slots())?;
                let waiting = lists.at(slot).filter(|&(_, list)| list < Lane::COUNT);
                let (limits, list) =
                    waiting.map_or((None, 0), |(queued, list)| (queued.item.limits(), list));
                let dead = hint
                    .judge(limits)
                    .then_some((Lane::from_index(list), link_to(slot)));
                Some(dead.and_then(|dead| self.condemn(lists, dead, Condemned::Dead).map(&look)))
            })
        };
        core::iter::from_fn(step).flatten()
    }

    pub(super) fn has_condemned(&self) -> bool {
        self.contents.with(|Contents { lists, .. }| {
            Condemned::ALL
                .iter()
                .any(|&list| lists.end(list as usize, End::Oldest).is_some())
        })
    }

    /// Takes out the condemned item numbered `sequence`, or else any.
    pub(super) fn take_condemned(&self, sequence: Option<u64>) -> Option<(T, Condemned)> {
        self.contents.with(|Contents { lists, .. }| {
            Condemned::ALL.into_iter().find_map(|list| {
                let link = match sequence {
                    Some(sequence) => Self::find(lists, list as usize, sequence),
                    None => lists.end(list as usize, End::Oldest),
                };
                Some((self.take(lists, list as usize, link)?.item, list))
            })
        })
    }

    fn find(lists: &mut Lists<T, N>, list: usize, sequence: u64) -> Link {
        let slot = (sequence % Self::STRIDE) as usize;
        let (queued, home) = lists.at(slot)?;
        link_to(slot).filter(|_| queued.sequence == sequence && home == list)
    }

    fn find_older(&self, lists: &Lists<T, N>, accepted: u64) -> Option<(Lane, Link)> {
        let sequence = accepted * Self::STRIDE;
        let mut oldest = self
            .occupied()
            .map(|lane| (lane, lists.end(lane.index(), End::Oldest)));
        oldest.find(|&(_, link)| {
            lists
                .get(link)
                .is_some_and(|queued| queued.sequence < sequence)
        })
    }

    fn condemn<'a>(
        &self,
        lists: &'a mut Lists<T, N>,
        (lane, link): (Lane, Link),
        to: Condemned,
    ) -> Option<&'a mut T> {
        link?;
        lists.transfer(lane.index(), link, to as usize);
        self.note_if_empty(lists, lane.index());
        Some(&mut lists.get_mut(link)?.item)
    }

    /// The first item in `order` among `lanes`.
    #[inline]
    fn first(&self, lists: &Lists<T, N>, order: QueuePolicy, lanes: Lanes) -> Option<(Lane, Link)> {
        let end = if order.is_lifo() {
            End::Newest
        } else {
            End::Oldest
        };
        let link = |lane: Lane| lists.end(lane.index(), end);
        let sequence = |lane| Some(lists.get(link(lane))?.sequence);
        let lane = (self.occupied.get_locked() & lanes).first_in(order, sequence)?;
        Some((lane, link(lane)))
    }

    #[inline(never)]
    fn pop_locked(
        &self,
        lists: &mut Lists<T, N>,
        order: QueuePolicy,
        eligible: Lanes,
        into: &mut Option<Queued<T>>,
    ) -> Option<Lane> {
        let (lane, link) = self.first(lists, order, eligible)?;
        self.take_into(lists, lane.index(), link, into);
        Some(lane)
    }

    fn take(&self, lists: &mut Lists<T, N>, list: usize, link: Link) -> Option<Queued<T>> {
        link?;
        let mut queued = None;
        self.take_into(lists, list, link, &mut queued);
        queued
    }

    #[inline(always)]
    fn take_into(
        &self,
        lists: &mut Lists<T, N>,
        list: usize,
        link: Link,
        into: &mut Option<Queued<T>>,
    ) {
        lists.remove(list, link, into);
        self.len.store(self.len.load(Relaxed) - 1, Release);
        self.note_if_empty(lists, list);
    }

    #[inline(always)]
    fn note_if_empty(&self, lists: &Lists<T, N>, list: usize) {
        if lists.end(list, End::Newest).is_none() {
            self.occupied
                .set(self.occupied.get_locked() & !Lanes::from(Lane::from_index(list)));
        }
    }

    /// The caller has counted it in `len`.
    #[inline(always)]
    fn append(&self, contents: &mut Contents<T, N>, item: &mut Option<T>, lane: Lane) -> Pushed {
        let limits = item.as_mut().and_then(Item::limits);
        let lowered_deadline = limits.is_some_and(|limits| contents.hint.note(limits));
        // Whoever acts on this takes the lock first. The copy comes last, since it wants every register.
        let occupied = self.occupied.get_locked();
        let opened_lane = !occupied.contains(lane);
        if opened_lane {
            self.occupied.set(occupied | lane.into());
        }
        let mut sequence = contents.next_sequence;
        contents.next_sequence += Self::STRIDE;
        contents.lists.push(lane.index(), |slot| {
            sequence |= slot as u64;
            match item.take() {
                Some(item) => Queued { item, sequence },
                None => unreachable!("a task is queued once"),
            }
        });
        Pushed {
            sequence,
            opened_lane,
            lowered_deadline,
        }
    }
}

impl<L: Lock, T: Item, const N: usize> Queue for FixedQueue<L, T, N> {
    type Item = T;

    const CAPACITY: usize = N;

    #[inline]
    fn push(
        &self,
        item: &mut Option<T>,
        lane: Lane,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        self.contents.with(
            #[inline(always)]
            |contents| {
                gate()?;
                let len = self.len.load(Relaxed);
                if len >= self.bound() {
                    return Err(RejectReason::QueueFull);
                }
                self.len.store(len + 1, Release);
                Ok(self.append(contents, item, lane))
            },
        )
    }

    fn push_evicting(
        &self,
        item: &mut Option<T>,
        lane: Lane,
        victims: Priority,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<(Pushed, Option<T>), RejectReason> {
        self.contents.with(|contents| {
            gate()?;
            let mut victim = None;
            if self.is_full() {
                let newest = self.first(&contents.lists, QueuePolicy::Lifo, Lanes::of(victims));
                let (lane, link) = newest.ok_or(RejectReason::QueueFull)?;
                victim = self.take(&mut contents.lists, lane.index(), link);
            }
            self.len.store(self.len.load(Relaxed) + 1, Release);
            Ok((
                self.append(contents, item, lane),
                victim.map(|victim| victim.item),
            ))
        })
    }

    fn pop<R>(
        &self,
        order: QueuePolicy,
        eligible: Lanes,
        into: &mut Option<Queued<T>>,
        stamp: impl FnOnce() -> R,
    ) -> Option<(Lane, R)> {
        (self.contents).with(|contents| {
            Some((
                self.pop_locked(&mut contents.lists, order, eligible, into)?,
                stamp(),
            ))
        })
    }

    fn peek<R>(&self, order: QueuePolicy, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.contents.with(|Contents { lists, .. }| {
            let (_, link) = self.first(lists, order, Lanes::ALL)?;
            Some(look(&lists.get(link)?.item))
        })
    }

    fn remove<R>(&self, lane: Lane, sequence: u64, stamp: impl FnOnce() -> R) -> Option<(T, R)> {
        self.contents.with(|Contents { lists, .. }| {
            let link = Self::find(lists, lane.index(), sequence);
            Some((self.take(lists, lane.index(), link)?.item, stamp()))
        })
    }

    #[inline]
    fn occupied(&self) -> Lanes {
        self.occupied.get()
    }

    #[inline]
    fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    #[inline]
    fn bound(&self) -> usize {
        N - self.withheld.load(Relaxed)
    }

    fn set_bound(&self, bound: usize) {
        self.contents
            .with(|_| self.withheld.store(Self::withheld_by(bound), Relaxed));
    }

    fn accepted(&self) -> u64 {
        self.contents.with(|contents| contents.next_sequence) / Self::STRIDE
    }

    fn next_deadline(&self) -> Instant {
        self.contents.with(|contents| contents.hint.earliest())
    }

    fn tidy(&self) {
        self.contents.with(|contents| {
            if self.occupied().is_empty() {
                contents.hint.forget();
            }
        });
    }
}
