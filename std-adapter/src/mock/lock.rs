//! A lock at which threads may switch.
#![allow(unsafe_code)]

use std::sync::Mutex;

use millpond_core::Lock;

use crate::contain::on_drop;
use crate::platform::simulation::{Action, Identity, Member};
use crate::sync::lock;

/// The lock of [`MockPlatform`](super::MockPlatform). Outside a run it is an ordinary mutex.
#[derive(Debug)]
pub struct MockLock {
    identity: Identity,
    /// Never contended within a run, which lets one thread at a time get this far.
    mutex: Mutex<()>,
}

// SAFETY: the mutex's guard is held throughout `f`, and poison is ignored. A step never unwinds: in
// a run that has failed it blocks for ever.
unsafe impl Lock for MockLock {
    const UNLOCKED: Self = Self {
        identity: Identity::new("lock"),
        mutex: Mutex::new(()),
    };

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let _unlock = self.identity.in_run(|me, id| {
            me.step(Action::Lock(id));
            on_drop(move || _ = Member::with(|me| me.step(Action::Unlock(id))))
        });
        let _guard = lock(&self.mutex);
        f()
    }
}
