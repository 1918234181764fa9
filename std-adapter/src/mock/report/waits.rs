//! Who waits for what, in the user's terms. Idle workers are left out.

use millpond_core::Instant;

use super::words;
use crate::platform::simulation::{Access, ActorId, Fault, Hold, LockId, Need, Role, World};

const MOST_LINES: usize = 40;

/// An indented line for each, or nothing if waiting had no part in `fault`.
pub(in crate::mock) fn waits(world: &World, fault: &Fault) -> String {
    let actors: Vec<_> = match fault {
        Fault::LockCycle(cycle) => cycle.iter().map(|&id| world.threads[id].actor).collect(),
        Fault::Deadlock | Fault::OutOfSteps | Fault::Unresponsive(_) => {
            let mut actors = Vec::from_iter(world.cast.ids());
            actors.sort_by_key(|&id| !world.cast[id].has_begun);
            actors
        }
        _ => Vec::new(),
    };
    let mut lines = actors.into_iter().filter_map(|id| {
        let state = state(world, id)?;
        Some(format!(
            "\n  {} {state}",
            words::actor_and_origin(world, id)
        ))
    });
    let shown: String = lines.by_ref().take(MOST_LINES).collect();
    match lines.count() {
        0 => shown,
        more => format!("{shown}\n  and {more} more"),
    }
}

fn state(world: &World, id: ActorId) -> Option<String> {
    let actor = &world.cast[id];
    if actor.is_gone {
        return None;
    }
    if let Some(thread) = world
        .threads
        .ids()
        .find(|&it| world.threads[it].actor == id)
    {
        return state_of_thread(world, thread);
    }
    if actor.role == Role::Worker {
        return None;
    }
    let inside = actor.calls.last().copied().or(actor.awaits);
    let inside = inside.map(|call| words::call(world, call) + &words::at(call.site));
    let guest = world.cast.ids().find(|&it| world.cast[it].host == Some(id));
    Some(match (inside, guest.map(|it| words::actor(world, it))) {
        (Some(call), Some(guest)) => format!("is running {guest} inside {call}"),
        (None, Some(guest)) => format!("is running {guest}"),
        (Some(call), None) => format!("waits in {call}"),
        (None, None) if actor.has_begun => "waits for its next poll or tick".to_owned(),
        (None, None) => "has not started".to_owned(),
    })
}

fn state_of_thread(world: &World, id: usize) -> Option<String> {
    let thread = &world.threads[id];
    let (actor, need) = (&world.cast[thread.actor], thread.need?);
    let call = actor.calls.last().copied();
    let (what, site) = match (thread.operation, call) {
        (Some(operation), _) => (words::operation(world, operation), operation.site),
        (None, _) if actor.role == Role::Worker && call.is_none() => return None,
        (None, Some(call)) if need != Need::Nothing => (words::call(world, call), call.site),
        (None, _) if id == world.running() => return Some("is running".to_owned()),
        (None, _) => return Some("is ready to run".to_owned()),
    };
    let mut text = match world.threads.is_ready(id, world.now()) {
        true => format!("can run, and has come to {what}{}", words::at(site)),
        false => format!("waits in {what}{}", words::at(site)),
    };
    match need {
        Need::Token { until, .. } | Need::Signal { until, .. } if until != Instant::NEVER => {
            text += ", with a timeout";
        }
        Need::Lock(lock @ LockId::User(_), access) => {
            for hold in world.threads.locks.holds(lock) {
                let holder = words::actor(world, hold.actor);
                text += &format!(", which {holder} took{}", words::at(hold.site));
            }
            let is_read = |hold: &Hold| hold.access == Access::Shared;
            if access == Access::Shared && world.threads.locks.holds(lock).any(is_read) {
                let writer = world.threads.blockers(lock, access).next();
                if let Some(writer) = writer.map(|it| words::actor(world, world.threads[it].actor))
                {
                    text += &format!(", behind {writer}, which wants to write");
                }
            }
        }
        _ => {}
    }
    if let Some(awaited) = actor
        .awaits
        .filter(|_| call.is_some_and(|it| it.name == "block_on"))
    {
        let (what, site) = (words::call(world, awaited), words::at(awaited.site));
        text += &format!(", whose future was last seen in {what}{site}");
    }
    Some(text)
}
