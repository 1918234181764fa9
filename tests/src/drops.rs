//! Seeing when values are dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Counts the drops of its tokens. Clones share one count.
#[derive(Clone, Debug, Default)]
pub struct DropCounter(Arc<AtomicUsize>);

/// A move-only value that adds one to its [`DropCounter`] when dropped.
#[derive(Debug)]
pub struct DropToken(DropCounter);

impl DropCounter {
    /// A counter at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new token.
    pub fn token(&self) -> DropToken {
        DropToken(self.clone())
    }

    /// A task that owns a token, so it counts whether it is run or dropped.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let token = self.token();
        move || drop(token)
    }

    /// How many tokens have been dropped.
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for DropToken {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}

/// Calls a closure when dropped.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl OnDrop {
    /// A value whose drop calls `f`.
    pub fn new(f: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(f)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(f) = self.0.take() {
            f();
        }
    }
}
