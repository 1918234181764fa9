//! Programs of futures, which yield, sleep, wake each other and await others, and are disturbed.
//!
//! A future runs many times and can die between two runs, so these have their own oracles.

mod interpreter;
mod oracles;
mod program;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use millpond::mock::Runner;

use self::program::Program;
use crate::{replaying, scale};

fn explore(spurious_wakes: bool, programs: u64) {
    let first = (20 + u64::from(spurious_wakes)) * 1_000_000_000;
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let tally = Arc::clone(&seen);
    let runner = Runner::new().spurious_wakes(spurious_wakes);
    let seeds = first..first + programs * scale();
    runner.step_budget(100_000).explore(seeds, move |mock| {
        let program = Program::generate(mock.seed());
        if replaying() {
            println!("{program}");
        }
        let journal = interpreter::run(mock, &program);
        if let Err(violation) = oracles::check(&program, &journal) {
            panic!("{violation}\n{program}\n{journal}");
        }
        let resumed = journal.futures.iter().filter(|it| it.polls.len() > 1);
        let endings = resumed.filter_map(|it| Some(it.reported?.to_string()));
        tally.lock().unwrap().extend(endings);
    });
    // Programs that never reach an ending would pass its rules without testing them.
    let seen = Vec::from_iter(seen.lock().unwrap().clone());
    let all = ["cancelled", "completed", "expired", "panicked"];
    assert!(seen == all || replaying(), "{seen:?}");
}

#[test]
fn futures_keep_their_rules() {
    explore(false, 500);
}

#[test]
fn futures_keep_their_rules_despite_spurious_wakes() {
    explore(true, 200);
}
