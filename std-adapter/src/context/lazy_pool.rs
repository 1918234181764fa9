//! A pool that is started on first use.

use std::mem;
use std::sync::OnceLock;

use millpond_core::Platform;
use millpond_core::internal::Mutex;

use crate::CpuPool;

pub(super) struct LazyPool<P: Platform> {
    platform: P,
    /// Set only by the thread that holds the claim. `get_or_init` would block the others behind
    /// the platform's back, which the mock cannot schedule.
    pool: OnceLock<CpuPool<P>>,
    state: Mutex<P::Lock, State<P::Thread>>,
}

struct State<Thread> {
    /// Some thread is building the pool, or has built it.
    claimed: bool,
    stopped: bool,
    waiting: Vec<Thread>,
}

impl<P: Platform + Clone> LazyPool<P> {
    pub(super) fn new(platform: P) -> Self {
        Self {
            platform,
            pool: OnceLock::new(),
            state: Mutex::new(State {
                claimed: false,
                stopped: false,
                waiting: Vec::new(),
            }),
        }
    }

    pub(super) fn get(&self) -> &CpuPool<P> {
        loop {
            if let Some(pool) = self.pool.get() {
                return pool;
            }
            let caller = self.platform.current();
            let waiter = caller.clone();
            let was_claimed = self.state.with(|state| {
                if state.claimed {
                    state.waiting.push(waiter);
                }
                mem::replace(&mut state.claimed, true)
            });
            if !was_claimed {
                self.build();
            } else if self.pool.get().is_none() {
                // The builder sets the pool before it takes the list of waiters.
                self.platform.park(&caller, None);
            }
        }
    }

    /// Stops the pool and returns it, if there is one. Otherwise it will be born stopped.
    pub(super) fn stop(&self) -> Option<&CpuPool<P>> {
        let claimed = self.state.with(|state| {
            state.stopped = true;
            state.claimed
        });
        claimed.then(|| self.get()).inspect(|pool| pool.stop())
    }

    fn build(&self) {
        let builder = CpuPool::builder();
        let platform = self.platform.clone();
        let built = if self.state.with(|state| state.stopped) {
            let built = builder.thread_count(1).build_on(platform);
            built.inspect(|pool| pool.shutdown())
        } else {
            builder.build_on(platform)
        };
        let built = built.map(|pool| self.pool.get_or_init(|| pool));
        let waiting = self.state.with(|state| {
            state.claimed = built.is_ok();
            mem::take(&mut state.waiting)
        });
        waiting.iter().for_each(P::unpark);
        if let Err(error) = built {
            panic!("IoContext could not start its CPU pool: {error}");
        }
    }
}
