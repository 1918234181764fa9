//! Recording what ran, in order.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::waker_from;

/// A list that any thread can append to. Clones share one list.
#[derive(Debug)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    /// An empty log.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Appends `entry`.
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A task that appends `entry` if it is run.
    pub fn task(&self, entry: T) -> impl FnOnce() + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    /// A waker that appends what `entry` gives, on the thread that wakes it.
    pub fn waker(&self, entry: impl Fn() -> T + Send + Sync + 'static) -> Waker
    where
        T: Send + 'static,
    {
        let log = self.clone();
        waker_from(move || log.push(entry()))
    }

    /// How many entries there are.
    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Empties the log, and returns what it held.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::new()
    }
}
