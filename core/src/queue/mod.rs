//! A bounded, thread-safe priority queue, over either storage.
//!
//! A queue has two sides, each with its own lock and cache lines. Producers push to the *intake*.
//! Consumers pop from the *outlet*, and when a lane there runs dry they swap it for the intake's,
//! so the two meet once a batch instead of once a task. Tasks on either side are equally queued.
//! Fixed storage, and the newest-first order, use the intake alone.
//!
//! Whoever needs both locks takes the outlet's first.

mod fixed;
mod heap;
mod lane;
mod mortality;
mod removal;
mod side;
mod standalone;

pub(crate) use self::fixed::FixedHeap;
pub use self::heap::{Bin, End, Heap, Queued, Storage};
pub(crate) use self::lane::Level;
pub use self::lane::{Lane, Lanes};
use self::mortality::Mortality;
use self::side::{Occupancy, Side};
pub use self::standalone::{Standalone, Tagged, TaskInfo};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{CachePadded, Mutex, const_fn};
use crate::task::{Job, Limits};
use crate::{Instant, Lock, QueuePolicy, RejectReason};

/// An item that may die while it waits.
pub trait Perishable {
    fn limits(&mut self) -> Option<&Limits> {
        None
    }
}

impl<B> Perishable for Job<B> {
    fn limits(&mut self) -> Option<&Limits> {
        self.limits()
    }
}

/// How an item is to be queued.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) lane: Lane,
    pub(crate) has_limits: bool,
}

/// A successful push.
#[derive(Clone, Copy)]
pub(crate) struct Pushed {
    pub(crate) sequence: u64,
    /// The lane was empty at the intake. Otherwise, an earlier push has already raised the alarm.
    pub(crate) opened_lane: bool,
}

pub(crate) struct Queue<L, S: Storage> {
    producers: CachePadded<Producers<L, S>>,
    consumers: CachePadded<Consumers<L, S::Outlet>>,
    /// Apart from both sides, and written only when it changes, so that polling it is cheap.
    occupancy: CachePadded<Occupancies>,
}

/// The atomics are written under the lock.
#[repr(C)]
struct Producers<L, S> {
    entered: AtomicUsize,
    left: AtomicUsize,
    /// 0 for none.
    bound: AtomicUsize,
    intake: Mutex<L, Intake<S>>,
}

#[repr(C)]
struct Intake<S> {
    next_sequence: u64,
    /// A recent value of the consumers' `left`. Reading the real one would cost a cache miss.
    consumed: usize,
    heap: S,
    mortality: Mortality,
}

/// The atomic is written under the lock.
#[repr(C)]
struct Consumers<L, O> {
    left: AtomicUsize,
    outlet: Mutex<L, O>,
}

struct Occupancies {
    intake: Occupancy,
    outlet: Occupancy,
}

impl<L: Lock, S: Storage<Item: Perishable>> Queue<L, S> {
    pub(crate) const TWO_SIDED: bool = S::Outlet::CAPACITY > 0;

    const_fn! {
        pub(crate) fn new(bound: usize) -> Self {
            Self {
                producers: CachePadded::new(Producers {
                    entered: AtomicUsize::new(0),
                    left: AtomicUsize::new(0),
                    bound: AtomicUsize::new(bound),
                    intake: Mutex::new(Intake {
                        next_sequence: 0,
                        consumed: 0,
                        heap: S::EMPTY,
                        mortality: Mortality::NONE,
                    }),
                }),
                consumers: CachePadded::new(Consumers {
                    left: AtomicUsize::new(0),
                    outlet: Mutex::new(S::Outlet::EMPTY),
                }),
                occupancy: CachePadded::new(Occupancies {
                    intake: Occupancy::new(),
                    outlet: Occupancy::new(),
                }),
            }
        }
    }

