//! The trace and the report of `run` and `explore`, which speak of threads and platform locks.

use millpond_core::Instant;

use super::cause::{self, Cause};
use super::words;
use crate::platform::simulation::{Action, Fault, Need, START, TraceLine, World};

const LINES_IN_A_REPORT: usize = 12;

pub(in crate::mock) fn trace(world: &World) -> String {
    let lines = world.trace.iter().map(|&line| event(world, line) + "\n");
    lines.collect()
}

pub(in crate::mock) fn thread_report(world: &World, fault: &Fault) -> String {
    let (steps, elapsed) = (world.steps, world.elapsed());
    let cause = headline(world, fault);
    let mut report = format!("{cause}\nAfter {steps} steps and {elapsed:?} of virtual time:");
    for (id, thread) in world.threads.all.iter().enumerate() {
        report += &format!("\n  thread {id} ({}) {}", thread.name, state(world, id));
        if thread.unwinding && thread.need != Some(Need::Nothing) {
            report += ", while unwinding from a panic";
        }
    }
    report += "\nThe last events:";
    for &line in &world.trace[world.trace.len().saturating_sub(LINES_IN_A_REPORT)..] {
        report += &format!("\n  {}", event(world, line));
    }
    report
}

fn headline(world: &World, fault: &Fault) -> String {
    let id = world.running;
    let who = format!("thread {id} ({})", world.threads[id].name);
    match fault {
        Fault::Panicked(message) => format!("{who} panicked: {}", words::message(message)),
        Fault::UnreadPanic => Cause::of(world, Fault::UnreadPanic).text,
        _ => cause::describe(world, fault, &who),
    }
}

fn state(world: &World, id: usize) -> String {
    let time = |until: Instant| match until {
        Instant::NEVER => "with no timeout".to_owned(),
        _ => format!("until {:?}", until - START),
    };
    let thread = &world.threads[id];
    match thread.need {
        None => "has ended".to_owned(),
        Some(Need::Nothing) if id == world.running => "is running".to_owned(),
        Some(Need::Nothing) => "is ready to run".to_owned(),
        Some(Need::Lock(lock, _)) => {
            let name = match thread.operation {
                Some(_) => words::object_and_origin(world, lock),
                None => words::object(world, lock),
            };
            match world.threads.holds_on(lock).next() {
                Some(hold) => format!("waits for {name}, held by thread {}", hold.thread),
                None => format!("is about to take {name}"),
            }
        }
        Some(Need::Token { .. }) if thread.has_token() => "has been unparked".to_owned(),
        Some(Need::Token { until, .. }) => format!("is parked {}", time(until)),
        Some(Need::Signal { of, until }) => {
            let object = words::object_and_origin(world, of);
            format!("waits on {object} {}", time(until))
        }
        Some(Need::Time(until)) => format!("sleeps {}", time(until)),
        Some(Need::EndOf(other)) => format!("waits for thread {other} to end"),
    }
}

fn event(world: &World, line: TraceLine) -> String {
    match line {
        TraceLine::Step(thread, step) => format!("thread {thread} {}", action(world, step)),
        TraceLine::SpuriousWake(thread) => format!("thread {thread} wakes spuriously"),
        TraceLine::ClockJump(elapsed) => format!("the clock jumps to {elapsed:?}"),
    }
}

fn action(world: &World, action: Action) -> String {
    match action {
        Action::Spawn(thread) => format!("spawns thread {thread}"),
        Action::RefusedSpawn => "is refused a thread".to_owned(),
        Action::Lock(lock) => format!("asks for {}", words::object(world, lock)),
        Action::Unlock(lock) => format!("releases {}", words::object(world, lock)),
        Action::Park(None) => "parks".to_owned(),
        Action::Park(Some(timeout)) => format!("parks for up to {timeout:?}"),
        Action::Unpark(thread) => format!("unparks thread {thread}"),
        Action::Sleep(duration) => format!("sleeps for {duration:?}"),
        Action::Join(thread) => format!("joins thread {thread}"),
        Action::ReadClock => "reads the clock".to_owned(),
        Action::Share => "reaches for shared state".to_owned(),
        Action::Linger => "lingers".to_owned(),
        Action::Pause => "pauses".to_owned(),
        Action::Yield => "yields".to_owned(),
        Action::End => "ends".to_owned(),
        Action::Operation(op) => format!("calls {}", words::operation_and_site(world, op)),
    }
}
