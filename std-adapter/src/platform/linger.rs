//! Spinning before a thread parks, with exponential back-off when that does not help.
//!
//! Sleeping and being woken takes tens of microseconds; a spin that succeeds takes under one. A wait that
//! fails is pure waste, so a thread then skips its next spin, and twice as many after each further
//! failure in a row.
//!
//! A spin only holds up a thread that needs the same core. So a waiter soon begins to yield, and does so at
//! once if the process has one core.

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

use super::yielding::{has_one_core, try_yield};

/// Longer than a wake-up, or two threads that both sleep could never get back into step.
const MAX_SPIN: Duration = Duration::from_micros(100);
const SPIN_BEFORE_YIELDING: Duration = Duration::from_micros(4);
/// The clock is read once in each round.
const POLLS_PER_ROUND: u32 = 16;
const MAX_SKIPS: u32 = 64;

thread_local! {
    /// How many spins the last failure has the thread skip, and how many of those are left.
    static PENALTY: Cell<u32> = const { Cell::new(0) };
    static SKIPS_LEFT: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn linger(ready: impl FnMut() -> bool) -> bool {
    if let Some(skips_left) = SKIPS_LEFT.get().checked_sub(1) {
        SKIPS_LEFT.set(skips_left);
        return false;
    }
    let is_ready = wait(MAX_SPIN, ready);
    let doubled = (2 * PENALTY.get()).clamp(1, MAX_SKIPS);
    PENALTY.set(if is_ready { 0 } else { doubled });
    SKIPS_LEFT.set(PENALTY.get());
    is_ready
}

pub(super) fn pause(duration: Duration) {
    let start = Instant::now();
    let yields = || try_yield(Instant::now(), || false).is_some();
    while start.elapsed() < duration && (!has_one_core() || yields()) {
        spin_loop();
    }
}

/// Waits for about `limit` at most, and returns whether `ready` has come true.
fn wait(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let polls = if has_one_core() { 0 } else { POLLS_PER_ROUND };
    let mut start = None;
    loop {
        for _ in 0..polls {
            spin_loop();
            if ready() {
                return true;
            }
        }
        let now = Instant::now();
        let waited = now - *start.get_or_insert(now);
        let yields = waited < limit && (polls == 0 || waited > SPIN_BEFORE_YIELDING);
        match yields.then(|| try_yield(now, &mut ready)).flatten() {
            Some(true) => return true,
            None if waited >= limit || polls == 0 => return false,
            _ => {}
        }
    }
}
