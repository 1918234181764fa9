//! The names that reports give to things.

use crate::platform::simulation::{ActorId, Call, Effect, ObjectId, Operation, Role, Site, World};

pub(in crate::mock) fn count(number: usize, noun: &str) -> String {
    match number {
        0 => format!("no {noun}"),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// `None` if std made the call, as in `map(Mutex::new)`.
pub(super) fn line(site: Site) -> Option<String> {
    let is_in_std = site.file().ends_with("ops/function.rs");
    (!is_in_std).then(|| format!("{}:{}", site.file(), site.line()))
}

/// With a leading space, or empty.
pub(super) fn at(site: Option<Site>) -> String {
    (site.and_then(line)).map_or_else(String::new, |line| format!(" at {line}"))
}

pub(super) fn message(of_panic: &Option<String>) -> &str {
    of_panic.as_deref().unwrap_or("(the payload is not text)")
}

pub(super) fn actor(world: &World, id: ActorId) -> String {
    let actor = &world.actors[id];
    let mut name = match actor.role {
        Role::Test => "the test".to_owned(),
        Role::Thread => format!("thread {}", actor.number),
        Role::Task => format!("task {}", actor.number),
        Role::Worker => format!("worker {}", actor.number),
    };
    if let Some(label) = &actor.label {
        name += &format!(" {label:?}");
    }
    if let Some(group) = &actor.group {
        name += &format!(" in group {group:?}");
    }
    name
}

pub(super) fn actor_and_origin(world: &World, id: ActorId) -> String {
    let (name, actor) = (actor(world, id), &world.actors[id]);
    match (actor.role, actor.origin.and_then(line)) {
        (Role::Thread, Some(line)) => format!("{name} (spawned at {line})"),
        (_, Some(line)) => format!("{name} (posted at {line})"),
        (_, None) => name,
    }
}

pub(super) fn object(world: &World, id: ObjectId) -> String {
    format!("{} {}", world.objects[id].kind, world.objects[id].number)
}

pub(super) fn object_and_origin(world: &World, id: ObjectId) -> String {
    match line(world.objects[id].made_at) {
        Some(site) => format!("{} (made at {site})", object(world, id)),
        None => object(world, id),
    }
}

pub(super) fn operation(world: &World, operation: Operation) -> String {
    let name = operation.point.name;
    match (operation.effect, operation.object) {
        (Effect::Finish, _) => "the end of its work".to_owned(),
        (Effect::Sleep(duration), _) => format!("`{name}` for {duration:?}"),
        (Effect::Join(thread), _) => {
            format!("`{name}` on {}", actor(world, world.threads[thread].owner))
        }
        (_, Some(id)) => format!("`{name}` on {}", object(world, id)),
        (_, None) => format!("`{name}`"),
    }
}

pub(super) fn operation_and_site(world: &World, op: Operation) -> String {
    operation(world, op) + &at(op.point.site)
}

pub(super) fn call_and_site(world: &World, call: Call) -> String {
    self::call(world, call) + &at(call.point.site)
}

pub(super) fn call(world: &World, call: Call) -> String {
    match call.task {
        Some(task) => format!("`{}` on {}", call.point.name, actor(world, task)),
        None => format!("`{}`", call.point.name),
    }
}
