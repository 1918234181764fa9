mod clear;
mod elastic;
mod forks;
mod futures;
mod giving_way;
mod groups;
mod handles;
mod hints;
mod life;
mod room;
mod sleep;
mod static_scheduler;
mod tokens;
mod turns;
mod waits;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use millpond::{Spawner, TaskOptions};

use crate::platform::{LoomPlatform, Signal, switch_point};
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

/// A task that has started, and does its work once it is told to `go`. The race ends with it.
struct Gated {
    go: Signal,
    done: Signal,
}

impl Gated {
    fn start(spawner: &Spawner<LoomPlatform>, work: impl FnOnce() + Send + 'static) -> Self {
        let [started, go, done] = [(); 3].map(|()| Signal::default());
        let (start, told, finish) = (started.setter(), go.clone(), done.finisher());
        let task = move || {
            start();
            told.wait();
            work();
            finish();
        };
        spawner.post(task).unwrap();
        started.wait();
        Self { go, done }
    }
}

/// Something that tasks must use one at a time. Loom fails the model if two uses are not ordered.
#[derive(Clone, Default)]
struct Exclusive(Arc<loom::cell::Cell<usize>>);

// SAFETY: loom runs one thread at a time, and panics at an access that would have been a race.
#[allow(unsafe_code)]
unsafe impl Send for Exclusive {}

impl Exclusive {
    fn touch(&self) {
        let uses = self.0.get();
        switch_point();
        self.0.set(uses + 1);
    }
}
