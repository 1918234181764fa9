//! The cases for a pool that has threads. An image includes this folder as `threads`.

pub mod driver;
mod waits;
mod workers;

use millpond_core::Platform;
use millpond_core::conformance::{Outcome, Suite};
use semihosting::println;

pub fn run_all() {
    run! {
        workers::the_bound_is_exact_for_each_worker,
        workers::a_pinned_task_runs_on_its_worker_or_not_at_all,
        workers::a_reused_stack_is_a_new_thread,
        waits::block_waits_for_room_except_in_an_interrupt,
        waits::a_shutdown_timeout_says_what_is_left,
    }
}

pub fn assert_conforms<P: Platform>(suite: &'static Suite<P>) {
    assert!(suite.run(|check, outcome| {
        if outcome != Outcome::Passed {
            println!("{check}: {outcome}");
        }
    }));
}
