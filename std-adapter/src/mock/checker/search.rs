//! From a range of seeds to a report.

use std::cell::Cell;
use std::ops::Range;

use super::schedule::{self, Schedule};
use super::shrink::shrink;
use super::trial::{Subject, Trial};
use super::{Failure, panic_hook};
use crate::mock::replay::{self, SEED_VARIABLE};
use crate::mock::report;
use crate::platform::simulation::Plan;

/// A longer one is no use on a command line, and the seed leads to it anyway.
const MOST_DEVIATIONS_SHOWN: usize = 40;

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
pub(in crate::mock) fn search(mut subject: Subject, seeds: Range<u64>) -> Result<(), Failure> {
    panic_hook::install();
    CHECKS.set(CHECKS.get() + 1);
    if let Some(text) = replay::variable(schedule::VARIABLE) {
        let setting = format!("{}={text:?}", schedule::VARIABLE);
        let Some(wanted) = Schedule::parse(&text) else {
            panic!("{setting} is not a schedule from a report");
        };
        if wanted.check == CHECKS.get() {
            let trial = subject.attempt(wanted.seed, Plan::Scripted(&wanted.deviations));
            verdict(wanted.seed, &trial, "The schedule", None)?;
            // Not a `Failure`, which a test of `try_check` may be hoping for.
            panic!("{setting} {STALE}");
        }
    }
    subject.rules.is_quiet = true;
    match replay::seed() {
        Some(seed) => try_seed(&subject, seed),
        None => seeds
            .into_iter()
            .try_for_each(|seed| try_seed(&subject, seed)),
    }
}

fn try_seed(subject: &Subject, seed: u64) -> Result<(), Failure> {
    let trial = subject.attempt(seed, Plan::Sampled);
    if trial.failure.is_none() || trial.hung() {
        verdict(seed, &trial, "The schedule", None)
    } else if !subject.attempt(seed, Plan::Sampled).fails_as(&trial) {
        verdict(seed, &trial, "The schedule", Some(UNREPEATABLE))
    } else {
        let simplest = shrink(subject, seed, trial);
        verdict(seed, &simplest, "The simplest schedule found", None)
    }
}

fn verdict(seed: u64, trial: &Trial, title: &str, warning: Option<&str>) -> Result<(), Failure> {
    let Some((fault, cause)) = &trial.failure else {
        return Ok(());
    };
    let world = trial.run.world();
    let preemptions = report::count(trial.preemptions, "preemption");
    let story = report::story(&world);
    let mut paragraphs = vec![
        format!(
            "seed {seed} failed: {cause}{}",
            report::waits(&world, fault)
        ),
        format!("{title} has {preemptions}:{story}"),
        warning.map_or_else(|| how_to_replay(seed, trial), str::to_owned),
    ];
    if story.is_empty() {
        paragraphs.remove(1);
    }
    if let Some(hint) = report::outside_hint(&world, fault) {
        paragraphs.insert(1, hint);
    }
    Err(Failure {
        seed,
        preemptions: trial.preemptions,
        report: paragraphs.join("\n\n"),
    })
}

fn how_to_replay(seed: u64, trial: &Trial) -> String {
    let whole = format!("To replay the seed, and shrink it again, set {SEED_VARIABLE}={seed}");
    if trial.deviations.len() > MOST_DEVIATIONS_SHOWN {
        return whole;
    }
    let (check, deviations) = (CHECKS.get(), trial.deviations.clone());
    let (variable, schedule) = (
        schedule::VARIABLE,
        Schedule {
            check,
            seed,
            deviations,
        },
    );
    format!("To replay this schedule alone, run this one test with {variable}={schedule}\n{whole}")
}
