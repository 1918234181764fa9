//! Running cases and counting them. Panics abort, so an image stops at its first failure.

use core::fmt::Display;

use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;
use semihosting::{print, println};

static PASSED: AtomicU32 = AtomicU32::new(0);

/// Runs each of a list of functions as a case.
macro_rules! run {
    ($($case:path,)*) => {{
        $($crate::harness::case(stringify!($case), $case);)*
    }};
}

pub fn case(name: &str, body: fn()) {
    print!("{name} ... ");
    // Through a pointer, or every case's locals would share one stack frame.
    core::hint::black_box(body)();
    println!("ok");
    PASSED.add(1, Relaxed);
}

pub fn finish() -> ! {
    println!("{} passed, 0 failed", PASSED.load(Relaxed));
    exit(0)
}

/// For the image's panic handler.
pub fn fail(cause: impl Display) -> ! {
    critical_section::with(|_| {
        println!("FAILED\n{cause}");
        println!("{} passed, 1 failed", PASSED.load(Relaxed));
        exit(1)
    })
}
