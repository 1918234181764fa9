//! Yielding the core to the thread that the caller waits for, unless that keeps work waiting.
//!
//! Beside a busy thread, a yield gives away a whole time slice. Nobody wakes a thread that is only yielding,
//! so its work waits that long too. A thread to which this happens stops yielding for a while.
//!
//! But on one core, a thread that does not yield parks, and each wake takes the core from its producer for
//! one task. And there the busy thread is often that producer between two batches, or a worker in the very
//! task that is awaited. So on one core a slow yield counts only if it has held something up.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// A yield that takes this long has given another thread a whole time slice.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// The thread then stops yielding for this many times as long, so that it loses about 1% of its time
/// at most.
const HOLD_OFF: u32 = 100;
/// Without this limit, a process that was suspended would stop yielding for hours.
const MAX_HOLD_OFF: Duration = Duration::from_secs(1);
/// A slow yield is no exception if fewer batches than this have arrived since the last.
const FEW_ARRIVALS: u64 = 3;

static HAS_ONE_CORE: AtomicBool = AtomicBool::new(false);

/// On one core, how many threads are inside a yield. Events are recorded only while any is.
static YIELDERS: AtomicUsize = AtomicUsize::new(0);
static HISTORY: Mutex<History> = Mutex::new(History::NEW);

thread_local! {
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

/// What tells a yielding thread who has had the core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    /// Work has been queued. Of several in a row, the first counts.
    Arrival,
    /// A worker is between tasks: its results are ready, and what has arrived waits no longer.
    Search,
}

impl Event {
    #[inline]
    pub(crate) fn note(self) {
        if YIELDERS.load(Relaxed) > 0 {
            lock(&HISTORY).record(self, Instant::now());
        }
    }
}

/// What all pools have lately done with their one core.
struct History {
    latest: Option<(Event, Instant)>,
    arrivals: u64,
    /// The count of arrivals as the last slow yield began, and the time at which it ended.
    last_slow: Option<(u64, Instant)>,
}

impl History {
    const NEW: Self = Self {
        latest: None,
        arrivals: 0,
        last_slow: None,
    };

    fn record(&mut self, event: Event, now: Instant) {
        if event == Event::Search || !self.has_arrival() {
            self.latest = Some((event, now));
            self.arrivals += u64::from(event == Event::Arrival);
        }
    }

    fn has_arrival(&self) -> bool {
        matches!(self.latest, Some((Event::Arrival, _)))
    }

    /// Whether a slow yield, which began after this many `arrivals`, has held anything up. `is_ready` says
    /// whether what its thread waits for has come.
    fn judge(&mut self, (start, end): (Instant, Instant), arrivals: u64, is_ready: bool) -> bool {
        // If nearly every batch comes with a slow yield, its producer may be waiting behind the busy thread.
        let is_frequent = |(before, ended): (u64, Instant)| {
            ended <= start && (1..FEW_ARRIVALS).contains(&arrivals.saturating_sub(before))
        };
        let since = self.latest.map_or(start, |(_, at)| at);
        let last_slow = self.last_slow.replace((arrivals, end));
        last_slow.is_some_and(is_frequent)
            || ((self.has_arrival() || is_ready) && end - since > SLOW_YIELD)
    }
}

/// Yields in any case. On one core, it returns how many arrivals there had been before.
pub(super) fn yield_now() -> Option<u64> {
    let arrivals = has_one_core().then(|| {
        let mut history = lock(&HISTORY);
        if YIELDERS.fetch_add(1, Relaxed) == 0 {
            history.latest = None;
        }
        history.arrivals
    });
    thread::yield_now();
    arrivals.inspect(|_| _ = YIELDERS.fetch_sub(1, Relaxed))
}

/// Yields, and gives what `ready` says afterwards. `None` if the thread has stopped yielding for now.
pub(super) fn try_yield(start: Instant, ready: impl FnOnce() -> bool) -> Option<bool> {
    if YIELDS_FROM.get().is_some_and(|from| start < from) {
        return None;
    }
    let arrivals = yield_now();
    let (end, is_ready) = (Instant::now(), ready());
    let held_up = |arrivals| lock(&HISTORY).judge((start, end), arrivals, is_ready);
    if end - start > SLOW_YIELD && arrivals.is_none_or(held_up) {
        YIELDS_FROM.set(Some(end + ((end - start) * HOLD_OFF).min(MAX_HOLD_OFF)));
    }
    Some(is_ready)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_was_kept_from_its_work_stops_yielding() {
        let yields_at = |start| try_yield(start, || true).is_some();
        let before_a_long_yield = Instant::now() - 20 * SLOW_YIELD;
        assert!(yields_at(before_a_long_yield));
        assert!(!yields_at(before_a_long_yield + 40 * SLOW_YIELD));
        assert!(yields_at(Instant::now() + 2 * MAX_HOLD_OFF));
    }

    /// Judges the next yield, of 4 ms, in which each event came so many milliseconds after its start.
    fn judge(history: &mut History, events: &[(Event, u64)], is_ready: bool) -> bool {
        let start = history.last_slow.map_or_else(Instant::now, |last| last.1);
        let (at, arrivals) = (|ms| start + Duration::from_millis(ms), history.arrivals);
        history.latest = None;
        for &(event, millis) in events {
            history.record(event, at(millis));
        }
        history.judge((start, at(4)), arrivals, is_ready)
    }

    #[test]
    fn on_one_core_a_slow_yield_counts_only_if_something_waited_through_it() {
        use Event::{Arrival, Search};
        let counts = |events: &[_], is_ready| judge(&mut { History::NEW }, events, is_ready);
        assert!(counts(&[(Arrival, 0), (Arrival, 4)], false), "work waited");
        assert!(counts(&[(Search, 0)], true), "a result waited");
        assert!(!counts(&[], false), "nothing came");
        assert!(!counts(&[(Arrival, 4)], true), "the producer ran");
        assert!(!counts(&[(Search, 0), (Search, 4)], true), "the task ran");
        assert!(!counts(&[(Arrival, 0), (Search, 0)], false), "it was taken");
    }

    #[test]
    fn on_one_core_a_slow_yield_for_each_batch_counts() {
        let (history, late) = (&mut { History::NEW }, [(Event::Arrival, 4)]);
        assert!(!judge(history, &late, true));
        history.arrivals += FEW_ARRIVALS;
        assert!(!judge(history, &late, true));
        assert!(judge(history, &late, true));
    }
}
