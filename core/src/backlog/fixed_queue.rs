//! A queue of fixed capacity, under one lock.

use super::expiry_hint::ExpiryHint;
use super::lane::{AtomicLanes, Lane, Lanes};
use super::queue::{Item, Pushed, Queue, Queued};
use super::slab::{End, Link, Slab};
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
    /// 0 for `N`, so that a new queue is all zeroes.
    bound: AtomicUsize,
    occupied: AtomicLanes,
    contents: CachePadded<Mutex<L, Contents<T, N>>>,
}

struct Contents<T, const N: usize> {
    next_sequence: u64,
    lists: Lists<T, N>,
    hint: ExpiryHint,
}

impl<L: Lock, T: Item, const N: usize> FixedQueue<L, T, N> {
    const_fn! {
        pub(crate) fn new(bound: usize) -> Self {
            let contents = Contents { next_sequence: 0, lists: Slab::EMPTY, hint: ExpiryHint::NONE };
            Self {
                len: AtomicUsize::new(0),
                bound: AtomicUsize::new(if bound < N { bound } else { 0 }),
                occupied: AtomicLanes::new(),
                contents: CachePadded::new(Mutex::new(contents)),
            }
        }
    }

    /// Takes out an item that arrived before `sequence`, if any did.
    pub(crate) fn remove_older(&self, sequence: u64) -> Option<T> {
        self.contents.with(|Contents { lists, .. }| {
            let (lane, link) = self.find_older(lists, sequence)?;
            Some(self.take(lists, lane.index(), link)?.item)
        })
    }

    /// Condemns an item that arrived before `sequence`, if any did, and shows it to `look`.
    pub(super) fn condemn_older<R>(
        &self,
        sequence: u64,
        look: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        self.contents.with(|Contents { lists, .. }| {
            let found = self.find_older(lists, sequence)?;
            self.condemn(lists, found, Condemned::Cleared).map(look)
        })
    }

    /// Condemns an item that is dead by `now`, if any is, and shows it to `look`.
    pub(super) fn condemn_dead<R>(
        &self,
        now: Instant,
        look: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        self.contents.with(|Contents { lists, hint, .. }| {
            let mut found = None;
            hint.review(now, || {
                let mut earliest = Instant::NEVER;
                let mut is_dead = |queued: &mut Queued<T>| {
                    queued.item.limits().is_some_and(|limits| {
                        earliest = earliest.min(limits.deadline());
                        limits.check(|| now).is_err()
                    })
                };
                let mut lanes = self
                    .occupied()
                    .map(|lane| (lane, lists.find(lane.index(), &mut is_dead)));
                found = lanes.find(|(_, link)| link.is_some());
                found.is_none().then_some(earliest)
            });
            self.condemn(lists, found?, Condemned::Dead).map(look)
        })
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
                let is_wanted =
                    &mut |queued: &mut Queued<T>| sequence.is_none_or(|it| it == queued.sequence);
                let link = lists.find(list as usize, is_wanted);
                Some((self.take(lists, list as usize, link)?.item, list))
            })
        })
    }

    fn find_older(&self, lists: &Lists<T, N>, sequence: u64) -> Option<(Lane, Link)> {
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
        let lane = (self.occupied() & lanes).first_in(order, sequence)?;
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
        // `into` is vacant, and this spares the pop the code to drop a task.
        core::mem::forget(core::mem::replace(
            into,
            self.take(lists, lane.index(), link),
        ));
        Some(lane)
    }

    fn take(&self, lists: &mut Lists<T, N>, list: usize, link: Link) -> Option<Queued<T>> {
        link?;
        let queued = lists.remove(list, link);
        self.len.store(self.len.load(Relaxed) - 1, Release);
        self.note_if_empty(lists, list);
        queued
    }

    #[inline]
    fn note_if_empty(&self, lists: &Lists<T, N>, list: usize) {
        if lists.end(list, End::Newest).is_none() {
            self.occupied
                .set(self.occupied() & !Lanes::from(Lane::from_index(list)));
        }
    }

    #[inline]
    fn append(&self, contents: &mut Contents<T, N>, item: &mut Option<T>, lane: Lane) -> Pushed {
        let limits = item.as_mut().and_then(Item::limits);
        let lowered_deadline = limits.is_some_and(|limits| contents.hint.note(limits));
        let sequence = contents.next_sequence;
        contents.next_sequence += 1;
        contents.lists.push(lane.index(), || match item.take() {
            Some(item) => Queued { item, sequence },
            None => unreachable!("a task is queued once"),
        });
        self.len.store(self.len.load(Relaxed) + 1, Release);
        let opened_lane = !self.occupied().contains(lane);
        if opened_lane {
            self.occupied.set(self.occupied() | lane.into());
        }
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
                if self.len.load(Relaxed) >= self.bound() {
                    return Err(RejectReason::QueueFull);
                }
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
            let link = lists.find(lane.index(), &mut |queued| queued.sequence == sequence);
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
        match self.bound.load(Relaxed) {
            0 => N,
            bound => bound,
        }
    }

    fn set_bound(&self, bound: usize) {
        self.contents
            .with(|_| self.bound.store(bound.min(N), Relaxed));
    }

    fn accepted(&self) -> u64 {
        self.contents.with(|contents| contents.next_sequence)
    }

    fn next_deadline(&self) -> Instant {
        self.contents.with(|contents| contents.hint.earliest())
    }

    fn tidy(&self) {
        self.contents.with(|contents| {
            if self.occupied().is_empty() {
                contents.hint = ExpiryHint::NONE;
            }
        });
    }
}
