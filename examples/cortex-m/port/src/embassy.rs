//! A clock on the application's embassy-time driver.
#![allow(unsafe_code)]

use core::mem;
use core::task::{RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use embassy_time_driver::TICK_HZ;
use millpond_core::Instant;

use crate::Clock;

/// The clock of `embassy-time`, which on most chips lets the core sleep until something is due.
///
/// Turn on one of that crate's `generic-queue-N` features, with a slot for each scheduler. Its default
/// queue serves only the tasks of embassy's own executor, and panics on any other waker.
#[derive(Clone, Copy, Debug)]
pub struct EmbassyTime;

/// `TICKS` ticks take `NANOS` nanoseconds. In lowest terms, so that centuries of ticks fit in 64 bits.
const NANOS: u64 = 1_000_000_000 / gcd(1_000_000_000, TICK_HZ);
const TICKS: u64 = TICK_HZ / gcd(1_000_000_000, TICK_HZ);

const fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The data of each waker is a `fn()`.
static RING: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &RING), call, call, |_| {});

unsafe fn call(data: *const ()) {
    // SAFETY: `set_alarm` made the pointer from a `fn()`.
    unsafe { mem::transmute::<*const (), fn()>(data)() }
}

impl Clock for EmbassyTime {
    type Alarm = ();

    const ALARM: () = ();
    /// A nanosecond more, since `now` rounds down.
    const RESOLUTION: Duration = Duration::from_nanos(NANOS.div_ceil(TICKS) + (TICKS > 1) as u64);

    fn now() -> Instant {
        let ticks = embassy_time_driver::now();
        Instant::from_nanos(ticks / TICKS * NANOS + ticks % TICKS * NANOS / TICKS)
    }

    fn set_alarm((): &(), due: Instant, ring: fn()) {
        if due != Instant::NEVER {
            let nanos = due.as_nanos();
            let ticks = nanos / NANOS * TICKS + (nanos % NANOS * TICKS).div_ceil(NANOS);
            // SAFETY: the vtable's functions only copy or call the `fn()`, as any thread may.
            let waker = unsafe { Waker::new(ring as *const (), &RING) };
            embassy_time_driver::schedule_wake(ticks, &waker);
        }
    }
}
