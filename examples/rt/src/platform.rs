//! [`Platform`] for `rt`.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::marker::PhantomData;
use core::time::Duration;

use critical_section::Mutex;
use millpond_core::{CriticalSectionLock, Entry, Instant, Platform, ThreadSettings};

use crate::seat::Seat;
use crate::token::Thread;

const NANOS_PER_TICK: u32 = 1_000_000;

/// The kernel's own count wraps after 49 days, and keeps no record of that.
static TICKS: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));

/// Advances the clock and the kernel. Call it every millisecond, in place of `rt_tick_advance`.
pub fn tick() {
    unsafe extern "C" {
        safe fn rt_tick_advance();
    }
    critical_section::with(|section| TICKS.borrow(section).update(|ticks| ticks + 1));
    rt_tick_advance();
}

/// Says which tasks an [`Rt`] runs its threads on.
pub trait Settings: 'static {
    /// One for each thread that may run at a time.
    const SEATS: &[Seat];
}

/// The `rt` kernel. Interrupt handlers may call `try_post` on its pools.
pub struct Rt<S>(PhantomData<fn() -> S>);

impl<S: Settings> Rt<S> {
    /// The platform. It takes no bytes.
    pub const PLATFORM: Self = Self(PhantomData);
}

/// Why [`Rt`] could not start a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("every seat is in use")]
pub struct NoFreeSeat;

// SAFETY: panics abort on bare metal, so nothing unwinds. Tokens are static, so no handle dangles.
// An entry reaches its task through a critical section, which orders it after all that came before.
unsafe impl<S: Settings> Platform for Rt<S> {
    type Lock = CriticalSectionLock;
    type Thread = Thread;
    type SpawnError = NoFreeSeat;

    fn spawn(&self, _: &ThreadSettings<'_>, entry: Entry) -> Result<(), NoFreeSeat> {
        let mut entry = Some(entry);
        let is_seated = S::SEATS.iter().any(|seat| seat.offer(&mut entry));
        is_seated.then_some(()).ok_or(NoFreeSeat)
    }

    fn current(&self) -> Thread {
        Thread::current()
    }

    fn park(&self, thread: &Thread, timeout: Option<Duration>) {
        thread.wait(timeout.map(ticks_rounded_up));
    }

    fn unpark(thread: &Thread) {
        thread.wake();
    }

    fn now(&self) -> Instant {
        let ticks = critical_section::with(|section| TICKS.borrow(section).get());
        Instant::from_nanos(ticks * u64::from(NANOS_PER_TICK))
    }

    fn resolution(&self) -> Duration {
        Duration::from_nanos(NANOS_PER_TICK.into())
    }

    /// Waits until the thread's seat is free for another.
    fn join(&self, thread: &Thread) {
        // Sleeping lets a less urgent task take its last few steps.
        while !thread.has_ended() {
            rt::task::sleep(1);
        }
    }
}

/// A day at most, which is far from a wrap of the kernel's count.
fn ticks_rounded_up(timeout: Duration) -> u32 {
    let timeout = timeout.min(Duration::from_secs(24 * 3_600));
    timeout.as_secs() as u32 * 1_000 + timeout.subsec_nanos().div_ceil(NANOS_PER_TICK)
}
