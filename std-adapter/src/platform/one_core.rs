//! Waiting for a moment in a process that has one core, where a spin only holds up what it waits for.
//!
//! Yielding is several times quicker there than sleeping and being woken. But beside a busy process it
//! gives away a whole time slice, so a thread that loses one stops yielding for a while.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A yield that takes this long went to somebody's time slice.
const LOST: Duration = Duration::from_micros(500);

/// A thread then holds off for this many times as long, so that it loses about 1% of its time at most.
const HOLD_OFF: u32 = 100;
/// Or a process that was suspended would hold off for hours.
const LONGEST_HOLD_OFF: Duration = Duration::from_secs(1);

static IS_SO: AtomicBool = AtomicBool::new(false);

thread_local! {
    static NOT_BEFORE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Asks the system again. That reads files and allocates, so it is done only as a pool starts.
pub(crate) fn detect() {
    let is_so = thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    IS_SO.store(is_so, Relaxed);
}

#[inline]
pub(crate) fn is_so() -> bool {
    IS_SO.load(Relaxed)
}

/// Yields until `ready` comes true, for `limit` at most, and returns whether it has.
pub(super) fn yield_until(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    let mut now = start;
    while now - start < limit && NOT_BEFORE.get().is_none_or(|it| it <= now) {
        thread::yield_now();
        let away = now.elapsed();
        now += away;
        if away > LOST {
            NOT_BEFORE.set(Some(now + (away * HOLD_OFF).min(LONGEST_HOLD_OFF)));
        }
        if ready() {
            return true;
        }
    }
    false
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_thread_that_was_kept_away_stops_yielding() {
        assert!(yield_until(MINUTE, || true));
        let mut looks = 0;
        let slow_look = || {
            thread::sleep(2 * LOST);
            looks += 1;
            looks > 2
        };
        assert!(!yield_until(MINUTE, slow_look));
    }
}
