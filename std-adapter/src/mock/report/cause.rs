//! The first thing that went wrong.

use std::fmt;
use std::mem::{Discriminant, discriminant};

use super::words;
use crate::platform::simulation::{Fault, PanicRecord, World};

/// What `unwrap` or a scope prints of a panic that it was handed, or of a lock that one has poisoned.
const ECHOES: [&str; 5] = [
    "Panicked(",
    "task panicked",
    "scoped thread panicked",
    "Any { .. }",
    "PoisonError",
];

/// Two are equal if they are, as far as can be told, the same bug.
pub(in crate::mock) struct Cause {
    kind: Kind,
    text: String,
}

#[derive(PartialEq)]
enum Kind {
    Panic { place: Option<String> },
    Other(Discriminant<Fault>),
}

impl Cause {
    pub(in crate::mock) fn of(world: &World, fault: &Fault) -> Self {
        let who = words::actor_and_origin(world, world.actor());
        let Some((first, last)) = first_panic(world, fault) else {
            return Self {
                kind: Kind::Other(discriminant(fault)),
                text: describe(world, fault, &who),
            };
        };
        let mut text = describe_panic(world, first);
        if !std::ptr::eq(first, last) {
            text += &format!("\nAs a result, {}", describe_panic(world, last));
        } else if first.is_unread() {
            text += "\nNothing read that panic. If it is meant, use `Runner::allow_task_panics`.";
        }
        if !matches!(fault, Fault::Panicked(_) | Fault::UnreadPanic) {
            text += &format!("\nWhat followed: {}", describe(world, fault, &who));
        }
        let place = first.place.clone();
        Self {
            kind: Kind::Panic { place },
            text,
        }
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The panic that began it, and the one that passed it on or ended the run, which may be the same.
fn first_panic<'a>(world: &'a World, fault: &Fault) -> Option<(&'a PanicRecord, &'a PanicRecord)> {
    let all = world.panics.all();
    let is_unhandled = |it: &PanicRecord| match it.is_unread() {
        true => !world.rules.allow_task_panics,
        false => it.is_unwinding(&world.threads) || it.is_on_its_way(&world.cast),
    };
    let fatal = match fault {
        Fault::Panicked(_) => all.iter().rposition(|it| it.actor == world.actor()),
        _ => None,
    };
    let unhandled = all
        .iter()
        .position(is_unhandled)
        .into_iter()
        .chain(fatal)
        .min()?;
    let mut first = unhandled;
    while let Some(source) = (0..first).rfind(|&earlier| echoes(&all[first], &all[earlier])) {
        first = source;
    }
    let last = &all[fatal.unwrap_or(unhandled)];
    // One that was resumed has nothing to add.
    let is_resumed = (&last.place, &last.message) == (&all[first].place, &all[first].message);
    Some((&all[first], if is_resumed { &all[first] } else { last }))
}

fn echoes(later: &PanicRecord, earlier: &PanicRecord) -> bool {
    let message = later.message.as_deref().unwrap_or_default();
    (later.place == earlier.place && later.message == earlier.message)
        || ECHOES.iter().any(|echo| message.contains(echo))
}

fn describe_panic(world: &World, panic: &PanicRecord) -> String {
    let who = words::actor_and_origin(world, panic.actor);
    let place = (panic.place.as_ref()).map_or_else(String::new, |place| format!(" at {place}"));
    let message = panic.message.as_deref();
    let message = message.unwrap_or("(the payload is not text)");
    format!(
        "{who} panicked{place}:\n    {}",
        message.replace('\n', "\n    ")
    )
}

/// `who` names the running thread.
pub(super) fn describe(world: &World, fault: &Fault, who: &str) -> String {
    match fault {
        Fault::Panicked(_) | Fault::UnreadPanic => "a panic was never read".to_owned(),
        Fault::Deadlock if world.threads[0].need.is_none() => "deadlock: the test has returned, \
            but other threads can never end. Shut every pool down inside the test"
            .to_owned(),
        Fault::Deadlock => "deadlock: every thread is waiting, and none has a timeout".to_owned(),
        Fault::LockCycle(_) => "deadlock: a cycle of waits for locks".to_owned(),
        Fault::OutOfSteps => format!(
            "the step budget of {} is exhausted. Look for a wait that never ends, or a loop that \
             polls without sleeping, or raise `Runner::step_budget`",
            world.rules.step_budget
        ),
        Fault::Unresponsive(limit) => format!(
            "{who} has not come back to the mock for {limit:?} of real time. It is probably \
             blocked outside the mock, on a std lock, a channel or I/O, where no other thread gets \
             a turn: use `millpond::mock::sync`. If it is only slow, raise `Runner::watchdog`"
        ),
        Fault::SleptUnderLock => format!("{who} went to sleep with a platform lock held"),
        Fault::ForeignPool => format!(
            "{who} gave work{} to a pool that was built outside this run, and that the mock \
             therefore cannot schedule. Build it inside the test",
            words::at(
                world.cast[world.actor()]
                    .calls
                    .last()
                    .and_then(|it| it.site)
            ),
        ),
        Fault::AbandonedLock(lock) => format!(
            "{who} needs {}, which was held when an earlier run failed. Make it inside the test",
            words::object_and_origin(world, *lock)
        ),
    }
}
