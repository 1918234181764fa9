//! Signs that a run has tripped over something that the mock does not schedule.

use super::words;
use crate::platform::simulation::{ActorId, Fault, Role, World};

const ADVICE: &str = "The mock neither schedules nor waits for a real runtime such as tokio's, or \
    a thread from `std::thread`. Run futures on a pool or an `IoContext`, with their `sleep`, and \
    take threads from `millpond::mock::thread`.";

/// A paragraph for the report, if such a thing could explain `fault`.
pub(in crate::mock) fn outside_hint(world: &World, fault: &Fault) -> Option<String> {
    let mut messages = world.panics.iter().flat_map(|panic| &panic.message);
    let mut actors = world.actors.ids();
    let sign = match fault {
        _ if messages.any(|text| text.contains("Tokio 1.x")) => "a panic speaks of tokio".into(),
        Fault::Unresponsive => "a thread has kept its turn".to_owned(),
        Fault::Deadlock => match actors.find(|&id| awaits_a_foreign_future(world, id)) {
            Some(id) => words::actor(world, id) + " awaits a future that the mock cannot see into",
            // Nothing tells who was meant to send, notify or unpark.
            None => {
                let guess = "If a wait is for code outside the mock, that is the likely cause";
                return Some(format!("{guess}. {ADVICE}"));
            }
        },
        _ => return None,
    };
    Some(format!(
        "Something outside the mock is the likely cause: {sign}. {ADVICE}"
    ))
}

/// Whether it is between two polls of a future, and nothing of Millpond's left that pending.
fn awaits_a_foreign_future(world: &World, id: ActorId) -> bool {
    let actor = &world.actors[id];
    let is_between_polls = match (actor.calls.last(), world.threads.acting_for(id)) {
        (Some(call), Some(thread)) => {
            call.point.name == "block_on" && world.threads[thread].operation.is_none()
        }
        (None, _) => actor.role == Role::Task && actor.has_begun && actor.runs_inside.is_none(),
        (Some(_), None) => false,
    };
    is_between_polls && !actor.is_gone && actor.awaits.is_none()
}
