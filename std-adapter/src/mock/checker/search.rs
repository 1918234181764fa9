//! From a range of seeds to a report.

use std::cell::Cell;
use std::ops::Range;

use super::schedule::Schedule;
use super::shrink::shrink;
use super::trial::{Test, Trial};
use super::{Failure, panic_hook};
use crate::mock::replay::{self, SCHEDULE_VARIABLE, SEED_VARIABLE};
use crate::mock::report::{self, Cause};
use crate::platform::simulation::Plan;

/// A longer one is no use on a command line, and the seed leads to it anyway.
const MAX_DEVIATIONS_SHOWN: usize = 40;

const UNREPEATABLE: &str = "That seed did not fail in the same way when it was run again, so the \
    test depends on something outside the mock: a static, the real clock, a `HashMap`'s order, or \
    a thread, a pool or a runtime such as tokio's that the mock did not start.";

const STALE: &str = "is stale: the run passed, so that schedule was found in other code or in \
    another test. One run proves nothing. Unset the variable, to try every seed.";

thread_local! {
    /// How many checks this thread has begun. A test has a thread of its own, and may make several.
    static CHECKS: Cell<u64> = const { Cell::new(0) };
}

#[track_caller]
pub(in crate::mock) fn search(mut test: Test, mut seeds: Range<u64>) -> Result<(), Failure> {
    panic_hook::install();
    CHECKS.set(CHECKS.get() + 1);
    if let Some(text) = replay::variable(SCHEDULE_VARIABLE) {
        let setting = format!("{SCHEDULE_VARIABLE}={text:?}");
        let Some(wanted) = Schedule::parse(&text) else {
            panic!("{setting} is not a schedule from a report");
        };
        if wanted.check == CHECKS.get() {
            let trial = test.attempt(wanted.seed, Plan::Scripted(&wanted.deviations));
            to_result(wanted.seed, &trial, "The schedule", None)?;
            // Not a `Failure`, which a test of `try_check` may be hoping for.
            panic!("{setting} {STALE}");
        }
    }
    test.rules.is_quiet = true;
    match replay::seed() {
        Some(seed) => try_seed(&test, seed),
        None => seeds.try_for_each(|seed| try_seed(&test, seed)),
    }
}

fn try_seed(test: &Test, seed: u64) -> Result<(), Failure> {
    let trial = test.attempt(seed, Plan::Sampled);
    if trial.failure.is_none() || trial.hung() {
        to_result(seed, &trial, "The schedule", None)
    } else if !test.attempt(seed, Plan::Sampled).fails_as(&trial) {
        to_result(seed, &trial, "The schedule", Some(UNREPEATABLE))
    } else {
        let simplest = shrink(test, seed, trial);
        to_result(seed, &simplest, "The simplest schedule found", None)
    }
}

fn to_result(seed: u64, trial: &Trial, title: &str, warning: Option<&str>) -> Result<(), Failure> {
    let Some(Cause { fault, text, .. }) = &trial.failure else {
        return Ok(());
    };
    let (world, preemptions) = (trial.run.world(), trial.choices.preemptions);
    let mut report = format!("seed {seed} failed: {text}{}", report::waits(&world, fault));
    if let Some(hint) = report::outside_hint(&world, fault) {
        report += &format!("\n\n{hint}");
    }
    let history = report::history(&world);
    if !history.is_empty() {
        let count = report::count(preemptions, "preemption");
        report += &format!("\n\n{title} has {count}:{history}");
    }
    report += "\n\n";
    report += &warning.map_or_else(|| how_to_replay(seed, trial), str::to_owned);
    Err(Failure {
        seed,
        preemptions,
        report,
    })
}

fn how_to_replay(seed: u64, trial: &Trial) -> String {
    let whole = format!("To replay the seed, and shrink it again, set {SEED_VARIABLE}={seed}");
    if trial.choices.deviations.len() > MAX_DEVIATIONS_SHOWN {
        return whole;
    }
    let schedule = Schedule {
        check: CHECKS.get(),
        seed,
        deviations: trial.choices.deviations.clone(),
    };
    let setting = format!("{SCHEDULE_VARIABLE}={schedule}");
    format!("To replay this schedule alone, run this one test with {setting}\n{whole}")
}
