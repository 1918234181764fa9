//! The one scheduler that every pool runs.
//!
//! A task is admitted (`admit`), placed (`place`) or refused (`reject`, `room`), picked from its
//! queue (`pick`) by a worker (`worker`) or recalled from it (`recall`), and ended (`finish`).
//! `sleep` keeps workers asleep exactly while there is nothing for them, and `life` starts and
//! stops them.

mod admit;
mod agenda;
mod counters;
mod finish;
mod handle;
mod host;
mod index;
mod life;
mod pace;
mod pick;
mod place;
mod recall;
mod reject;
mod room;
mod sleep;
mod streak;
mod ticket;
mod timer;
mod view;
mod worker;

pub use self::admit::{OnRefusal, Submitted};
pub(crate) use self::agenda::FixedAgenda;
pub use self::agenda::{Agenda, Appointment, Timed, TimerId};
use self::counters::Counters;
pub use self::handle::RawHandle;
pub use self::host::{Host, Policies, Topology};
pub use self::index::WorkerIndex;
pub use self::life::StartError;
use self::life::{Gate, Life};
use self::recall::Generation;
use self::sleep::Idlers;
pub use self::ticket::Ticket;
pub use self::timer::Timer;
pub use self::view::Worker;
pub use self::worker::WorkerState;
use crate::queue::Queue;
use crate::sync::atomic::Ordering::Acquire;
use crate::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};
use crate::sync::{CachePadded, Mutex, WaitList, const_fn};
use crate::task::Job;
use crate::{Instant, Platform};

type LockOf<H> = <<H as Host>::Platform as Platform>::Lock;
type JobOf<H> = Job<<H as Host>::Buffer>;

pub struct Engine<H: Host> {
    // Read on every task, and hardly ever written.
    platform: H::Platform,
    host: H,
    policies: Policies,
    workers: H::Workers,
    /// How many of `workers` are in use: 0 until the start.
    worker_count: AtomicUsize,
    gate: Gate,
    /// Every lane that has ever been used. With one priority, no worker need look for a higher.
    lanes_used: AtomicU16,
    /// Whether any task has had limits. If not, there is never anything to shed.
    limits_used: AtomicBool,
    /// Moves on each `cancel_all`, which is how running tasks learn of it.
    generation: AtomicUsize,
    /// Moves whenever the agenda changes, so workers can cache when it is next due.
    agenda_version: AtomicUsize,
    /// Producers waiting for room in any queue.
    room: WaitList<H::Platform>,

    idlers: CachePadded<Idlers>,
    busy: CachePadded<Busy<H>>,
}

/// The state that is written often enough to be kept off the cache lines of the rest.
struct Busy<H: Host> {
    life: Mutex<LockOf<H>, Life<H>>,
    /// Whose turn it is, under round robin.
    turn: AtomicUsize,
    /// For tasks that no worker was chosen for, and for those that their callers ran.
    counters: Counters<LockOf<H>>,
    idle_waiters: WaitList<H::Platform>,
    exit_waiters: WaitList<H::Platform>,
    /// Threads that have taken tasks out of turn, and have not yet finished ending them.
    recallers: WaitList<H::Platform>,
}

impl<H: Host> Engine<H> {
    /// Streaks, pacing and bare calls serve queues with two sides. A static pool is spared the code.
    const TWO_SIDED: bool = Queue::<LockOf<H>, H::Storage>::TWO_SIDED;

    const_fn! {
        pub fn new(platform: H::Platform, host: H, workers: H::Workers, policies: Policies) -> Self {
            Self {
                platform,
                host,
                policies,
                workers,
                worker_count: AtomicUsize::new(0),
                gate: Gate::new(),
                lanes_used: AtomicU16::new(0),
                limits_used: AtomicBool::new(false),
                generation: AtomicUsize::new(0),
                agenda_version: AtomicUsize::new(0),
                room: WaitList::new(),
                idlers: CachePadded::new(Idlers::new()),
                busy: CachePadded::new(Busy {
                    life: Mutex::new(Life::NEW),
                    turn: AtomicUsize::new(0),
                    counters: Counters::new(),
                    idle_waiters: WaitList::new(),
                    exit_waiters: WaitList::new(),
                    recallers: WaitList::new(),
                }),
            }
        }
    }

    pub fn platform(&self) -> &H::Platform {
        &self.platform
    }

    pub fn host(&self) -> &H {
        &self.host
    }

    pub fn now(&self) -> Instant {
        self.platform.now()
    }

    #[inline]
    pub fn worker_count(&self) -> usize {
        self.worker_count.load(Acquire)
    }

    /// The `Debug` output of a pool called `name`.
    pub fn describe(&self, name: &str, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct(name)
            .field("thread_count", &self.worker_count())
            .field("pending", &self.pending())
            .field("is_stopped", &self.is_stopped())
            .finish_non_exhaustive()
    }

    /// The workers in use.
    #[inline]
    fn workers(&self) -> &[WorkerState<H>] {
        self.workers
            .as_ref()
            .get(..self.worker_count())
            .unwrap_or_default()
    }

    /// The workers whose queues are in use.
    #[inline]
    fn queue_owners(&self) -> &[WorkerState<H>] {
        match self.policies.topology {
            Topology::OneQueue => self.workers().get(..1).unwrap_or_default(),
            Topology::Sharing | Topology::Isolated => self.workers(),
        }
    }

    #[inline]
    fn worker_at(&self, index: WorkerIndex) -> &WorkerState<H> {
        &self.workers.as_ref()[index.0]
    }

    /// The queue that `worker` takes from first.
    #[inline]
    fn home_of(&self, worker: WorkerIndex) -> WorkerIndex {
        if self.policies.topology == Topology::OneQueue {
            WorkerIndex::FIRST
        } else {
            worker
        }
    }
}
