//! An operating-system thread that can be parked, and joined by anyone.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use crossbeam_utils::sync::{Parker, Unparker};
use millpond_core::{Entry, ThreadSettings};

#[cfg(feature = "mock")]
use super::simulation::{Action, Member, RunThread};
use crate::sync::lock;

thread_local! {
    static CURRENT: OnceCell<StdThread> = const { OnceCell::new() };
    /// Has no destructor, so a thread keeps its identity while its other thread-locals are dropped.
    static IDENTITY: Cell<usize> = Cell::new(new_identity());
}

/// A thread of [`StdPlatform`](super::StdPlatform).
#[derive(Clone, Debug)]
pub struct StdThread(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    identity: usize,
    /// Not the thread's own token, which user code could take with `std::thread::park`.
    parker: Mutex<Parker>,
    unparker: Unparker,
    handle: Mutex<Option<JoinHandle<()>>>,
    /// If it belongs to a run of `mock::check`.
    #[cfg(feature = "mock")]
    in_run: Option<RunThread>,
}

impl StdThread {
    fn new(identity: usize) -> Self {
        let parker = Parker::new();
        Self(Arc::new(Inner {
            identity,
            unparker: parker.unparker().clone(),
            parker: Mutex::new(parker),
            handle: Mutex::new(None),
            #[cfg(feature = "mock")]
            in_run: Member::checking(Member::thread),
        }))
    }

    pub(super) fn current() -> Self {
        let new = || Self::new(IDENTITY.get());
        // A pool may be dropped by a thread-local's destructor, after `CURRENT` has gone.
        CURRENT
            .try_with(|current| current.get_or_init(new).clone())
            .unwrap_or_else(|_| new())
    }

    pub(super) fn spawn(settings: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        let number = format!("-{}", entry.worker());
        let kernel_name = shortened_for_kernel(settings.name, &number);
        let name = format!("{}{number}", settings.name);
        let builder = thread_builder(Some(name), settings.stack_size);
        let thread = Self::new(new_identity());
        let itself = thread.clone();
        // Locked first, so that nobody who learns of the thread can find it without its handle.
        let mut handle = lock(&thread.0.handle);
        *handle = Some(builder.spawn(move || {
            if let Some(name) = kernel_name {
                // With no `/proc`, the thread only keeps the name that the kernel has cut.
                drop(fs::write("/proc/thread-self/comm", name));
            }
            IDENTITY.set(itself.0.identity);
            CURRENT.with(|current| drop(current.set(itself)));
            entry.run();
        })?);
        Ok(())
    }

    pub(super) fn park(&self, timeout: Option<Duration>) {
        let parker = lock(&self.0.parker);
        match timeout {
            Some(timeout) => parker.park_timeout(timeout),
            None => parker.park(),
        }
    }

    pub(super) fn unpark(&self) {
        #[cfg(feature = "mock")]
        if let Some(RunThread { run, id }) = &self.0.in_run {
            run.world().threads[*id].token = true;
        }
        self.0.unparker.unpark();
    }

    pub(super) fn join(&self) {
        #[cfg(feature = "mock")]
        if let Some(RunThread { run, id }) = &self.0.in_run {
            run.step(Action::Join(*id));
        }
        // Held during the join, so that every other joiner waits for it too.
        let mut handle = lock(&self.0.handle);
        if let Some(handle) = handle.take() {
            // The panic hook has already reported anything that escaped the thread.
            drop(handle.join());
        }
    }
}

impl PartialEq for StdThread {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity == other.0.identity
    }
}

impl Eq for StdThread {}

pub(super) fn thread_builder(name: Option<String>, stack_size: Option<usize>) -> thread::Builder {
    let mut builder = thread::Builder::new();
    if let Some(name) = name {
        builder = builder.name(name);
    }
    if let Some(bytes) = stack_size {
        builder = builder.stack_size(bytes);
    }
    builder
}

/// Linux keeps 15 bytes of a thread's name. If that would cut `number`, this cuts `name` instead.
fn shortened_for_kernel(name: &str, number: &str) -> Option<String> {
    let room = 15_usize.saturating_sub(number.len());
    if !cfg!(any(target_os = "linux", target_os = "android")) || cfg!(miri) || name.len() <= room {
        return None;
    }
    let kept = (0..=room).rev().find_map(|end| name.get(..end))?;
    Some(format!("{kept}{number}"))
}

fn new_identity() -> usize {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    TAKEN.fetch_add(1, Relaxed)
}