    /// Takes the item out of `item` if `gate`, which is asked under the lock, and the bound allow.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        item: &mut Option<S::Item>,
        arrival: Arrival,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        self.producers.intake.with(
            #[inline(always)]
            |intake| {
                gate()?;
                if !self.has_room(intake) {
                    return Err(RejectReason::QueueFull);
                }
                Ok(self.append(intake, item, arrival))
            },
        )
    }

    #[inline(always)]
    fn has_room(&self, intake: &mut Intake<S>) -> bool {
        let held = self
            .producers
            .entered
            .load(Relaxed)
            .wrapping_sub(self.producers.left.load(Relaxed));
        let capacity = self.capacity();
        if !Self::TWO_SIDED {
            return held < capacity;
        }
        if held.wrapping_sub(intake.consumed) >= capacity {
            intake.consumed = self.consumers.left.load(Acquire);
        }
        held.wrapping_sub(intake.consumed) < capacity
    }

    #[inline(always)]
    fn append(
        &self,
        intake: &mut Intake<S>,
        item: &mut Option<S::Item>,
        arrival: Arrival,
    ) -> Pushed {
        if arrival.has_limits
            && let Some(limits) = item.as_mut().and_then(Perishable::limits)
        {
            intake.mortality.note(limits);
        }
        let sequence = intake.next_sequence;
        intake.next_sequence += 1;
        let occupancy = &self.occupancy.intake;
        // The two agree. One stays on the producers' cache lines, the other is fewer instructions.
        let opened_lane = if Self::TWO_SIDED {
            intake.heap.peek(arrival.lane, End::Newest).is_none()
        } else {
            !occupancy.get().contains(arrival.lane)
        };
        intake.heap.push(arrival.lane, || match item.take() {
            Some(item) => Queued { item, sequence },
            None => unreachable!("a task is queued once"),
        });
        let entered = &self.producers.entered;
        entered.store(entered.load(Relaxed).wrapping_add(1), Release);
        if opened_lane {
            occupancy.set(occupancy.get() | arrival.lane.into());
        }
        Pushed {
            sequence,
            opened_lane,
        }
    }

    /// Moves the next item in `order` from the `eligible` lanes, if there is one, into the vacant
    /// `into`. `likely` is a guess at its level. `stamp` is called under the lock.
    #[inline(always)]
    pub(crate) fn pop<R>(
        &self,
        order: QueuePolicy,
        eligible: Lanes,
        likely: Level,
        into: &mut Option<Queued<S::Item>>,
        stamp: impl FnOnce() -> R,
    ) -> R {
        if !Self::TWO_SIDED || order.is_lifo() {
            return self.producers.intake.with(|intake| {
                self.intake_side(&mut intake.heap)
                    .pop(eligible, likely, next_end(order), into);
                stamp()
            });
        }
        self.consumers.outlet.with(
            #[inline(always)]
            |outlet| {
                let batched = self.occupancy.outlet.get();
                let waiting = self.occupancy.intake.get() & eligible;
                let best = ((batched & eligible) | waiting).highest_likely(likely);
                if best.is_some_and(|level| !(waiting & !batched & level.lanes()).is_empty()) {
                    self.producers
                        .intake
                        .with(|intake| self.refill(&mut intake.heap, outlet));
                    (waiting & !batched).for_each(|lane| S::prefetch(outlet, lane));
                }
                self.outlet_side(outlet)
                    .pop(eligible, likely, End::Oldest, into);
                stamp()
            },
        )
    }

    /// Moves the oldest item of `lane` into the vacant `into`, if it is at the outlet and none of
    /// the `rivals` holds anything. `stamp` is called under the lock.
    #[inline(always)]
    pub(crate) fn pop_unrivalled<R>(
        &self,
        lane: Lane,
        rivals: Lanes,
        into: &mut Option<Queued<S::Item>>,
        stamp: impl FnOnce() -> R,
    ) -> R {
        self.consumers.outlet.with(
            #[inline(always)]
            |outlet| {
                if (self.occupied() & rivals).is_empty() {
                    outlet.pop(lane, End::Oldest, into);
                    if into.is_some() {
                        self.outlet_side(outlet).removed(lane, 1);
                    }
                }
                stamp()
            },
        )
    }

    /// The lanes that hold anything at the outlet. Takes no lock.
    #[inline]
    pub(crate) fn batched(&self) -> Lanes {
        self.occupancy.outlet.get()
    }

    /// Whether the next pop would have to meet the producers. Never so for a queue with one side.
    #[inline]
    pub(crate) fn outlet_is_dry(&self) -> bool {
        Self::TWO_SIDED && self.batched().is_empty()
    }

    /// How many items, with wrapping, have left by the outlet. Takes no lock.
    #[inline]
    pub(crate) fn consumed(&self) -> usize {
        self.consumers.left.load(Relaxed)
    }

    /// Looks at the item that [`pop`](Self::pop) would take.
    pub(crate) fn peek<R>(
        &self,
        order: QueuePolicy,
        look: impl FnOnce(&S::Item) -> R,
    ) -> Option<R> {
        fn next<H: Heap>(heap: &H, lanes: Lanes, end: End) -> Option<&H::Item> {
            Some(
                &heap
                    .peek(side::furthest(heap, lanes, lanes.highest()?, end)?, end)?
                    .item,
            )
        }
        self.with_both(|intake, outlet| {
            if !Self::TWO_SIDED || order.is_lifo() {
                return next(&intake.heap, self.occupancy.intake.get(), next_end(order)).map(look);
            }
            self.refill(&mut intake.heap, outlet);
            next(outlet, self.occupancy.outlet.get(), End::Oldest).map(look)
        })
    }

    /// Moves every lane that is empty at the outlet across from the intake.
    #[inline(never)]
    fn refill(&self, intake: &mut S, outlet: &mut S::Outlet) {
        let (waiting, batched) = (self.occupancy.intake.get(), self.occupancy.outlet.get());
        intake.hand_over(waiting & !batched, outlet);
        // Set before cleared, the reverse of the order `occupied` reads in: no lane goes missing.
        self.occupancy.outlet.set(waiting | batched);
        self.occupancy.intake.set(waiting & batched);
    }

    /// The lanes that hold anything. Takes no lock.
    #[inline]
    pub(crate) fn occupied(&self) -> Lanes {
        let waiting = self.occupancy.intake.get();
        if Self::TWO_SIDED {
            waiting | self.occupancy.outlet.get()
        } else {
            waiting
        }
    }

    /// Takes no lock. A race can make it too low, but never too high.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        let mut len = self
            .producers
            .entered
            .load(Acquire)
            .wrapping_sub(self.producers.left.load(Acquire));
        if Self::TWO_SIDED {
            len = len.wrapping_sub(self.consumers.left.load(Acquire));
        }
        usize::try_from(len.cast_signed()).unwrap_or(0)
    }

    /// The most items that may wait: `usize::MAX` for no limit.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        match self.producers.bound.load(Relaxed) {
            0 => S::CAPACITY,
            bound => bound.min(S::CAPACITY),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() >= self.capacity()
    }

    /// The bound as users know it: 0 for none.
    pub(crate) fn bound(&self) -> usize {
        if S::CAPACITY == usize::MAX {
            self.producers.bound.load(Relaxed)
        } else {
            self.capacity()
        }
    }

    pub(crate) fn set_bound(&self, bound: usize) {
        self.producers
            .intake
            .with(|_| self.producers.bound.store(bound, Relaxed));
    }

    /// How many items have ever been pushed, which is also the next one's sequence number.
    /// Every push that this does not count will see what the caller did before.
    pub(crate) fn accepted(&self) -> u64 {
        self.producers.intake.with(|intake| intake.next_sequence)
    }

    /// No waiting task has an earlier deadline than this.
    pub(crate) fn earliest_deadline(&self) -> Instant {
        self.producers
            .intake
            .with(|intake| intake.mortality.earliest_deadline)
    }

    /// Orders the caller against every pop: its next push sees the room that earlier ones made,
    /// and later ones see what it did before.
    pub(crate) fn meet_consumers(&self) {
        if Self::TWO_SIDED {
            self.consumers.outlet.with(|_| ());
        }
    }

    fn with_both<R>(&self, f: impl FnOnce(&mut Intake<S>, &mut S::Outlet) -> R) -> R {
        let intake = &self.producers.intake;
        if Self::TWO_SIDED {
            self.consumers
                .outlet
                .with(|outlet| intake.with(|intake| f(intake, outlet)))
        } else {
            let mut no_outlet = S::Outlet::EMPTY;
            intake.with(|intake| f(intake, &mut no_outlet))
        }
    }

    #[inline]
    fn intake_side<'a>(&'a self, heap: &'a mut S) -> Side<'a, S> {
        Side {
            heap,
            occupancy: &self.occupancy.intake,
            left: &self.producers.left,
        }
    }

    #[inline]
    fn outlet_side<'a>(&'a self, heap: &'a mut S::Outlet) -> Side<'a, S::Outlet> {
        Side {
            heap,
            occupancy: &self.occupancy.outlet,
            left: &self.consumers.left,
        }
    }
}

#[inline]
fn next_end(order: QueuePolicy) -> End {
    if order.is_lifo() {
        End::Newest
    } else {
        End::Oldest
    }
}
