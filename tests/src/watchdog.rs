//! Turning a hang into a failure.

use std::backtrace::Backtrace;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that should come at once. Only a failing test spends it.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The guard that [`watchdog`] returns.
#[derive(Debug)]
#[must_use = "the watch ends when this is dropped"]
pub struct Watchdog {
    _alive: Sender<()>,
}

/// Fails the test binary, naming the calling test, unless the guard is dropped within a minute.
///
/// Bind it first, so that it also covers the drop of the test's pools.
pub fn watchdog() -> Watchdog {
    let test = thread::current();
    let (alive, ended) = mpsc::channel();
    thread::spawn(move || {
        if ended.recv_timeout(2 * PATIENCE) == Err(RecvTimeoutError::Timeout) {
            fail_without_unwinding(&format!("{} hung", test.name().unwrap_or("a test")));
        }
    });
    Watchdog { _alive: alive }
}

/// Waits for a condition that offers nothing to block on.
///
/// # Panics
///
/// If it is still false after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Ends the test binary as a failure.
pub(crate) fn fail_without_unwinding(message: &str) -> ! {
    // Not `eprintln!`, whose output the harness captures and would never get to show.
    let _ = writeln!(std::io::stderr(), "\n{message}\n{}", Backtrace::capture());
    std::process::exit(101);
}
