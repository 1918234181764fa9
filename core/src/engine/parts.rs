//! What an engine is made of.

#[cfg(feature = "std")]
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::time::Duration;

use super::arrival::Request;
use super::hooks::Hooks;
use super::local::{Local, Seat};
use crate::backlog::{Backlog, Origin, QueueId, Queues, Reach, Ticket};
use crate::handle::Watch;
use crate::memory::Memory;
use crate::policies::Policies;
#[cfg(feature = "std")]
use crate::state::{Bulletin, Staff};
use crate::state::{ClockWatch, Counters, Gate, Idle, Lifecycle, Producers, Timekeeping, Timers};
#[cfg(feature = "std")]
use crate::sync::Annex;
use crate::sync::atomic::Ordering::Acquire;
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{CachePadded, Late, Mutex, WaitList, const_fn};
use crate::task::{Fate, Job};
use crate::{CancelToken, Instant, Platform, RejectReason, TaskId, WorkerId};

pub(super) type JobOf<B> = Job<<B as Backlog>::Buffer>;
pub(super) type LockOf<B> = <<B as Backlog>::Platform as Platform>::Lock;
pub(super) type TimersOf<B> =
    Timers<JobOf<B>, <<B as Backlog>::Memory as Memory>::Timers<JobOf<B>>>;
type TableOf<B, T> = <<B as Backlog>::Memory as Memory>::Table<T>;

pub struct Engine<B: Backlog, H: 'static> {
    // Read on every task, and hardly ever written.
    pub(super) platform: B::Platform,
    pub(super) hooks: H,
    pub(super) gate: Gate,
    pub(super) clock_watch: ClockWatch,
    pub(super) clock_duties: Late<ClockDuties<B, H>>,
    pub(super) room_duties: Late<RoomDuties<B, H>>,
    // These four are read only if code is linked on use.
    pub(super) ending_duties: Late<EndingDuties<B, H>>,
    /// Set before any task can die or be condemned.
    pub(super) shed: Late<fn(&Self, Reach) -> bool>,
    pub(super) when_full: Option<WhenFull<B, H>>,
    pub(super) has_default_budget: bool,
    /// Whether any task has had limits. If not, none can have died.
    pub(super) limits_used: AtomicBool,
    /// How many of `seats` are in use: 0 until the start.
    pub(super) worker_count: AtomicUsize,
    pub(super) seats: TableOf<B, Seat<B::Platform>>,
    /// For the ids past those.
    #[cfg(feature = "std")]
    pub(super) added_seats: Annex<Seat<B::Platform>>,
    #[cfg(feature = "std")]
    pub(super) bulletin: Bulletin,
    pub(super) backlog: B,

    pub(super) producers: CachePadded<Producers>,
    pub(super) idle: Idle<TableOf<B, AtomicBool>>,
    pub(super) state: CachePadded<Mutex<LockOf<B>, State<B>>>,
    /// For tasks that no queue was chosen for, and for those that their callers ran.
    pub(super) counters: Counters<LockOf<B>>,
    pub(super) idle_waiters: WaitList<B::Platform>,
    pub(super) exit_waiters: WaitList<B::Platform>,
    /// Threads that have taken tasks out of turn, and have not yet finished ending them.
    pub(super) removers: WaitList<B::Platform>,
}

/// The parts that share a lock.
pub(super) struct State<B: Backlog> {
    pub(super) timekeeping: Timekeeping,
    pub(super) lifecycle: Lifecycle,
    pub(super) timers: TimersOf<B>,
    #[cfg(feature = "std")]
    pub(super) elastic: Elastic<B::Platform>,
}

/// What it takes for threads to come and go.
#[cfg(feature = "std")]
pub(super) struct Elastic<P: Platform> {
    pub(super) staff: Staff,
    /// By the spare that runs each, until it has done so.
    pub(super) errands: BTreeMap<WorkerId, Errand>,
    /// `Some` during a resize, with the threads that wait to make another.
    pub(super) resizers: Option<Vec<P::Thread>>,
    /// The last thread to have ended before the pool did. It joins the one before.
    pub(super) last_ended: Option<P::Thread>,
}

