//! A growable queue with two sides, each with its own lock and cache lines.
//!
//! Producers push to the *intake*. Consumers pop from the *outlet*, and when a lane there runs dry
//! they swap it for the intake's, so the two meet once a batch instead of once a task. Tasks on
//! either side are equally queued. The newest-first order uses the intake alone.
//!
//! Whoever needs both locks takes the outlet's first.

mod inspect;
mod limited;

use crossbeam_utils::CachePadded;
use millpond_core::internal::{AtomicLanes, Item, Lane, Lanes, Mutex, Pushed, Queue, Queued};
use millpond_core::{Instant, Lock, Priority, QueuePolicy, RejectReason};

use super::chunks::End;
use super::directory::Listing;
use super::mortals::{Deaths, Mortals};
use super::side::{Side, Store, census};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) struct TwoSided<L, T> {
    producers: CachePadded<Producers<L, T>>,
    consumers: CachePadded<Consumers<L, T>>,
    /// Apart from both sides, and written only when it changes, so that polling it is cheap.
    occupied: CachePadded<Occupied>,
    deaths: Deaths,
}

/// The atomics are written under the lock.
#[repr(C)]
struct Producers<L, T> {
    entered: AtomicUsize,
    left: AtomicUsize,
    /// 0 for none.
    bound: AtomicUsize,
    intake: Mutex<L, Intake<T>>,
}

#[repr(C)]
struct Intake<T> {
    next_sequence: u64,
    /// A recent value of the consumers' `left`. Reading the real one would cost a cache miss.
    consumed: usize,
    listing: Listing,
    store: Store<T>,
    mortals: Mortals,
}

/// The atomic is written under the lock.
#[repr(C)]
struct Consumers<L, T> {
    left: AtomicUsize,
    outlet: Mutex<L, Store<T>>,
}

struct Occupied {
    intake: AtomicLanes,
    outlet: AtomicLanes,
}

impl<L: Lock, T: Item> TwoSided<L, T> {
    /// A queue that belongs to no pool.
    pub(crate) fn alone(bound: usize) -> Self {
        Self::new(bound, Listing::NONE, Deaths::new(None))
    }

    pub(super) fn new(bound: usize, listing: Listing, deaths: Deaths) -> Self {
        let intake = Intake {
            next_sequence: 0,
            consumed: 0,
            listing,
            store: Store::new(),
            mortals: Mortals::default(),
        };
        Self {
            producers: CachePadded::new(Producers {
                entered: AtomicUsize::new(0),
                left: AtomicUsize::new(0),
                bound: AtomicUsize::new(bound),
                intake: Mutex::new(intake),
            }),
            consumers: CachePadded::new(Consumers {
                left: AtomicUsize::new(0),
                outlet: Mutex::new(Store::new()),
            }),
            occupied: CachePadded::new(Occupied {
                intake: AtomicLanes::new(),
                outlet: AtomicLanes::new(),
            }),
            deaths,
        }
    }

    /// Moves the oldest item of `lane` into the vacant `into`, if it is at the outlet and none of
    /// the `rivals` holds anything. `on_last` is called if that empties the lane there, and `stamp`
    /// in any case, both under the lock.
    #[inline(always)]
    pub(super) fn pop_unrivalled<R>(
        &self,
        lane: Lane,
        rivals: Lanes,
        into: &mut Option<Queued<T>>,
        on_last: impl FnOnce(),
        stamp: impl FnOnce() -> R,
    ) -> R {
        self.consumers.outlet.with(
            #[inline(always)]
            |outlet| {
                if (self.occupied() & rivals).is_empty() {
                    self.outlet(outlet)
                        .pop_from(lane, End::Oldest, into, on_last);
                }
                stamp()
            },
        )
    }

    /// Pushes an item that has no limits, past any bound. It is made in its place, under the lock.
    #[inline(always)]
    pub(super) fn emplace(&self, lane: Lane, make: impl FnOnce() -> T) -> Pushed {
        self.producers.intake.with(
            #[inline(always)]
            |intake| {
                self.append_with(intake, lane, |sequence| Queued {
                    item: make(),
                    sequence,
                })
            },
        )
    }

    /// The lanes that hold anything at the outlet. Takes no lock.
    #[inline]
    pub(super) fn batched(&self) -> Lanes {
        self.occupied.outlet.get()
    }

    /// How many items, with wrapping, have left by the outlet. Takes no lock.
    #[inline]
    pub(super) fn consumed(&self) -> usize {
        self.consumers.left.load(Relaxed)
    }

    /// How many items, with wrapping, have entered: the low bits of the next sequence number.
    #[inline]
    pub(super) fn entered(&self) -> usize {
        self.producers.entered.load(Relaxed)
    }

