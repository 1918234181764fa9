//! Futures for the tests to run.

use std::future::pending;

use millpond::TaskOptions;
use millpond_tests::millis;
pub use millpond_tests::{Bell, yield_now};

pub const SEEDS: u64 = 20;

/// Keeps `value`, and never finishes.
pub async fn hold<T>(value: T) {
    let _value = value;
    pending().await
}

pub fn deadline(time: u64) -> TaskOptions {
    TaskOptions::new().deadline_in(millis(time))
}
