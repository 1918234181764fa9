//! `mock::check`, on ordinary code.

mod corpus;
mod features;
mod finding;
mod outside;
mod replay;
mod reports;
mod stand_ins;
mod threads;
mod time;

/// What the corpus is written with.
mod kit {
    pub use millpond::ThreadPool;
    pub use millpond::mock::{sync, thread};
}

use millpond::mock::Runner;

/// The report of a test that must fail.
#[track_caller]
fn report(runner: Runner, test: impl Fn() + Send + Sync + 'static) -> String {
    let failure = runner.try_check(0..1000, test).unwrap_err();
    let report = failure.to_string();
    println!("{report}\n");
    assert!(
        !report.contains("std-adapter"),
        "it names the pool's source"
    );
    assert!(!report.contains("/rustc/"), "it names std's source");
    report
}

/// The place that a report gives for the line `offset` lines below the caller's.
#[track_caller]
fn below(offset: u32) -> String {
    let here = std::panic::Location::caller();
    format!("{}:{}", here.file(), here.line() + offset)
}

#[track_caller]
fn assert_says(report: &str, text: &str) {
    assert!(report.contains(text), "the report does not say: {text}");
}
