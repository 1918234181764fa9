//! The cases that every port passes, with threads or without. None depends on how long a step takes.
//!
//! An image includes this folder as `cases`, and has these modules beside it:
//!
//! | Module | Gives |
//! |---|---|
//! | `harness` | `harness.rs` |
//! | `port` | `Platform`, `PLATFORM`, `sleep`, `STORM_INTERRUPTS`, and `run_beside` for two submitters |
//! | `driver` | `Pool`, `ResultSlot`, `Handle`, and ways to start, hold and wait. `threads/driver.rs` is one |

mod clock;
pub mod fixture;
pub mod interrupts;
mod life_cycle;
mod queues;
pub mod rejection;
mod results;
mod work_items;

pub fn run_all() {
    run! {
        clock::a_deadline_expires_a_waiting_task,
        clock::timed_work_runs_once_due_unless_cancelled,
        clock::periodic_work_repeats_until_it_is_cancelled,
        queues::higher_priority_runs_first_then_arrival_order,
        queues::fifo_and_lifo_ignore_priority,
        queues::the_bound_is_exact,
        queues::reserved_slots_admit_an_interrupt_to_a_flooded_queue,
        rejection::reject_hands_the_closure_back,
        rejection::caller_runs_before_the_call_returns,
        rejection::discard_drops_the_task,
        rejection::evict_lowest_makes_room_for_more_urgent_work,
        rejection::an_interrupt_is_refused_whatever_the_policy,
        results::a_handle_gives_the_value_and_frees_the_slot,
        results::the_largest_task_fits_a_slot,
        results::a_handle_can_be_awaited,
        results::an_interrupt_submits_and_another_takes_the_result,
        results::a_slot_is_free_once_its_detached_task_is_cancelled,
        results::room_can_be_awaited_or_given_up,
        results::a_stop_hands_a_waiting_producer_its_closure,
        results::cancelling_a_waiting_task_frees_its_place,
        results::a_token_cancels_waiting_and_running_tasks,
        work_items::interrupts_debounce_an_item,
        work_items::an_interrupt_during_a_run_brings_one_more,
        life_cycle::a_stop_drains_accepted_work,
        life_cycle::a_stop_without_draining_cancels_it,
        interrupts::every_task_is_run_or_handed_back,
    }
}
