//! Programs that resize a pool and block in it, beside pinned tasks, groups, timers and a stop.
//!
//! Their rules are checked as they run, by a [`referee`].

mod interpreter;
mod program;
mod referee;

use millpond::mock::Runner;

use self::program::{MAX_WORKERS, Program};
use crate::{replaying, scale};

fn explore(runner: Runner, first: u64, programs: u64, threads_are_refused: bool) {
    let seeds = first..first + programs * scale();
    runner.step_budget(100_000).explore(seeds, move |mock| {
        let program = Program::generate(mock.seed(), threads_are_refused);
        if replaying() {
            println!("{program:#?}");
        }
        if let Err(violation) = interpreter::run(mock, &program) {
            panic!("{violation}\n{program:?}");
        }
    });
}

#[test]
fn an_elastic_pool_keeps_its_rules() {
    explore(Runner::new(), 8_000_000_000, 1_000, false);
}

#[test]
fn an_elastic_pool_keeps_its_rules_despite_spurious_wakes() {
    explore(
        Runner::new().spurious_wakes(true),
        9_000_000_000,
        300,
        false,
    );
}

#[test]
fn an_elastic_pool_keeps_its_rules_when_a_thread_is_refused() {
    for later in 0..3 {
        let first = (10 + later as u64) * 1_000_000_000;
        explore(
            Runner::new().fail_spawn(MAX_WORKERS + later),
            first,
            100,
            true,
        );
    }
}
