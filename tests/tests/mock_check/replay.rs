//! A report's variables bring its failure back, in another process.

use std::process::Command;

use millpond::mock::{self, Runner};

use crate::corpus::{PROGRAMS, Twin};
use crate::{assert_says, report};

fn lost_update() {
    PROGRAMS[0].1(Twin::Buggy);
}

#[test]
#[ignore = "it fails, for the tests that run it in a child process"]
fn child() {
    mock::check(lost_update);
}

fn output_with(variable: &str, value: &str) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "replay::child"])
        .env(variable, value)
        .output()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn value_of<'a>(variable: &str, report: &'a str) -> &'a str {
    let (_, rest) = report.split_once(&format!("{variable}=")).unwrap();
    rest.lines().next().unwrap()
}

#[test]
fn the_seed_gives_the_same_report() {
    let report = report(Runner::new(), lost_update);
    let seed = value_of("MILLPOND_SEED", &report);
    assert_says(&output_with("MILLPOND_SEED", seed), &report);
}

#[test]
fn the_schedule_gives_the_same_steps() {
    let report = report(Runner::new(), lost_update);
    let schedule = value_of("MILLPOND_SCHEDULE", &report);
    let (_, steps) = report.split_once("found has 1 preemption:").unwrap();
    assert_says(&output_with("MILLPOND_SCHEDULE", schedule), steps);
}

#[test]
fn a_bad_value_is_named() {
    let output = output_with("MILLPOND_SCHEDULE", "7/x");
    assert_says(&output, r#"MILLPOND_SCHEDULE="7/x" is not a schedule"#);
    let output = output_with("MILLPOND_SEED", "-1");
    assert_says(&output, r#"MILLPOND_SEED="-1" is not a seed"#);
}
