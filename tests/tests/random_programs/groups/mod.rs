//! Programs that share a pool among groups, through spawners, with limits on waiting.
//!
//! Groups queue, order and refuse by rules of their own, so they have their own programs and oracles.

mod interpreter;
mod oracles;
mod program;

use millpond::mock::Runner;

use self::program::Program;
use crate::{replaying, scale};

fn explore(spurious_wakes: bool, programs: u64) {
    let first = (6 + u64::from(spurious_wakes)) * 1_000_000_000;
    let runner = Runner::new().spurious_wakes(spurious_wakes);
    runner
        .step_budget(100_000)
        .explore(first..first + programs * scale(), |mock| {
            let program = Program::generate(mock.seed());
            if replaying() {
                println!("{program}");
            }
            let journal = interpreter::run(mock, &program);
            if let Err(violation) = oracles::check(&program, &journal) {
                panic!("{violation}\n{program}\n{journal}");
            }
        });
}

#[test]
fn groups_keep_their_rules() {
    explore(false, 1_200);
}

#[test]
fn groups_keep_their_rules_despite_spurious_wakes() {
    explore(true, 400);
}
