//! [`Platform`], with a hart for each thread.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use millpond_core::{Entry, Instant, Lock, Platform, ThreadSettings};
use riscv::register::mhartid;

use crate::clint::{self, NANOS_PER_COUNT};
use crate::lock::MaskingSpinLock;

/// How many harts the board has.
pub const HARTS: usize = 4;

static ALL: [Hart; HARTS] = [const { Hart::new() }; HARTS];

struct Hart {
    token: AtomicBool,
    /// Odd while the hart has a thread, so each thread has a number of its own.
    generation: AtomicU32,
    lock: MaskingSpinLock,
    entry: Cell<Option<Entry>>,
}

// SAFETY: `entry` is touched only under `lock`.
unsafe impl Sync for Hart {}

impl Hart {
    const fn new() -> Self {
        Self {
            token: AtomicBool::new(false),
            generation: AtomicU32::new(0),
            lock: Lock::UNLOCKED,
            entry: Cell::new(None),
        }
    }

    fn claim(&self) -> bool {
        self.generation.fetch_or(1, Acquire) & 1 == 0
    }

    fn replace_entry(&self, entry: Option<Entry>) -> Option<Entry> {
        self.lock.with(|| self.entry.replace(entry))
    }
}

/// Runs the threads that are given to the calling hart, which must not be hart 0.
pub fn serve() -> ! {
    let me = Harts.current();
    let hart = &ALL[me.hart];
    loop {
        match hart.replace_entry(None) {
            Some(entry) => {
                entry.run();
                hart.generation.fetch_add(1, Release);
            }
            None => Harts.park(&me, None),
        }
    }
}

/// The board's harts.
pub struct Harts;

/// Names a thread of [`Harts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    hart: usize,
    generation: u32,
}

/// Why [`Harts`] could not start a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("every hart has a thread")]
pub struct NoFreeHart;

fn wake(hart: usize) {
    ALL[hart].token.store(true, SeqCst);
    clint::set_doorbell(hart, true);
}

// SAFETY: panics abort on bare metal, so nothing unwinds. Harts never go away, so no handle dangles.
// An entry reaches its hart through a lock, which orders it after all that came before `spawn`.
unsafe impl Platform for Harts {
    type Lock = MaskingSpinLock;
    type Thread = Thread;
    type SpawnError = NoFreeHart;

    fn spawn(&self, _: &ThreadSettings<'_>, entry: Entry) -> Result<(), NoFreeHart> {
        let hart = (1..HARTS)
            .find(|&hart| ALL[hart].claim())
            .ok_or(NoFreeHart)?;
        ALL[hart].replace_entry(Some(entry));
        wake(hart);
        Ok(())
    }

    fn current(&self) -> Thread {
        let hart = mhartid::read();
        let generation = ALL[hart].generation.load(Acquire);
        Thread { hart, generation }
    }

    fn park(&self, thread: &Thread, timeout: Option<Duration>) {
        let token = &ALL[thread.hart].token;
        let until = timeout.map_or(Instant::NEVER, |timeout| self.now() + timeout);
        // QEMU turns the alarm back into nanoseconds, which must not overflow.
        let until = until.min(self.now() + Duration::from_secs(3_600));
        clint::sleep(until.as_nanos().div_ceil(NANOS_PER_COUNT), || {
            token.load(SeqCst)
        });
        token.swap(false, SeqCst);
    }

    fn unpark(thread: &Thread) {
        wake(thread.hart);
    }

    fn now(&self) -> Instant {
        Instant::from_nanos(clint::counts() * NANOS_PER_COUNT)
    }

    /// Waits until the thread's hart is free for another.
    fn join(&self, thread: &Thread) {
        while ALL[thread.hart].generation.load(Acquire) == thread.generation {
            core::hint::spin_loop();
        }
    }
}
