//! The test image, for the Cortex-M3.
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
use millpond_rt::{NoFreeSeat, Rt};

use crate::port::{Urgent, Workers};
use crate::threads::driver;

rt::task!(run_all, 16384, port::MAIN_PRIORITY);

fn run_all() {
    run! {
        passes_the_conformance_suite,
        says_when_it_has_too_few_tasks,
    }
    cases::run_all();
    threads::run_all();
    harness::finish();
}

/// The suite's own thread is once less urgent than this one, and once more.
fn passes_the_conformance_suite() {
    static BELOW: Suite<Rt<Workers>> = Suite::new(Rt::PLATFORM);
    static ABOVE: Suite<Rt<Urgent>> = Suite::new(Rt::PLATFORM);
    threads::assert_conforms(&BELOW);
    threads::assert_conforms(&ABOVE);
}

fn says_when_it_has_too_few_tasks() {
    static POOL: Scheduler<Rt<Urgent>, 2, 1> = Scheduler::new(Rt::PLATFORM, Config::new());
    assert_eq!(POOL.start(), Err(StartError::Spawn(NoFreeSeat)));
    POOL.shutdown();
}
