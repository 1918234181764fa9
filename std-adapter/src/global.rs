//! The spawner for code that is in no task and has been handed none.

use std::sync::OnceLock;

use crate::platform::checked;
use crate::{Spawner, ThreadPool};

/// Keeps a pool running for as long as it is not dropped.
type Owner = Box<dyn Send + Sync>;

static GLOBAL: OnceLock<(Spawner, Owner)> = OnceLock::new();

impl Spawner {
    /// The [running task's](Self::current) spawner, or else the global one. It is for libraries, whose
    /// work then has their caller's priority, group and cap.
    ///
    /// Unless one has been [set](Self::set_global), the first call that needs the global spawner builds a
    /// default pool, which lasts as long as the process. Each run of `mock::check` has one of its own.
    ///
    /// ```
    /// use millpond::{Spawner, ThreadPool};
    ///
    /// fn workers() -> usize {
    ///     Spawner::current_or_global().thread_count()
    /// }
    ///
    /// assert_eq!(ThreadPool::new(3).install(workers), 3);
    /// assert_eq!(workers(), std::thread::available_parallelism()?.get());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has to build the pool, and the system refuses a thread.
    #[track_caller]
    pub fn current_or_global() -> Self {
        if let Some(spawner) = Self::current().or_else(get) {
            return spawner;
        }
        let pool = ThreadPool::new(0);
        // If another thread has been quicker, this pool is dropped.
        _ = set(pool.spawner(), Box::new(pool));
        get().expect("it has just been set")
    }

    /// Makes this the global spawner, with its group and options. It does not keep its pool running.
    ///
    /// ```
    /// use millpond::{Spawner, ThreadPool};
    ///
    /// let pool = ThreadPool::new(3);
    /// assert!(pool.spawner().set_global().is_ok());
    /// assert_eq!(Spawner::current_or_global().thread_count(), 3);
    /// assert!(pool.spawner().set_global().is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// Gives this spawner back if there is a global one already, which was set or built on first need.
    pub fn set_global(self) -> Result<(), Self> {
        set(self, Box::new(()))
    }
}

pub(crate) fn get() -> Option<Spawner> {
    let in_run = checked::with_global(|global| global.spawner.as_ref()?.downcast_ref().cloned());
    in_run.unwrap_or_else(|| GLOBAL.get().map(|(spawner, _)| spawner.clone()))
}

pub(crate) fn set(spawner: Spawner, owner: Owner) -> Result<(), Spawner> {
    if !checked::is_in_run() {
        return GLOBAL.set((spawner, owner)).map_err(|(spawner, _)| spawner);
    }
    // Threads take turns in a run, so no other can set one between this look and the change.
    if get().is_some() {
        return Err(spawner);
    }
    checked::with_global(|global| {
        global.spawner = Some(Box::new(spawner));
        global.owner = Some(owner);
    });
    Ok(())
}
