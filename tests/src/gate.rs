//! Holding tasks at a known point.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, Thread};

use crate::PATIENCE;
use crate::watchdog::fail_without_unwinding;

/// Blocks whoever arrives until it is opened or dropped.
///
/// Bind it after the pool: a failing test then opens it before the pool's drop waits for workers.
#[derive(Debug, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    test: Thread,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    open: bool,
    arrivals: usize,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// A closure, one pointer wide, that arrives at the gate and waits for it to open.
    pub fn waiter(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let shared = Arc::clone(&self.0);
        move || {
            shared.change(|state| state.arrivals += 1);
            // A pool would swallow a panic here, and the test could then pass.
            if !shared.wait_until(|state| state.open) {
                let test = shared.test.name().unwrap_or("a test");
                fail_without_unwinding(&format!("{test} never opened its gate"));
            }
        }
    }

    /// Blocks until there have been `count` arrivals in all, and panics after [`PATIENCE`].
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        let arrived = self.0.wait_until(|state| state.arrivals >= count);
        assert!(arrived, "fewer than {count} arrived at the gate");
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.0.change(|state| state.open = true);
    }
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            test: thread::current(),
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// Returns false if it ran out of patience.
    fn wait_until(&self, done: impl Fn(&State) -> bool) -> bool {
        let (state, wait) = self
            .changed
            .wait_timeout_while(self.lock(), PATIENCE, |state| !done(state))
            .unwrap();
        drop(state);
        !wait.timed_out()
    }
}
