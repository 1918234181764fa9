//! The test image, for four harts.
#![no_std]
#![no_main]

#[macro_use]
#[path = "../../../../firmware/cases/harness.rs"]
mod harness;
#[path = "../../../../firmware/cases/mod.rs"]
mod cases;
mod port;
mod start;
#[path = "../../../../firmware/cases/threads/mod.rs"]
mod threads;

use millpond_core::conformance::Suite;
use millpond_core::{Config, Scheduler, StartError};
use millpond_multicore::{HARTS, Harts, NoFreeHart};
use portable_atomic::{AtomicUsize, Ordering::SeqCst};

use crate::threads::driver;

fn run_all() -> ! {
    run! {
        passes_the_conformance_suite,
        all_four_harts_run_at_once,
    }
    cases::run_all();
    threads::run_all();
    run! {
        says_when_it_has_too_few_harts,
    }
    harness::finish()
}

fn passes_the_conformance_suite() {
    static SUITE: Suite<Harts> = Suite::new(Harts);
    threads::assert_conforms(&SUITE);
}

/// Nobody sleeps, and nothing preempts, so the meeting needs a hart for each.
fn all_four_harts_run_at_once() {
    static POOL: Scheduler<Harts, { HARTS - 1 }, 1> = Scheduler::new(Harts, Config::new());
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    fn meet() {
        ARRIVED.add(1, SeqCst);
        while ARRIVED.load(SeqCst) < HARTS {
            core::hint::spin_loop();
        }
    }
    POOL.start().unwrap();
    (1..HARTS).for_each(|_| POOL.post(meet).unwrap());
    meet();
    POOL.shutdown();
    assert_eq!(POOL.metrics().completed, 3);
}

fn says_when_it_has_too_few_harts() {
    static POOL: Scheduler<Harts, HARTS, 1> = Scheduler::new(Harts, Config::new());
    assert_eq!(POOL.start(), Err(StartError::Spawn(NoFreeHart)));
    POOL.shutdown();
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
