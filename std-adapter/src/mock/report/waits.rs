//! Who waits for what, in the user's terms. Idle workers are left out.

use millpond_core::Instant;

use super::words;
use crate::platform::simulation::{Access, ActorId, Fault, Need, Role, World};

const MAX_LINES: usize = 40;

/// An indented line for each, or nothing if waiting had no part in `fault`.
pub(in crate::mock) fn waits(world: &World, fault: &Fault) -> String {
    let actors: Vec<_> = match fault {
        Fault::LockCycle(cycle) => cycle.iter().map(|&id| world.threads[id].actor).collect(),
        Fault::Deadlock | Fault::OutOfSteps | Fault::Unresponsive => {
            let mut actors = Vec::from_iter(world.actors.ids());
            actors.sort_by_key(|&id| !world.actors[id].has_begun);
            actors
        }
        _ => Vec::new(),
    };
    let mut lines = actors.into_iter().filter_map(|id| {
        let (state, who) = (state(world, id)?, words::actor_and_origin(world, id));
        Some(format!("\n  {who} {state}"))
    });
    let shown: String = lines.by_ref().take(MAX_LINES).collect();
    match lines.count() {
        0 => shown,
        more => format!("{shown}\n  and {more} more"),
    }
}

fn state(world: &World, id: ActorId) -> Option<String> {
    let (actor, actors) = (&world.actors[id], &world.actors);
    match world.threads.acting_for(id) {
        _ if actor.is_gone => return None,
        Some(thread) => return state_of_thread(world, thread),
        None if actor.role == Role::Worker => return None,
        None => {}
    }
    let call = actor.calls.last().copied().or(actor.awaits);
    let call = call.map(|call| words::call_and_site(world, call));
    let inner = (actors.ids()).find(|&task| actors[task].runs_inside == Some(id));
    Some(match (call, inner.map(|task| words::actor(world, task))) {
        (Some(call), Some(inner)) => format!("is running {inner} inside {call}"),
        (None, Some(inner)) => format!("is running {inner}"),
        (Some(call), None) => format!("waits in {call}"),
        (None, None) if actor.has_begun => "waits for its next poll or tick".to_owned(),
        (None, None) => "has not started".to_owned(),
    })
}

fn state_of_thread(world: &World, id: usize) -> Option<String> {
    let (thread, threads) = (&world.threads[id], &world.threads);
    let (actor, need) = (&world.actors[thread.actor], thread.need?);
    let call = actor.calls.last().copied();
    let what = match (thread.operation, call) {
        (Some(operation), _) => words::operation_and_site(world, operation),
        (None, None) if actor.role == Role::Worker => return None,
        (None, Some(call)) if need != Need::Nothing => words::call_and_site(world, call),
        (None, _) if id == world.running => return Some("is running".to_owned()),
        (None, _) => return Some("is ready to run".to_owned()),
    };
    let mut text = if threads.is_ready(id, world.now) {
        format!("can run, and has come to {what}")
    } else {
        format!("waits in {what}")
    };
    match need {
        Need::Token { until, .. } | Need::Signal { until, .. } if until != Instant::NEVER => {
            text += ", with a timeout";
        }
        Need::Lock(lock, access) => {
            let mut joins_readers = false;
            for hold in threads.holds_on(lock) {
                let holder = words::actor(world, hold.actor);
                text += &format!(", which {holder} took{}", words::at(hold.site));
                joins_readers |= [access, hold.access] == [Access::Shared; 2];
            }
            if joins_readers && let Some(writer) = threads.blockers(lock, access).next() {
                let writer = words::actor(world, threads[writer].actor);
                text += &format!(", behind {writer}, which wants to write");
            }
        }
        _ => {}
    }
    if let (Some("block_on"), Some(awaited)) = (call.map(|call| call.point.name), actor.awaits) {
        let awaited = words::call_and_site(world, awaited);
        text += &format!(", whose future was last seen in {awaited}");
    }
    Some(text)
}
