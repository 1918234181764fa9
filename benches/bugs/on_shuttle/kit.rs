//! What the corpus is written with. Shuttle has no pool, so each task is a thread of its own, which
//! is what lets its schedulers choose among tasks.

use std::cell::RefCell;
use std::convert::Infallible;

pub use shuttle::{sync, thread};

pub struct ThreadPool(RefCell<Vec<thread::JoinHandle<()>>>);

impl ThreadPool {
    pub fn new(_threads: usize) -> Self {
        Self(RefCell::default())
    }

    pub fn post(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Infallible> {
        self.0.borrow_mut().push(thread::spawn(task));
        Ok(())
    }

    pub fn submit(&self, task: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
        thread::spawn(task)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            (self.0.take().into_iter()).for_each(|task| task.join().unwrap());
        }
    }
}
