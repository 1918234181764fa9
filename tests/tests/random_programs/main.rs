//! Seeded random programs on the mock. A seed decides both the program and its schedule.
//!
//! [`generate`] invents a [`program`] that cannot deadlock, the [`interpreter`] runs it, and the
//! [`referee`] holds each event to the pool's rules. A program that fails is shrunk, and printed
//! with its events. `MILLPOND_SCALE=100` runs a hundred times as many, and `MILLPOND_SEED` just one.

mod generate;
mod interpreter;
mod pools;
mod program;
mod referee;
mod shrink;

use std::collections::BTreeSet;
use std::env;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Once};

use millpond::mock::Runner;

use crate::program::{Kind, Program};
use crate::referee::{Ending, Referee};

/// Why a run failed.
struct Failure {
    /// The same for all failures of one kind, so that shrinking keeps to that kind.
    rule: String,
    report: String,
}

/// Runs `program` under the schedule of `seed`, and gives the endings that its handles reported.
fn attempt(program: &Program, seed: u64) -> Result<Vec<Ending>, Failure> {
    let program = Arc::new(program.clone());
    let referee = Arc::new(Mutex::new(Referee::new(&program)));
    let runner = Runner::new().spurious_wakes(program.setup.spurious_wakes);
    let refused = program.setup.refused_threads.clone();
    let runner = refused.fold(runner.step_budget(50_000), Runner::fail_spawn);
    let shared = (Arc::clone(&program), Arc::clone(&referee));
    let run = || runner.run(seed, |mock| interpreter::run(mock, shared.0, shared.1));
    let crash = catch_unwind(AssertUnwindSafe(run)).err();
    let crash = crash.map(|it| *it.downcast::<String>().expect("the mock reports in text"));
    // The mock's advice would replay the schedule, but not a shrunk program.
    let crash = crash.and_then(|it| it.split("To replay it").next().map(str::to_owned));

    let referee = referee.lock().unwrap_or_else(|it| it.into_inner());
    let Some(cause) = referee.violation().or(crash) else {
        return Ok(referee.endings());
    };
    let rule = cause.chars().filter(|it| it.is_alphabetic());
    Err(Failure {
        rule: rule.take(24).collect(),
        report: format!("{cause}\n\n{program}\n{referee}"),
    })
}

/// Shrinking fails many runs, and only the report of the last is worth reading.
fn silence_failed_runs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let message = panic.payload().downcast_ref::<String>();
            if !message.is_some_and(|it| it.starts_with("seed ")) {
                print(panic);
            }
        }));
    });
}

fn number_in(variable: &str) -> Option<u64> {
    let parsed = env::var(variable).ok()?.parse();
    Some(parsed.unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

fn explore(kind: Kind, programs: u64) {
    silence_failed_runs();
    let check = |seed| {
        let program = generate::program(kind, seed);
        attempt(&program, seed).unwrap_or_else(|failure| {
            let report = shrink::shrink(program, failure).report;
            panic!("MILLPOND_SEED={seed} fails. Shrunk, it gives:\n{report}")
        })
    };
    if let Some(seed) = number_in("MILLPOND_SEED") {
        check(seed);
        return;
    }
    let seeds = 0..programs * number_in("MILLPOND_SCALE").unwrap_or(1);
    let seen = BTreeSet::from_iter(seeds.flat_map(check));
    // Programs that never reach an ending would pass its rules without testing them.
    for ending in Ending::ALL {
        // A `CpuPool` evicts only in a group that is given priorities, which is too rare to count on.
        let is_rare = (kind, ending) == (Kind::Cpu, Ending::Evicted);
        assert!(seen.contains(&ending) || is_rare, "no task was {ending:?}");
    }
}

#[test]
fn a_thread_pool_keeps_its_rules() {
    explore(Kind::Thread, 1_500);
}

#[test]
fn a_cpu_pool_keeps_its_rules() {
    explore(Kind::Cpu, 500);
}

#[test]
fn a_static_scheduler_keeps_its_rules() {
    explore(Kind::Static, 1_000);
}
