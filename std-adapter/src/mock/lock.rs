//! A lock at which threads may switch.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use millpond_core::Lock;

use crate::platform::simulation::{Action, Member, Run};

/// The lock of [`MockPlatform`](super::MockPlatform). Outside a run it is an ordinary mutex.
#[derive(Debug)]
pub struct MockLock {
    /// Never contended within a run, which lets one thread at a time get this far.
    mutex: Mutex<()>,
    /// The serial of the last run to use this lock, above the number that run gave it.
    label: AtomicU64,
}

impl MockLock {
    fn number_in(&self, run: &Run) -> u32 {
        let label = self.label.load(Relaxed);
        if label >> 32 == u64::from(run.serial) {
            return label as u32;
        }
        let number = run.world().number_a_lock();
        let label = u64::from(run.serial) << 32 | u64::from(number);
        self.label.store(label, Relaxed);
        number
    }
}

// SAFETY: the mutex's guard is held throughout `f`, and poison is ignored. A step never unwinds: in
// a run that has failed it blocks for ever.
unsafe impl Lock for MockLock {
    const UNLOCKED: Self = Self {
        mutex: Mutex::new(()),
        label: AtomicU64::new(0),
    };

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let _claim = Member::with(|me| {
            let number = self.number_in(&me.run);
            me.step(Action::Lock(number));
            Claim(number)
        });
        let _guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        f()
    }
}

/// The run's record that this thread holds a lock.
struct Claim(u32);

impl Drop for Claim {
    fn drop(&mut self) {
        Member::with(|me| me.step(Action::Unlock(self.0)));
    }
}
