//! Signs that a run has tripped over something that the mock does not schedule.

use super::words;
use crate::platform::simulation::{ActorId, Fault, Role, World};

const ADVICE: &str = "The mock neither schedules nor waits for a real runtime such as tokio's, or \
    a thread from `std::thread`. Run futures on a pool or an `IoContext`, with their `sleep`, and \
    take threads from `millpond::mock::thread`.";

/// A paragraph for the report, if such a thing could explain `fault`.
pub(in crate::mock) fn outside_hint(world: &World, fault: &Fault) -> Option<String> {
    let mut messages = world.panics.all().iter().flat_map(|it| &it.message);
    let sign = match fault {
        _ if messages.any(|it| it.contains("Tokio 1.x")) => "a panic speaks of tokio".to_owned(),
        Fault::Unresponsive(_) => "a thread has kept its turn".to_owned(),
        Fault::Deadlock => match world.cast.ids().find(|&id| awaits_a_stranger(world, id)) {
            Some(id) => format!(
                "{} awaits a future that the mock cannot see into",
                words::actor(world, id)
            ),
            // Nothing tells who was meant to send, notify or unpark.
            None => {
                return Some(format!(
                    "If a wait is for code outside the mock, that is the likely cause. {ADVICE}"
                ));
            }
        },
        _ => return None,
    };
    Some(format!(
        "Something outside the mock is the likely cause: {sign}. {ADVICE}"
    ))
}

/// Whether it is between two polls of a future, and nothing of Millpond's left that pending.
fn awaits_a_stranger(world: &World, id: ActorId) -> bool {
    let actor = &world.cast[id];
    let mut threads = world.threads.ids().map(|it| &world.threads[it]);
    let is_between_polls = match actor.calls.last() {
        Some(call) => {
            call.name == "block_on" && threads.any(|it| it.actor == id && it.operation.is_none())
        }
        None => actor.role == Role::Task && actor.has_begun && actor.host.is_none(),
    };
    is_between_polls && !actor.is_gone && actor.awaits.is_none()
}
