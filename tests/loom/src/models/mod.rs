mod clear;
mod directory;
mod elastic;
mod forks;
mod futures;
mod groups;
mod handles;
mod life;
mod room;
mod sleep;
mod tokens;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use millpond::TaskOptions;

use crate::platform::Signal;
use crate::pool::Pool;

/// A count that loom does not see, so that it adds no ordering to the model.
#[derive(Clone, Default)]
struct Tally(Arc<AtomicUsize>);

impl Tally {
    fn adder(&self) -> impl FnOnce() + Send + use<> {
        let tally = self.clone();
        move || {
            tally.0.fetch_add(1, Relaxed);
        }
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// Keeps one worker in a task until the signal is set.
fn start_held(pool: &Pool) -> Signal {
    hold(pool, TaskOptions::new())
}

/// As [`start_held`], with `options` for the task.
fn hold(pool: &Pool, options: impl Into<TaskOptions>) -> Signal {
    let (started, release) = (Signal::default(), Signal::default());
    let (start, released) = (started.setter(), release.clone());
    pool.post_with(options, move || {
        start();
        released.wait();
    })
    .unwrap();
    started.wait();
    release
}