    /// The sequence number of the oldest item in `lanes`, which are of one priority.
    pub(super) fn oldest(&self, lanes: Lanes) -> Option<u64> {
        let oldest = |store: &Store<T>, occupied: &AtomicLanes| {
            let (_, first) = store.first(QueuePolicy::Priority, occupied.get() & lanes)?;
            Some(first.sequence)
        };
        // It moves nothing, since the newest-first order would never look at the outlet.
        self.with_both(|intake, outlet| {
            let waiting = oldest(&intake.store, &self.occupied.intake);
            waiting
                .into_iter()
                .chain(oldest(outlet, &self.occupied.outlet))
                .min()
        })
    }

    /// Takes `lane` out of the directory, if it is empty.
    pub(super) fn unlist(&self, lane: Lane) {
        // With this lock held, no lane can gain a task on either side.
        self.producers
            .intake
            .with(|intake| intake.listing.remove(Lanes::from(lane) & !self.occupied()));
    }

    pub(crate) fn take_all(&self) -> Vec<(Lane, Queued<T>)> {
        let mut taken = Vec::with_capacity(self.len());
        self.with_both(|intake, outlet| {
            self.outlet(outlet).drain(&mut taken);
            self.intake(&mut intake.store).drain(&mut taken);
        });
        taken
    }

    #[inline(always)]
    fn has_room(&self, intake: &mut Intake<T>) -> bool {
        let Some(last_place) = self.bound().checked_sub(1) else {
            return true;
        };
        let Producers { entered, left, .. } = &*self.producers;
        let held = entered.load(Relaxed).wrapping_sub(left.load(Relaxed));
        if held.wrapping_sub(intake.consumed) > last_place {
            intake.consumed = self.consumers.left.load(Acquire);
        }
        held.wrapping_sub(intake.consumed) <= last_place
    }

    #[inline(always)]
    fn push_locked(
        &self,
        intake: &mut Intake<T>,
        item: &mut Option<T>,
        lane: Lane,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        gate()?;
        if !self.has_room(intake) {
            return Err(RejectReason::QueueFull);
        }
        Ok(self.append(intake, item, lane))
    }

    #[inline(always)]
    fn append(&self, intake: &mut Intake<T>, item: &mut Option<T>, lane: Lane) -> Pushed {
        self.append_with(intake, lane, |sequence| match item.take() {
            Some(item) => Queued { item, sequence },
            None => unreachable!("a task is queued once"),
        })
    }

    #[inline(always)]
    fn append_with(
        &self,
        intake: &mut Intake<T>,
        lane: Lane,
        queued: impl FnOnce(u64) -> Queued<T>,
    ) -> Pushed {
        let sequence = intake.next_sequence;
        intake.next_sequence += 1;
        let opened_lane = intake.store.push(lane, || queued(sequence));
        let entered = &self.producers.entered;
        entered.store(entered.load(Relaxed).wrapping_add(1), Release);
        if opened_lane {
            self.occupied
                .intake
                .set(self.occupied.intake.get() | lane.into());
            intake.listing.add(lane);
        }
        Pushed {
            sequence,
            opened_lane,
            lowered_deadline: false,
        }
    }

    /// Moves every lane that is empty at the outlet across from the intake.
    #[inline(never)]
    fn refill(&self, intake: &mut Store<T>, outlet: &mut Store<T>) {
        let (waiting, batched) = (self.occupied.intake.get(), self.batched());
        intake.hand_over(waiting & !batched, outlet);
        // Set before cleared, the reverse of the order `occupied` reads in: no lane goes missing.
        self.occupied.outlet.set(waiting | batched);
        self.occupied.intake.set(waiting & batched);
    }

    fn remove_locked(
        &self,
        intake: &mut Store<T>,
        outlet: &mut Store<T>,
        lane: Lane,
        sequence: u64,
    ) -> Option<Queued<T>> {
        (self.intake(intake).remove(lane, sequence))
            .or_else(|| self.outlet(outlet).remove(lane, sequence))
    }

    fn remove_newest(
        &self,
        intake: &mut Store<T>,
        outlet: &mut Store<T>,
        lanes: Lanes,
    ) -> Option<(Lane, Queued<T>)> {
        let sides = [self.intake(intake), self.outlet(outlet)];
        let (sequence, lane) = sides.iter().filter_map(|side| side.newest(lanes)).max()?;
        Some((lane, self.remove_locked(intake, outlet, lane, sequence)?))
    }

    fn with_both<R>(&self, f: impl FnOnce(&mut Intake<T>, &mut Store<T>) -> R) -> R {
        (self.consumers.outlet)
            .with(|outlet| self.producers.intake.with(|intake| f(intake, outlet)))
    }

    #[inline]
    fn intake<'a>(&'a self, store: &'a mut Store<T>) -> Side<'a, T> {
        Side {
            store,
            occupied: &self.occupied.intake,
            left: &self.producers.left,
        }
    }