#[cfg(feature = "std")]
#[derive(Clone)]
pub(super) enum Chore {
    Help(Ticket),
    /// A future's later poll, which only its host can find.
    Call(Arc<dyn Fn() + Send + Sync>),
}

/// What a spare is to do for a joiner.
#[cfg(feature = "std")]
#[derive(Clone)]
pub(super) struct Errand {
    pub(super) chore: Chore,
    pub(super) joiner: WorkerId,
    /// The first of the joiners, if each is on an errand for the one before.
    pub(super) principal: WorkerId,
    /// Those in which the joiner holds a place.
    pub(super) groups: Vec<QueueId>,
}

/// Code that an engine calls through a pointer, which the first deadline or timer sets. Firmware
/// that has neither links none of it.
pub(super) struct ClockDuties<B: Backlog, H: 'static> {
    pub(super) attend: fn(&Engine<B, H>, &mut Local<'_, B>) -> bool,
    pub(super) before_sleep: fn(&Engine<B, H>),
    pub(super) time_until: fn(&Engine<B, H>, Instant) -> Duration,
    pub(super) note_deadline: fn(&Engine<B, H>, QueueId),
}

/// Likewise, set by the first producer to wait for room.
pub(super) struct RoomDuties<B: Backlog, H: 'static> {
    pub(super) hand_out_places: fn(&Engine<B, H>, Reach),
    pub(super) pass_turns_on: fn(&Engine<B, H>),
    pub(super) wake_all: fn(&Engine<B, H>),
}

/// Likewise, set by the first task that is not bare.
pub(super) struct EndingDuties<B: Backlog, H: 'static> {
    pub(super) run: RunJob<B, H>,
    pub(super) run_inline: EndJob<B, H, TaskId>,
    pub(super) refuse: EndJob<B, H, Fate>,
}

