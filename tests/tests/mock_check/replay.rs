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

#[test]
#[ignore = "as `child`"]
fn fixed_child() {
    _ = Runner::new().try_check(0..10, || PROGRAMS[0].1(Twin::Fixed));
}

#[test]
#[ignore = "as `child`"]
fn child_with_two_checks() {
    Runner::new().check(0..10, || PROGRAMS[0].1(Twin::Fixed));
    mock::check(lost_update);
}

fn output_with(variable: &str, value: &str) -> String {
    output_of("replay::child", variable, value)
}

fn output_of(test: &str, variable: &str, value: &str) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", test])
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
fn a_stale_schedule_fails() {
    let report = report(Runner::new(), lost_update);
    let schedule = value_of("MILLPOND_SCHEDULE", &report);
    let output = output_of("replay::fixed_child", "MILLPOND_SCHEDULE", schedule);
    assert_says(&output, &format!("MILLPOND_SCHEDULE={schedule:?} is stale"));
}

#[test]
fn a_schedule_replaces_only_the_check_that_it_came_from() {
    let replay = |it| output_of("replay::child_with_two_checks", "MILLPOND_SCHEDULE", it);
    let report = replay("");
    let replayed = replay(value_of("MILLPOND_SCHEDULE", &report));
    assert_says(&replayed, "The schedule has 1 preemption");
}

#[test]
fn a_bad_value_is_named() {
    let output = output_with("MILLPOND_SCHEDULE", "7/x");
    assert_says(&output, r#"MILLPOND_SCHEDULE="7/x" is not a schedule"#);
    let output = output_with("MILLPOND_SEED", "-1");
    assert_says(&output, r#"MILLPOND_SEED="-1" is not a seed"#);
}
