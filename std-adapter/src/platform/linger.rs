//! A short spin before sleeping, kept up only while it pays.
//!
//! Sleeping and being woken takes tens of microseconds; a spin that succeeds takes under one. A
//! spin that fails is pure waste, so after each failure in a row a thread passes up twice as many
//! chances. It does not yield, unless there is [one core](super::one_core): beside busy processes,
//! that gives away a whole time slice.

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

use super::one_core;

/// Longer than a wake-up, or two threads that both sleep could never get back into step.
const PATIENCE: Duration = Duration::from_micros(100);
const POLLS_BETWEEN_CLOCK_READINGS: u32 = 16;
const MAX_SKIPS: u32 = 64;

#[derive(Clone, Copy)]
struct Record {
    /// How many chances the last failure cost.
    penalty: u32,
    skips_left: u32,
}

const CLEAN: Record = Record {
    penalty: 0,
    skips_left: 0,
};

thread_local! {
    static RECORD: Cell<Record> = const { Cell::new(CLEAN) };
}

pub(super) fn linger(ready: impl FnMut() -> bool) -> bool {
    let record = RECORD.get();
    if let Some(skips_left) = record.skips_left.checked_sub(1) {
        RECORD.set(Record {
            skips_left,
            ..record
        });
        return false;
    }
    let paid = match one_core::is_so() {
        true => one_core::yield_until(PATIENCE, ready),
        false => spin(ready),
    };
    let penalty = (2 * record.penalty).clamp(1, MAX_SKIPS);
    RECORD.set(if paid {
        CLEAN
    } else {
        Record {
            penalty,
            skips_left: penalty,
        }
    });
    paid
}

fn spin(mut ready: impl FnMut() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..POLLS_BETWEEN_CLOCK_READINGS {
            spin_loop();
            if ready() {
                return true;
            }
        }
        if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
    }
}

pub(super) fn pause(duration: Duration) {
    if one_core::is_so() {
        one_core::yield_until(duration, || false);
        return;
    }
    let start = Instant::now();
    while start.elapsed() < duration {
        spin_loop();
    }
}
