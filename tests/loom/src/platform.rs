//! Loom's threads and locks as a [`Platform`].
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::time::Duration;

use loom::sync::{Condvar, Mutex, Notify};
use loom::thread::JoinHandle;
use millpond_core::{Entry, Instant, Lock, Platform, ThreadSettings};

/// Starts a thread with room for tasks to nest on its stack.
pub fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let builder = loom::thread::Builder::new().stack_size(0x4000);
    builder.spawn(f).unwrap()
}

/// A token that one thread sets and another waits for. Clones share it.
#[derive(Clone, Default)]
pub struct Signal(Arc<(Mutex<bool>, Condvar)>);

impl Signal {
    pub fn set(&self) {
        let (token, changed) = &*self.0;
        *token.lock().unwrap() = true;
        changed.notify_one();
    }

    /// A task that sets the token.
    pub fn setter(&self) -> impl FnOnce() + Send + use<> {
        let signal = self.clone();
        move || signal.set()
    }

    /// As [`setter`](Self::setter), for the step that decides a race. What follows has one schedule.
    pub fn finisher(&self) -> impl FnOnce() + Send + use<> {
        let signal = self.clone();
        move || {
            loom::skip_branch();
            signal.set()
        }
    }

    /// Waits for the token, and takes it.
    pub fn wait(&self) {
        let (token, changed) = &*self.0;
        let mut token = token.lock().unwrap();
        while !std::mem::take(&mut *token) {
            token = changed.wait(token).unwrap();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.set();
    }
}

impl PartialEq for Signal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Signal {}

loom::thread_local! {
    static CURRENT: Signal = Signal::default();
    static ON_PARK: Cell<Option<Signal>> = Cell::new(None);
    static SWITCHES_AT_CLOCK: Cell<bool> = Cell::new(false);
}

/// Makes the calling thread's next reading of the clock a [`switch_point`].
pub fn switch_at_next_clock_reading() {
    SWITCHES_AT_CLOCK.with(|switches| switches.set(true));
}

/// Uses up any unpark that the calling thread has been sent.
pub fn forget_unpark() {
    CURRENT.with(|thread| (thread.set(), thread.wait()));
}

/// Has `signal` set when the calling thread next parks.
pub fn on_next_park(signal: Signal) {
    ON_PARK.with(|on_park| on_park.set(Some(signal)));
}

/// Its clock stands still, so a timeout never comes. Clones share their list of threads.
#[derive(Clone, Default)]
pub struct LoomPlatform {
    /// Not loom's mutex: this is no part of any model.
    threads: Arc<std::sync::Mutex<Vec<JoinHandle<()>>>>,
    thread_limit: Option<usize>,
}

impl LoomPlatform {
    /// It refuses any thread after the first `limit`.
    pub fn with_thread_limit(limit: usize) -> Self {
        Self {
            thread_limit: Some(limit),
            ..Self::default()
        }
    }

    pub fn join_all(&self) {
        let threads = std::mem::take(&mut *self.threads.lock().unwrap());
        for thread in threads {
            thread.join().unwrap();
        }
    }
}

// SAFETY: only a failing model unwinds, a handle is reference-counted, and loom orders the spawn.
unsafe impl Platform for LoomPlatform {
    type Lock = LoomLock;
    type Thread = Signal;
    type SpawnError = io::Error;

    fn spawn(&self, _: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        if self.thread_limit == Some(self.threads.lock().unwrap().len()) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let thread = spawn(|| entry.run());
        self.threads.lock().unwrap().push(thread);
        Ok(())
    }

    fn current(&self) -> Signal {
        CURRENT.with(Signal::clone)
    }

    fn park(&self, thread: &Signal, _timeout: Option<Duration>) {
        if let Some(signal) = ON_PARK.with(Cell::take) {
            signal.set();
        }
        thread.wait();
    }

    fn unpark(thread: &Signal) {
        thread.set();
    }

    fn now(&self) -> Instant {
        if SWITCHES_AT_CLOCK.with(Cell::take) {
            switch_point();
        }
        Instant::ZERO
    }

    fn pause(&self, _: Duration) {
        switch_point();
    }

    fn give_way(&self) {
        switch_point();
    }
}

/// Has loom try both going straight on and letting the others run, which costs no preemption.
pub fn switch_point() {
    // A wait that need not block is explored twice: as itself, and as a spurious wake, which yields.
    let notify = Notify::new();
    notify.notify();
    notify.wait();
}

/// Made on first use, since a loom mutex cannot be a constant.
pub struct LoomLock(OnceLock<Mutex<()>>);

// SAFETY: the mutex's guard is held throughout `f`.
unsafe impl Lock for LoomLock {
    const UNLOCKED: Self = Self(OnceLock::new());

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let _guard = self.0.get_or_init(Mutex::default).lock().unwrap();
        f()
    }
}
