//! The user's hooks, and how long they live.

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, Mutex};

use millpond_core::{Panic, WorkerId};

use crate::platform::checked;
use crate::sync::lock;

type Callback<A> = Option<Box<dyn Fn(A) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Callbacks {
    pub(crate) on_thread_start: Callback<WorkerId>,
    pub(crate) on_thread_stop: Callback<WorkerId>,
    pub(crate) on_panic: Callback<Panic>,
}

/// Handles and timers keep an engine alive, but must not keep what its hooks capture. So the hooks
/// go with their last user: the pool, its workers, or a panic that has yet to be read.
pub(super) struct Leased {
    callbacks: Mutex<Option<Arc<Callbacks>>>,
    users: AtomicUsize,
}

impl Leased {
    pub(super) fn new(callbacks: Callbacks, users: usize) -> Self {
        Self {
            callbacks: Mutex::new(Some(Arc::new(callbacks))),
            users: AtomicUsize::new(users),
        }
    }

    pub(super) fn call<A>(&self, select: fn(&Callbacks) -> &Callback<A>, argument: A) {
        let callbacks = lock(&self.callbacks).clone();
        if let Some(callback) = callbacks.as_deref().and_then(|all| select(all).as_ref()) {
            callback(argument);
        }
    }

    /// For a panic that is about to be stored in a handle.
    pub(super) fn retain(&self) {
        checked::panic_stored();
        self.users.fetch_add(1, AcqRel);
    }

    pub(super) fn release(&self) {
        if self.users.fetch_sub(1, AcqRel) == 1 {
            let callbacks = lock(&self.callbacks).take();
            drop(callbacks); // User code, so outside the lock.
        }
    }
}
