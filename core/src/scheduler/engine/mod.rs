//! What both static schedulers do, whoever runs their tasks.
//!
//! One lock guards the [`State`]. Each section does one small step, and whatever takes longer, such
//! as a scan, is a series of them. User code and the platform are called only between sections.
//!
//! | Module | Job |
//! |---|---|
//! | `submit`, `reject`, `room` | a task comes in, is refused, or waits for a slot |
//! | `run`, `remove` | a task is run by a worker, or ended without running |
//! | `items`, `timers`, `timed` | work items, timers, and what they share |
//! | `stop`, `inspect` | starting and stopping; reading the counters |

mod inspect;
mod items;
mod reject;
mod remove;
mod room;
mod run;
mod state;
mod stop;
mod submit;
mod timed;
mod timers;

use core::task::Waker;

pub(super) use self::items::{Item, Schedule};
use self::room::RoomEvent;
use self::run::Run;
pub(super) use self::state::{Queues, State, TaskKey, TaskSlot, WorkerQueue};
pub(super) use self::submit::{Admission, Request};
pub(super) use self::timers::{TimerSlot, add_timer};
use super::config::{Config, Hooks};
use super::storage::{Buffer, PanicHandler};
use crate::policies::Policies;
use crate::state::{Gate, Room};
use crate::sync::{Mutex, OnceRef, WaitList, const_fn};
use crate::time::Nanos;
use crate::{Instant, Panic, Platform, QueuePolicy, RejectionPolicy, WorkerId};

/// What the engine needs of either kind of platform.
pub(crate) trait Environment: Sync + 'static {
    fn now(&self) -> Instant;

    /// The most by which [`now`](Self::now) can be behind.
    fn resolution(&self) -> Nanos;

    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic>;
}

/// What differs between a scheduler with threads and a polled one.
pub(crate) trait Driver: Environment {
    /// Names the lock, and the threads that may wait.
    type Platform: Platform;
    /// Room for one closure.
    type Buffer: Buffer;
    type Queues: Queues<Buffer = Self::Buffer> + Send + ?Sized;

    const HAS_THREADS: bool = false;

    /// Where producers wait that can use only the queue of `worker`, if not with all the others.
    fn room_of(&self, _worker: usize) -> Option<&Room<Self::Platform>> {
        None
    }

    /// Whether the caller is a thread that may block until there is room.
    fn may_block(_: &Engine<'_, Self>) -> bool {
        false
    }

    /// Wakes a worker or asks for a poll, if `cause` needs one.
    fn notify(engine: &Engine<'_, Self>, cause: Cause);

    /// Closes a draining scheduler that is idle, and wakes whoever waits for that.
    fn close_if_drained(engine: &Engine<'_, Self>);
}

/// Why a worker may be needed.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// There is work that any worker may do.
    Work,
    /// There is a task for this worker alone.
    Pinned(usize),
    /// Something is due before the alarm, or with several workers may be.
    Time,
    /// The caller is a worker that is about to run user code, so another must take any work left.
    Busy,
    /// Work has gone without being run, so the scheduler may be idle.
    Removal,
}

/// A public scheduler, as its handles, timers and work items see it.
pub(crate) trait StaticScheduler: Send + Sync + 'static {
    type Driver: Driver + ?Sized;

    fn engine(&self) -> Engine<'_, Self::Driver>;

    fn timer_slots(&self) -> &[TimerSlot<Self::Driver>];
}

type LockOf<D> = <<D as Driver>::Platform as Platform>::Lock;

/// A scheduler's fields. The queues come last, so that `Q` can lose its capacity by unsizing.
pub(crate) struct Shared<D: Driver + ?Sized, Q: ?Sized = <D as Driver>::Queues> {
    /// Blank unless `is_custom`, so that a default scheduler is all zeroes and takes no flash.
    policies: Policies,
    is_custom: bool,
    pub(super) hooks: Hooks,
    pub(super) gate: Gate,
    linked: Linked<D>,
    /// Producers that can use any queue.
    room: Room<D::Platform>,
    /// Whoever waits for the scheduler to be idle, or to end.
    pub(super) watchers: WaitList<D::Platform>,
    state: Mutex<LockOf<D>, State<Q>>,
}

/// What the rejection policy does about a full queue.
pub(super) type WhenFull<D> = fn(&Engine<'_, D>, &mut Request<'_, D>) -> Admission;

