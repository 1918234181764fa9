//! Seeded random programs on the mock. A seed decides both the program and its schedule.
//!
//! [`program`] invents a pool and some clients, [`interpreter`] runs them and fills a [`journal`],
//! and each of the [`ORACLES`] holds the journal to some of the pool's rules. A failure prints the
//! program and the journal. `MILLPOND_SCALE=100` runs a hundred times as many.

mod elastic;
mod futures;
mod groups;
mod interpreter;
mod journal;
mod outcomes;
mod pools;
mod program;
mod progress;
mod queues;
mod scopes;
mod timers;

use std::collections::BTreeSet;
use std::env;
use std::sync::{Arc, Mutex};

use millpond::mock::Runner;

use crate::journal::{Journal, Verdict};
use crate::outcomes::Ending;
use crate::program::{Kind, Program};

/// Later ones rely on the first, which checks that every task ended once.
const ORACLES: [fn(&Program, &Journal) -> Verdict; 4] = [
    outcomes::check,
    timers::check,
    queues::check,
    progress::check,
];

fn explore(kind: Kind, spurious_wakes: bool, programs: u64) {
    // Each test has seeds of its own, so that no program is run twice.
    let first = (kind as u64 * 2 + u64::from(spurious_wakes)) * 1_000_000_000;
    let seeds = first..first + programs * scale();

    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let tally = Arc::clone(&seen);
    let runner = Runner::new().spurious_wakes(spurious_wakes);
    runner.step_budget(100_000).explore(seeds, move |mock| {
        let program = Program::generate(kind, mock.seed());
        if replaying() {
            println!("{program}");
        }
        let journal = interpreter::run(mock, &program);
        let verdict = ORACLES.iter().try_for_each(|it| it(&program, &journal));
        if let Err(violation) = verdict {
            panic!("{violation}\n{program}\n{journal}");
        }
        let endings = journal.tasks.iter().filter_map(|task| task.ending);
        tally.lock().unwrap().extend(endings);
    });

    // Programs that never reach an ending would pass its rules without testing them.
    let by_policy = [Ending::Evicted, Ending::Discarded];
    for ending in Ending::ALL {
        let reachable = kind != Kind::Cpu || !by_policy.contains(&ending);
        let reached = seen.lock().unwrap().contains(&ending);
        assert!(reached == reachable || replaying(), "{ending:?}");
    }
}

fn scale() -> u64 {
    env::var("MILLPOND_SCALE").map_or(1, |text| {
        text.parse().expect("MILLPOND_SCALE must be a whole number")
    })
}

fn replaying() -> bool {
    env::var_os("MILLPOND_SEED").is_some()
}

#[test]
fn a_thread_pool_keeps_its_rules() {
    explore(Kind::Hosted, false, 2_000);
}

#[test]
fn a_thread_pool_keeps_its_rules_despite_spurious_wakes() {
    explore(Kind::Hosted, true, 800);
}

#[test]
fn a_static_scheduler_keeps_its_rules() {
    explore(Kind::Static, false, 2_000);
}

#[test]
fn a_static_scheduler_keeps_its_rules_despite_spurious_wakes() {
    explore(Kind::Static, true, 800);
}

#[test]
fn a_cpu_pool_keeps_its_rules() {
    explore(Kind::Cpu, true, 600);
}
