//! Spinning before a thread parks, with exponential back-off when that does not help.
//!
//! Sleeping and being woken takes tens of microseconds; a spin that succeeds takes under one. A wait that
//! fails is pure waste, so a thread then skips its next spin, and twice as many after each further
//! failure in a row.
//!
//! A spin only holds up a thread that needs the same core. So a waiter soon begins to yield, and does so at
//! once if the process has one core. But beside a busy process a yield gives away a whole time slice, so a
//! thread that loses one stops yielding for a while.

use std::cell::Cell;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// Longer than a wake-up, or two threads that both sleep could never get back into step.
const MAX_SPIN: Duration = Duration::from_micros(100);
const SPIN_BEFORE_YIELDING: Duration = Duration::from_micros(4);
/// The clock is read once in each round.
const POLLS_PER_ROUND: u32 = 16;
const MAX_SKIPS: u32 = 64;

/// A yield that takes this long has given another thread a whole time slice.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// The thread then stops yielding for this many times as long, so that it loses about 1% of its time
/// at most.
const HOLD_OFF: u32 = 100;
/// Without this limit, a process that was suspended would stop yielding for hours.
const MAX_HOLD_OFF: Duration = Duration::from_secs(1);

static HAS_ONE_CORE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many spins the last failure has the thread skip, and how many of those are left.
    static PENALTY: Cell<u32> = const { Cell::new(0) };
    static SKIPS_LEFT: Cell<u32> = const { Cell::new(0) };
    static YIELDS_FROM: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Asks the system again. That reads files and allocates, so it is done only as a pool starts.
pub(crate) fn detect_one_core() {
    let cores = thread::available_parallelism();
    HAS_ONE_CORE.store(cores.is_ok_and(|cores| cores.get() == 1), Relaxed);
}

#[inline]
pub(crate) fn has_one_core() -> bool {
    HAS_ONE_CORE.load(Relaxed)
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
    while start.elapsed() < duration && (!has_one_core() || try_yield(Instant::now())) {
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
        let has_yielded =
            waited < limit && (polls == 0 || waited > SPIN_BEFORE_YIELDING) && try_yield(now);
        if has_yielded && ready() {
            return true;
        } else if waited >= limit || (polls == 0 && !has_yielded) {
            return false;
        }
    }
}

/// Yields, or returns false if a recent yield has cost this thread a time slice.
fn try_yield(now: Instant) -> bool {
    if YIELDS_FROM.get().is_some_and(|from| now < from) {
        return false;
    }
    thread::yield_now();
    let away = now.elapsed();
    if away > SLOW_YIELD {
        YIELDS_FROM.set(Some(now + away + (away * HOLD_OFF).min(MAX_HOLD_OFF)));
    }
    true
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_was_kept_away_stops_yielding() {
        let before_a_long_yield = Instant::now() - 20 * SLOW_YIELD;
        assert!(try_yield(before_a_long_yield));
        assert!(!try_yield(before_a_long_yield + 40 * SLOW_YIELD));
        assert!(try_yield(Instant::now() + 2 * MAX_HOLD_OFF));
    }
}
