//! Holding tasks at a known point.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use crate::PATIENCE;

/// Blocks whoever arrives until it is opened or dropped.
///
/// Bind it after the pool: a failing test then opens it before the pool's drop waits for workers.
#[derive(Debug, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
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
            shared.wait_until("the gate opens", |state| state.open);
        }
    }

    /// Blocks until there have been `count` arrivals in all, and panics after [`PATIENCE`].
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        self.0
            .wait_until("enough arrive at the gate", |state| state.arrivals >= count);
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.0.change(|state| state.open = true);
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

    #[track_caller]
    fn wait_until(&self, what: &str, done: impl Fn(&State) -> bool) {
        let (state, wait) = self
            .changed
            .wait_timeout_while(self.lock(), PATIENCE, |state| !done(state))
            .unwrap();
        drop(state);
        assert!(!wait.timed_out(), "gave up waiting until {what}");
    }
}