    #[inline]
    fn outlet<'a>(&'a self, store: &'a mut Store<T>) -> Side<'a, T> {
        Side {
            store,
            occupied: &self.occupied.outlet,
            left: &self.consumers.left,
        }
    }
}

impl<L: Lock, T: Item> Queue for TwoSided<L, T> {
    type Item = T;

    const CAPACITY: usize = usize::MAX;

    #[inline(always)]
    fn push(
        &self,
        item: &mut Option<T>,
        lane: Lane,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        if item.as_mut().and_then(Item::limits).is_some() {
            return self.push_mortal(item, lane, gate);
        }
        self.producers.intake.with(
            #[inline(always)]
            |intake| self.push_locked(intake, item, lane, gate),
        )
    }

    fn push_evicting(
        &self,
        item: &mut Option<T>,
        lane: Lane,
        victims: Priority,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<(Pushed, Option<T>), RejectReason> {
        let (indexed, victim) = self.with_both(|intake, outlet| {
            gate()?;
            let mut victim = None;
            if !self.has_room(intake) {
                let newest = self.remove_newest(&mut intake.store, outlet, Lanes::of(victims));
                victim = Some(newest.ok_or(RejectReason::QueueFull)?.1);
            }
            let pushed = self.append(intake, item, lane);
            Ok((self.index(intake, lane, pushed), victim))
        })?;
        Ok((
            self.reindex_if_stale(indexed),
            victim.map(|victim| victim.item),
        ))
    }

    #[inline]
    fn pop<R>(
        &self,
        order: QueuePolicy,
        eligible: Lanes,
        into: &mut Option<Queued<T>>,
        stamp: impl FnOnce() -> R,
    ) -> Option<(Lane, R)> {
        if order.is_lifo() {
            return self.producers.intake.with(|intake| {
                Some((
                    self.intake(&mut intake.store).pop(order, eligible, into)?,
                    stamp(),
                ))
            });
        }
        self.consumers.outlet.with(|outlet| {
            let (batched, waiting) = (self.batched(), self.occupied.intake.get() & eligible);
            let best = ((batched & eligible) | waiting).highest()?;
            if !(waiting & !batched & Lanes::of(best)).is_empty() {
                (self.producers.intake).with(|intake| self.refill(&mut intake.store, outlet));
                (waiting & !batched).for_each(|lane| outlet.prefetch(lane));
            }
            Some((self.outlet(outlet).pop(order, eligible, into)?, stamp()))
        })
    }

    fn peek<R>(&self, order: QueuePolicy, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.with_both(|intake, outlet| {
            let (_, first) = if order.is_lifo() {
                intake.store.first(order, self.occupied.intake.get())?
            } else {
                self.refill(&mut intake.store, outlet);
                outlet.first(order, self.batched())?
            };
            Some(look(&first.item))
        })
    }

    fn remove<R>(&self, lane: Lane, sequence: u64, stamp: impl FnOnce() -> R) -> Option<(T, R)> {
        self.with_both(|intake, outlet| {
            Some((
                self.remove_locked(&mut intake.store, outlet, lane, sequence)?
                    .item,
                stamp(),
            ))
        })
    }

    #[inline]
    fn occupied(&self) -> Lanes {
        let waiting = self.occupied.intake.get();
        waiting | self.batched()
    }

    #[inline]
    fn len(&self) -> usize {
        let entered = self.producers.entered.load(Acquire);
        let len = entered.wrapping_sub(self.producers.left.load(Acquire));
        usize::try_from(
            len.wrapping_sub(self.consumers.left.load(Acquire))
                .cast_signed(),
        )
        .unwrap_or(0)
    }

    #[inline]
    fn bound(&self) -> usize {
        self.producers.bound.load(Relaxed)
    }

    fn set_bound(&self, bound: usize) {
        self.with_both(|Intake { store, mortals, .. }, outlet| {
            if self.producers.bound.swap(bound, Relaxed) == 0 && bound != 0 {
                mortals.rebuild(&self.deaths, &mut census([outlet, store]), true);
            }
        });
    }

    fn accepted(&self) -> u64 {
        self.with_both(|intake, _| intake.next_sequence)
    }

    #[inline]
    fn next_deadline(&self) -> Instant {
        self.deaths.next_deadline()
    }

    fn needs_watching(&self) -> bool {
        self.deaths.need_watching()
    }

    fn tidy(&self) {
        if self.deaths.are_tracked() && self.len() <= Mortals::FEW {
            self.with_both(|Intake { store, mortals, .. }, outlet| {
                mortals.tidy(
                    &self.deaths,
                    &mut census([outlet, store]),
                    self.bound() != 0,
                );
            });
        }
    }
}
