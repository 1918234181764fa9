//! The port itself: the `Platform` contract, and what is particular to FreeRTOS.

use core::cell::Cell;

use critical_section::Mutex;
use firmware::rtos;
use millpond_core::conformance::{Outcome, Suite};
use millpond_core::{Config, Platform, StartError};
use millpond_freertos::{FreeRtos, SpawnError, Stacks, Thread};
use semihosting::println;

use crate::fixture::*;

pub fn passes_the_conformance_suite() {
    // The suite's own thread is once less urgent than this one, and once more.
    static SUITES: [Suite<FreeRtos>; 2] = [
        Suite::new(rtos::platform(&STACKS, LOW_PRIORITY)),
        Suite::new(rtos::platform(&STACKS, HIGH_PRIORITY)),
    ];
    for suite in &SUITES {
        assert!(suite.run(|check, outcome| {
            if outcome != Outcome::Passed {
                println!("{check}: {outcome}");
            }
        }));
    }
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

pub fn a_reused_stack_is_a_new_thread() {
    static FIRST: Mutex<Cell<Option<Thread>>> = Mutex::new(Cell::new(None));
    for _ in 0..2 {
        with_pool(Config::new(), 1, 1, |pool| {
            let compare = || {
                let me = Some(PLATFORM.current());
                let last = critical_section::with(|section| FIRST.borrow(section).replace(me));
                log(u8::from(last == me));
            };
            pool.post(compare).unwrap();
            assert_eq!(drain(), [0]);
        });
    }
}
