//! `CriticalSectionLock` over an implementation that panics, which that crate's contract allows.
//!
//! A program has one implementation, so these tests have a program to themselves.
#![cfg(not(any(loom, miri)))]
#![allow(unsafe_code)]

use std::panic::catch_unwind;
use std::process::Command;
use std::{env, thread};

use critical_section::RawRestoreState;
use millpond_core::{CriticalSectionLock, Lock};

/// Tells a child process which call is to panic.
const FAULT: &str = "MILLPOND_TEST_FAULT";

struct Faulty;
critical_section::set_impl!(Faulty);

fn fail_if_chosen(call: &str) {
    assert!(!env::var(FAULT).is_ok_and(|fault| fault == call));
}

// SAFETY: no section in this program guards any data.
unsafe impl critical_section::Impl for Faulty {
    unsafe fn acquire() -> RawRestoreState {
        fail_if_chosen("acquire");
        RawRestoreState::default()
    }

    unsafe fn release(_: RawRestoreState) {
        fail_if_chosen("release");
    }
}

#[test]
fn a_panic_in_taking_or_releasing_the_lock_aborts() {
    if env::var_os(FAULT).is_some() {
        return drop(catch_unwind(|| CriticalSectionLock::UNLOCKED.with(|| ())));
    }
    for fault in ["acquire", "release"] {
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env(FAULT, fault)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&child.stderr);
        let aborted = !child.status.success() && said.contains("must not unwind");
        assert!(aborted, "{fault}: {}: {said}", child.status);
    }
}

#[test]
fn a_panic_inside_the_section_unwinds() {
    let section = || CriticalSectionLock::UNLOCKED.with(|| panic!("inside"));
    assert!(catch_unwind(section).is_err());
}
