//! The first thing that went wrong.

use std::mem::discriminant;

use super::words;
use crate::platform::simulation::{Fault, PanicRecord, World};

/// What `unwrap` or a scope prints of a panic that it was handed, or of a lock that one has poisoned.
const SIGNS_OF_AN_EARLIER_PANIC: [&str; 5] = [
    "Panicked(",
    "task panicked",
    "scoped thread panicked",
    "Any { .. }",
    "PoisonError",
];

pub(in crate::mock) struct Cause {
    /// What ended the run.
    pub(in crate::mock) fault: Fault,
    /// If a panic led to that, where it began, as far as is known.
    panic: Option<Option<String>>,
    pub(in crate::mock) text: String,
}

impl Cause {
    pub(in crate::mock) fn of(world: &World, fault: Fault) -> Self {
        let who = words::actor_and_origin(world, world.actor());
        let (mut panic, mut text) = (None, describe(world, &fault, &who));
        if let Some((first, last)) = first_panic(world, &fault) {
            let mut story = describe_panic(world, first);
            if !std::ptr::eq(first, last) {
                story += &format!("\nAs a result, {}", describe_panic(world, last));
            } else if first.is_unread() {
                story += "\nNothing read that panic. \
                    If it is meant, use `Runner::allow_task_panics`.";
            }
            if !matches!(fault, Fault::Panicked(_) | Fault::UnreadPanic) {
                story += &format!("\nWhat followed: {text}");
            }
            (panic, text) = (Some(first.location.clone()), story);
        }
        Self { fault, panic, text }
    }

    /// As far as can be told.
    pub(in crate::mock) fn is_same_bug(&self, other: &Self) -> bool {
        self.panic == other.panic
            && (self.panic.is_some() || discriminant(&self.fault) == discriminant(&other.fault))
    }
}

/// The panic that began it, and the one that passed it on or ended the run, which may be the same.
fn first_panic<'a>(world: &'a World, fault: &Fault) -> Option<(&'a PanicRecord, &'a PanicRecord)> {
    let all = &world.panics;
    let fatal = match fault {
        Fault::Panicked(_) => all.iter().rposition(|panic| panic.actor == world.actor()),
        _ => None,
    };
    let unhandled = all.iter().position(|panic| panic.is_unhandled(world));
    let mut first = [unhandled, fatal].into_iter().flatten().min()?;
    let last = &all[fatal.unwrap_or(first)];
    while let Some(source) = (0..first).rfind(|&earlier| follows_from(&all[first], &all[earlier])) {
        first = source;
    }
    let first = &all[first];
    // One that was resumed has nothing to add.
    Some((first, if resumes(last, first) { first } else { last }))
}

fn resumes(later: &PanicRecord, earlier: &PanicRecord) -> bool {
    later.location == earlier.location && later.message == earlier.message
}

fn follows_from(later: &PanicRecord, earlier: &PanicRecord) -> bool {
    let message = later.message.as_deref().unwrap_or_default();
    let mut signs = SIGNS_OF_AN_EARLIER_PANIC.iter();
    resumes(later, earlier) || signs.any(|sign| message.contains(sign))
}

fn describe_panic(world: &World, panic: &PanicRecord) -> String {
    let who = words::actor_and_origin(world, panic.actor);
    let at = panic.location.as_ref().map(|line| format!(" at {line}"));
    let message = words::message(&panic.message).replace('\n', "\n    ");
    format!("{who} panicked{}:\n    {message}", at.unwrap_or_default())
}

/// `who` names the running thread.
pub(super) fn describe(world: &World, fault: &Fault, who: &str) -> String {
    match fault {
        Fault::Panicked(_) | Fault::UnreadPanic => "a panic was never read".to_owned(),
        Fault::Deadlock if world.threads[0].has_ended() => "deadlock: the test has returned, \
            but other threads can never end. Shut every pool down inside the test"
            .to_owned(),
        Fault::Deadlock => "deadlock: every thread is waiting, and none has a timeout".to_owned(),
        Fault::LockCycle(_) => "deadlock: a cycle of waits for locks".to_owned(),
        Fault::OutOfSteps => format!(
            "the step budget of {} is exhausted. Look for a wait that never ends, or a loop that \
             polls without sleeping, or raise `Runner::step_budget`",
            world.rules.step_budget
        ),
        Fault::Unresponsive => format!(
            "{who} has not come back to the mock for {:?} of real time. It is probably \
             blocked outside the mock, on a std lock, a channel or I/O, where no other thread gets \
             a turn: use `millpond::mock::sync`. If it is only slow, raise `Runner::watchdog`",
            world.rules.watchdog
        ),
        Fault::SleptUnderLock => format!("{who} went to sleep with a platform lock held"),
        Fault::ForeignPool => format!(
            "{who} gave work{} to a pool that was built outside this run, and that the mock \
             therefore cannot schedule. Build it inside the test",
            words::at(world.current_call().and_then(|call| call.point.site)),
        ),
        Fault::AbandonedLock(lock) => format!(
            "{who} needs {}, which was held when an earlier run failed. Make it inside the test",
            words::object_and_origin(world, *lock)
        ),
    }
}
