//! When tasks are ended together, nobody who waits for one depends on the `Drop` of another.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use millpond::{TaskError, TaskOptions};
use millpond_tests::{AnyHandle, Death, HOUR, Kind, Log, OnDrop, Plan, Rig, SECOND, Wait};

/// What ends the queued tasks, two seconds in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Doom {
    Clear,
    CancelAll,
    Shed(Death),
    Shutdown,
}

const STRIKES: Duration = Duration::from_secs(2);
const SLOW_DROP: Duration = Duration::from_secs(60);

impl Doom {
    /// The pools that it can befall, each with places for three tasks.
    fn plans(self, kinds: &[Kind]) -> Vec<Plan> {
        let mut plans = Vec::new();
        for &kind in kinds {
            let plan = Plan {
                drain: self != Self::Shutdown,
                ..Plan::new(kind).seeds(4)
            };
            match (kind, self) {
                (Kind::Cpu, Self::Clear) => {}
                (Kind::Cpu, _) => plans.push(plan.bound(3)),
                _ => plans.extend([plan.bound(3), plan.workers(3).bound(1)]),
            }
        }
        plans
    }

    /// Occupies the workers, and gives the options of the tasks that it will end.
    fn prepare(self, rig: &Rig) -> TaskOptions {
        rig.occupy(HOUR);
        match self {
            Self::Shed(death) => rig.dying(death, STRIKES),
            _ => TaskOptions::new(),
        }
    }

    fn strike(self, rig: &Rig) {
        rig.sleep_until(STRIKES);
        rig.settle();
        match self {
            Self::Clear => _ = rig.clear(),
            Self::CancelAll => _ = rig.cancel_all(),
            Self::Shed(_) => _ = rig.submit(TaskOptions::new(), || ()),
            Self::Shutdown => rig.shutdown(),
        }
    }

    fn error(self) -> TaskError {
        match self {
            Self::Shed(death) => death.error(),
            _ => TaskError::Cancelled,
        }
    }
}

fn queue_stranger(rig: &Rig, options: &TaskOptions, on_drop: impl FnOnce() + Send + 'static) {
    let capture = OnDrop::new(on_drop);
    rig.try_post(options.clone(), || drop(capture)).unwrap();
}

/// Whichever neighbour of the victim is dropped first waits for it.
fn a_drop_waits_for_the_victim(rig: &Rig, (doom, wait): (Doom, Wait)) {
    let options = doom.prepare(rig);
    let (victim, waits) = (Arc::new(Mutex::new(None::<AnyHandle>)), Log::new());
    let neighbour = || {
        let (rig, victim, waits) = (rig.clone(), Arc::clone(&victim), waits.clone());
        move || {
            let (from, handle) = (rig.now(), victim.lock().unwrap().take());
            if let Some(handle) = handle {
                waits.push((rig.wait(wait, handle), rig.now() - from));
            }
        }
    };
    queue_stranger(rig, &options, neighbour());
    let handle = rig.submit(options.clone(), || ());
    *victim.lock().unwrap() = Some(handle);
    queue_stranger(rig, &options, neighbour());
    doom.strike(rig);
    rig.shutdown();
    assert_eq!(waits.take(), [(Err(doom.error()), Duration::ZERO)]);
}

/// The victim's neighbours are slow to drop, and a thread waits for it from `begins`.
fn a_thread_waits_for_the_victim(rig: &Rig, (doom, wait, begins): (Doom, Wait, Duration)) {
    let options = doom.prepare(rig);
    queue_stranger(rig, &options, rig.lasting(SLOW_DROP));
    let victim = rig.submit(options.clone(), || ());
    queue_stranger(rig, &options, rig.lasting(SLOW_DROP));
    let waiter = rig.spawn(move |rig| {
        rig.sleep_until(begins);
        (rig.wait(wait, victim), rig.now())
    });
    doom.strike(rig);
    let (outcome, released) = waiter.join();
    assert_eq!(outcome, Err(doom.error()));
    assert!(released < SLOW_DROP, "released at {released:?}");
}

fn no_waiter_is_held_up(doom: Doom, kinds: &[Kind], waits: &[Wait]) {
    for plan in doom.plans(kinds) {
        for &wait in waits {
            plan.explore((doom, wait), a_drop_waits_for_the_victim);
            for begins in [STRIKES + SECOND, STRIKES - SECOND] {
                plan.explore((doom, wait, begins), a_thread_waits_for_the_victim);
            }
        }
    }
}

#[test]
fn a_cleared_task_is_resolved_for_whoever_waits() {
    no_waiter_is_held_up(Doom::Clear, &Kind::HOSTED, &Wait::ALL);
    no_waiter_is_held_up(Doom::CancelAll, &Kind::HOSTED, &Wait::ALL);
}

#[test]
fn a_shed_task_is_resolved_for_whoever_waits() {
    for death in Death::ALL {
        no_waiter_is_held_up(Doom::Shed(death), &Kind::HOSTED, &Wait::ALL);
    }
}

#[test]
fn a_task_that_a_shutdown_cancels_is_resolved_for_whoever_waits() {
    no_waiter_is_held_up(Doom::Shutdown, &Kind::HOSTED, &Wait::ALL);
}

#[test]
fn a_static_scheduler_resolves_a_doomed_task_for_whoever_waits() {
    let blocking = [Wait::Join, Wait::Timeout];
    no_waiter_is_held_up(Doom::Shed(Death::Deadline), &[Kind::Static], &blocking);
    for doom in [Doom::Clear, Doom::CancelAll, Doom::Shutdown] {
        no_waiter_is_held_up(doom, &[Kind::Static], &Wait::ALL);
    }
}

#[test]
fn a_scope_does_not_wait_for_a_strangers_drop() {
    let [expiry, token] = Death::ALL.map(Doom::Shed);
    for doom in [Doom::Clear, Doom::CancelAll, expiry, token, Doom::Shutdown] {
        for plan in doom.plans(&[Kind::Thread]) {
            for body_ends in [STRIKES + SECOND, STRIKES - SECOND] {
                plan.explore((doom, body_ends), |rig, (doom, body_ends)| {
                    let options = doom.prepare(rig);
                    let striker = rig.spawn(move |rig| doom.strike(rig));
                    let outcome = rig.thread_pool().scope(|scope| {
                        queue_stranger(rig, &options, rig.lasting(SLOW_DROP));
                        scope.spawn_with(options.clone(), || ());
                        queue_stranger(rig, &options, rig.lasting(SLOW_DROP));
                        rig.sleep_until(body_ends);
                    });
                    assert_eq!(outcome, Err(doom.error()));
                    assert!(rig.now() < SLOW_DROP, "released at {:?}", rig.now());
                    striker.join();
                });
            }
        }
    }
}

#[test]
fn a_timers_drop_may_wait_for_a_task_that_the_same_shutdown_cancels() {
    for plan in Doom::Shutdown.plans(&Kind::PER_WORKER) {
        for wait in Wait::ALL {
            plan.explore(wait, |rig, wait| {
                let victim = rig.submit(Doom::Shutdown.prepare(rig), || ());
                let (inner, waits) = (rig.clone(), Log::new());
                let log = waits.clone();
                let capture =
                    OnDrop::new(move || log.push((inner.wait(wait, victim), inner.now())));
                rig.post_after(HOUR, || drop(capture));
                rig.sleep_until(STRIKES);
                rig.shutdown();
                assert_eq!(waits.take(), [(Err(TaskError::Cancelled), STRIKES)]);
            });
        }
    }
}