type EndJob<B, H, With> = fn(&Engine<B, H>, JobOf<B>, With, Option<QueueId>);
type RunJob<B, H> =
    fn(&Engine<B, H>, &Counters<LockOf<B>>, &mut JobOf<B>, Origin<'_, <B as Backlog>::Platform>);

/// Blocks or evicts, as the pool's rejection policy says.
pub(super) type WhenFull<B, H> =
    fn(&Engine<B, H>, &mut Request<'_, B>) -> Result<Ticket, RejectReason>;

/// The code that a pool's policies call for. A `static` chooses it at compile time, and links no other.
pub(crate) struct Linked<B: Backlog, H: 'static> {
    pub(super) ending_duties: Option<&'static EndingDuties<B, H>>,
    pub(super) when_full: Option<WhenFull<B, H>>,
    pub(super) has_default_budget: bool,
}

#[cfg(feature = "alloc")]
impl<B: Backlog<Memory = crate::memory::Growable>, H: Hooks<B>> Engine<B, H> {
    /// An engine with room for `workers`.
    pub fn on_heap(platform: B::Platform, hooks: H, backlog: B, workers: usize) -> Self {
        let seats = (0..workers).map(|_| Seat::new()).collect();
        let asleep = (0..workers).map(|_| AtomicBool::new(false)).collect();
        let linked = Linked {
            ending_duties: None,
            when_full: None,
            has_default_budget: false,
        };
        Self::new(platform, hooks, backlog, seats, asleep, linked)
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub(super) const LINKS_ON_USE: bool = B::Memory::IS_SCARCE;
    pub(super) const IS_POLLED: bool = H::REQUEST_POLL.is_some();

    const_fn! {
        pub(crate) fn new(
            platform: B::Platform,
            hooks: H,
            backlog: B,
            seats: TableOf<B, Seat<B::Platform>>,
            asleep: TableOf<B, AtomicBool>,
            linked: Linked<B, H>,
        ) -> Self {
            let state = State {
                timekeeping: Timekeeping::NEW,
                lifecycle: Lifecycle::NEW,
                timers: Timers::NEW,
                #[cfg(feature = "std")]
                elastic: Elastic {
                    staff: Staff::NONE,
                    errands: BTreeMap::new(),
                    resizers: None,
                    last_ended: None,
                },
            };
            Self {
                platform,
                hooks,
                gate: Gate::new(),
                clock_watch: ClockWatch::new(),
                clock_duties: Late::new(),
                room_duties: Late::new(),
                ending_duties: Late::starting_as(linked.ending_duties),
                shed: Late::new(),
                when_full: linked.when_full,
                has_default_budget: linked.has_default_budget,
                limits_used: AtomicBool::new(false),
                worker_count: AtomicUsize::new(0),
                seats,
                #[cfg(feature = "std")]
                added_seats: Annex::new(),
                #[cfg(feature = "std")]
                bulletin: Bulletin::new(),
                backlog,
                producers: CachePadded::new(Producers::new()),
                idle: Idle::new(asleep),
                state: CachePadded::new(Mutex::new(state)),
                counters: Counters::new(),
                idle_waiters: WaitList::new(),
                exit_waiters: WaitList::new(),
                removers: WaitList::new(),
            }
        }
    }

    #[inline]
    pub fn platform(&self) -> &B::Platform {
        &self.platform
    }

    #[inline]
    pub fn hooks(&self) -> &H {
        &self.hooks
    }

    #[inline]
    pub fn backlog(&self) -> &B {
        &self.backlog
    }

    #[inline]
    pub fn policies(&self) -> &Policies {
        self.queues().policies()
    }

    pub fn now(&self) -> Instant {
        self.platform.now()
    }

    /// As it was started. The queues never change.
    #[inline]
    pub fn worker_count(&self) -> usize {
        self.worker_count.load(Acquire)
    }

    /// How many tasks may run at once.
    #[inline]
    pub fn thread_count(&self) -> usize {
        #[cfg(feature = "std")]
        if let Some(count) = self.bulletin.count() {
            return count;
        }
        self.worker_count()
    }

    /// Whether `worker` has an id past the last queue's.
    #[inline]
    pub(super) fn is_added(&self, worker: WorkerId) -> bool {
        cfg!(feature = "std") && worker.index() >= self.seats.as_ref().len()
    }

    /// Which of this engine's workers is calling, if any.
    #[inline]
    pub fn current_worker(&self) -> Option<WorkerId> {
        self.hooks.current_worker(|| {
            let me = Some(self.platform.current());
            let is_mine = |seat: &Seat<_>| seat.thread.with(|thread| *thread == me);
            self.seats
                .as_ref()
                .iter()
                .position(is_mine)
                .map(WorkerId::from_index)
        })
    }

    /// Has `who` woken at `deadline`, or when `token` is cancelled, as far as the host can.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(super) fn watch_for<W: Into<core::task::Waker>>(
        &self,
        who: impl FnOnce() -> W,
        deadline: Instant,
        token: Option<&CancelToken>,
    ) -> Watch {
        self.hooks.watch(|| who().into(), deadline, token)
    }

    #[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))]
    pub(super) fn watch_for<W>(
        &self,
        _: impl FnOnce() -> W,
        _: Instant,
        _: Option<&CancelToken>,
    ) -> Watch {
        None
    }

    pub(crate) fn thread_of(&self, worker: WorkerId) -> Option<<B::Platform as Platform>::Thread> {
        self.seat(worker).thread.with(|thread| thread.clone())
    }

    #[inline]
    pub(super) fn queues(&self) -> &Queues<B::Platform, B::Queue, B::Memory> {
        self.backlog.queues()
    }

    #[inline]
    pub(super) fn seat(&self, worker: WorkerId) -> &Seat<B::Platform> {
        #[cfg(feature = "std")]
        if let Some(index) = worker.index().checked_sub(self.seats.as_ref().len()) {
            return (self.added_seats.get(index)).expect("a worker is given a seat as it is hired");
        }
        &self.seats.as_ref()[worker.index()]
    }

    /// The counters for what others do to the tasks of `queue`, if one was chosen.
    pub(super) fn counters_of(&self, queue: Option<QueueId>) -> &Counters<LockOf<B>> {
        let seat = queue.and_then(|queue| self.seats.as_ref().get(queue.index()));
        seat.map_or(&self.counters, |seat| seat.counters.by_others())
    }
}
