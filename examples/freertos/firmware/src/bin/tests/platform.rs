//! The port itself: the `Platform` contract, and what is particular to FreeRTOS.

use firmware::rtos;
use millpond_core::conformance::Suite;
use millpond_core::{Config, StartError};
use millpond_freertos::{FreeRtos, SpawnError, Stacks};

use crate::cases::fixture::*;
use crate::port::{HIGH_PRIORITY, LOW_PRIORITY, PLATFORM, STACKS};

pub fn passes_the_conformance_suite() {
    // The suite's own thread is once less urgent than this one, and once more.
    static SUITES: [Suite<FreeRtos>; 2] = [
        Suite::new(rtos::platform(&STACKS, LOW_PRIORITY)),
        Suite::new(rtos::platform(&STACKS, HIGH_PRIORITY)),
    ];
    SUITES.iter().for_each(crate::threads::assert_conforms);
}

pub fn post_before_the_kernel_starts() {
    let pool = new_pool(PLATFORM, Config::new());
    pool.start().unwrap();
    pool.post(logs(1)).unwrap();
    assert_eq!(take_log(), []);
}

pub fn runs_work_posted_before_the_kernel_started() {
    assert_eq!(drain(), [1]);
    discard_pool();
}

pub fn says_why_a_thread_cannot_start() {
    static NO_STACKS: Stacks<0, 1024> = Stacks::new();
    static SMALL_STACKS: Stacks<1, 16> = Stacks::new();
    for (platform, cause) in [
        (rtos::platform(&NO_STACKS, 1), SpawnError::NoFreeStack),
        (rtos::platform(&SMALL_STACKS, 1), SpawnError::StackTooSmall),
        (rtos::platform(&STACKS, 99), SpawnError::PriorityTooHigh),
    ] {
        let started = new_pool(platform, Config::new()).start();
        discard_pool();
        assert_eq!(started, Err(StartError::Spawn(cause)));
    }
}