/// The optional steps. Each is called through a pointer, which is set by the first call that needs
/// the step. So the linker drops the code of every feature that the firmware does not use.
struct Linked<D: Driver + ?Sized> {
    run_in_context: OnceRef<Run<D>>,
    run_timed: OnceRef<fn(&Engine<'_, D>, usize) -> bool>,
    expire: OnceRef<fn(&Engine<'_, D>, Instant)>,
    shed: OnceRef<fn(&Engine<'_, D>)>,
    tell_producers: OnceRef<fn(&Engine<'_, D>, RoomEvent)>,
    close_if_drained: OnceRef<fn(&Engine<'_, D>)>,
    when_full: Option<WhenFull<D>>,
}

impl<D: Driver + ?Sized, Q> Shared<D, Q> {
    const_fn! {
        /// `block` waits for room. Without it, [`RejectionPolicy::Block`] refuses.
        #[inline(always)] // Or a scheduler that is made at run time is copied on the stack.
        pub(super) fn new(config: Config, queues: Q, block: Option<WhenFull<D>>) -> Self {
            let Config { mut policies, hooks } = config;
            let (when_full, runs_inline) = match (policies.rejection, block) {
                (RejectionPolicy::Block, Some(_)) => (block, true),
                (RejectionPolicy::Block, None) => {
                    policies.rejection = RejectionPolicy::Reject;
                    (None, false)
                }
                (RejectionPolicy::CallerRuns, _) => (None, true),
                (RejectionPolicy::EvictLowest, _) => (Some(Engine::<D>::EVICT), false),
                _ => (None, false),
            };
            let has_budget = policies.default_run_budget.0 != Nanos::FOR_EVER.0;
            let is_custom = !policies.is_default();
            Self {
                policies: if is_custom { policies } else { Policies::BLANK },
                is_custom,
                hooks,
                gate: Gate::new(),
                linked: Linked {
                    run_in_context: OnceRef::starting_as(if runs_inline || has_budget { Some(const { &Engine::<D>::RUN_IN_CONTEXT }) } else { None }),
                    run_timed: OnceRef::new(),
                    expire: OnceRef::new(),
                    shed: OnceRef::new(),
                    tell_producers: OnceRef::new(),
                    close_if_drained: OnceRef::new(),
                    when_full,
                },
                room: Room::new(),
                watchers: WaitList::new(),
                state: Mutex::new(State::new(queues)),
            }
        }
    }
}

impl<D: Driver + ?Sized, Q: ?Sized> Shared<D, Q> {
    #[inline(always)]
    fn policies(&self) -> &Policies {
        if self.is_custom {
            &self.policies
        } else {
            &Policies::DEFAULT
        }
    }
}

/// A borrowed scheduler. Polled ones all lend the same type, whatever their platform and sizes, and
/// so share their machine code.
pub(crate) struct Engine<'a, D: Driver + ?Sized> {
    pub(super) shared: &'a Shared<D>,
    pub(super) driver: &'a D,
}

impl<D: Driver + ?Sized> Clone for Engine<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Driver + ?Sized> Copy for Engine<'_, D> {}

/// How many times in a row a panic's payload may panic on drop before it is leaked instead.
const PAYLOAD_DROPS: usize = 8;

impl<D: Driver + ?Sized> Engine<'_, D> {
    /// Enters one critical section.
    #[inline(always)]
    pub(super) fn lock<R>(&self, f: impl FnOnce(&mut State<D::Queues>) -> R) -> R {
        self.shared.state.with(f)
    }

    #[inline(always)]
    pub(super) fn policies(&self) -> &Policies {
        self.shared.policies()
    }

    /// This skips the test of `is_custom`, since [`Policies::BLANK`] has the default order.
    #[inline(always)]
    pub(super) fn order(&self) -> QueuePolicy {
        self.shared.policies.order
    }

    /// Whether a task with this `affinity` must stay in its queue. Blank policies share work too.
    #[inline(always)]
    pub(super) fn pins(&self, affinity: Option<WorkerId>) -> bool {
        (self.shared.policies).pins(self.policies().placement(affinity))
    }

    /// The first reading of the clock by which `delay` has surely passed.
    #[inline(always)] // For a constant delay, all but reading the clock is then done at compile time.
    pub(super) fn after(&self, delay: Nanos) -> Instant {
        let margin = match delay {
            Nanos::ZERO => Nanos::ZERO,
            _ => self.driver.resolution(),
        };
        Nanos(delay.0.saturating_add(margin.0)).after(|| self.driver.now())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.shared.gate.is_stopped()
    }

    pub(super) fn wake_task(&self, waker: Waker) {
        wake_task(self, waker);
    }
}

/// A waker is user code.
pub(super) fn wake_task(panics: &dyn PanicHandler, waker: Waker) {
    let mut waker = Some(waker);
    panics.contain(&mut || {
        if let Some(waker) = waker.take() {
            waker.wake();
        }
    });
}

impl<D: Driver + ?Sized> PanicHandler for Engine<'_, D> {
    fn contain(&self, f: &mut dyn FnMut()) {
        let mut caught = self.driver.catch_panic(f).err();
        if core::mem::needs_drop::<Panic>() {
            for _ in 0..PAYLOAD_DROPS {
                if caught.is_none() {
                    return;
                }
                caught = self.driver.catch_panic(&mut || _ = caught.take()).err();
            }
            #[allow(clippy::forget_non_drop)] // With `alloc`, a panic has a payload.
            core::mem::forget(caught);
        }
    }

    #[cold]
    fn report(&self, panic: Panic) {
        let (mut panic, hook) = (Some(panic), self.shared.hooks.on_panic);
        self.contain(&mut || {
            if let (Some(panic), Some(hook)) = (panic.take(), hook) {
                hook(panic);
            }
        });
    }
}
