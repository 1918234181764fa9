//! The simulated system: who waits for what, what time it is, and who runs next.

use std::fmt::Write;
use std::time::Duration;

use crossbeam_utils::sync::Unparker;
use millpond_core::Instant;

use super::strategy::Strategy;
use super::trace::{Action, Event};

/// A day in, so that subtracting from an early reading does not saturate.
const START: Instant = Instant::from_nanos(24 * 60 * 60 * 1_000_000_000);
const EVENTS_IN_A_REPORT: usize = 12;

/// The settings that, with the seed, decide a run.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) step_budget: u64,
    pub(super) spurious_wakes: bool,
    pub(super) failing_spawns: Vec<usize>,
}

/// What a thread needs before it can go on.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nothing,
    Lock(u32),
    Token { until: Instant, spurious: bool },
    Time(Instant),
    EndOf(usize),
}

struct Thread {
    name: String,
    /// `None` once it has ended.
    need: Option<Need>,
    token: bool,
    unwinding: bool,
    baton: Unparker,
}

pub(super) struct World {
    pub(super) seed: u64,
    rules: Rules,
    pub(super) strategy: Strategy,
    threads: Vec<Thread>,
    running: usize,
    /// Each lock that is held, and its holder.
    held: Vec<(u32, usize)>,
    locks_seen: u32,
    pool_spawns: usize,
    now: Instant,
    steps: u64,
    events: Vec<Event>,
    /// Once this is set, no thread is chosen again.
    outcome: Option<Result<(), String>>,
}

impl World {
    pub(super) fn new(seed: u64, rules: Rules) -> Self {
        Self {
            seed,
            rules,
            strategy: Strategy::new(seed),
            threads: Vec::new(),
            running: 0,
            held: Vec::new(),
            locks_seen: 0,
            pool_spawns: 0,
            now: START,
            steps: 0,
            events: Vec::new(),
            outcome: None,
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.now - START
    }

    pub(super) fn steps(&self) -> u64 {
        self.steps
    }

    pub(super) fn outcome(&self) -> Option<&Result<(), String>> {
        self.outcome.as_ref()
    }

    pub(super) fn trace(&self) -> String {
        let lines = self.events.iter().map(|event| format!("{event}\n"));
        lines.collect()
    }

    pub(super) fn next_thread_id(&self) -> usize {
        self.threads.len()
    }

    pub(super) fn add_thread(&mut self, name: String, baton: Unparker) {
        self.strategy.add_thread();
        self.threads.push(Thread {
            name,
            need: Some(Need::Nothing),
            token: false,
            unwinding: false,
            baton,
        });
    }

    pub(super) fn baton(&self, thread: usize) -> Unparker {
        self.threads[thread].baton.clone()
    }

    pub(super) fn number_a_lock(&mut self) -> u32 {
        self.locks_seen += 1;
        self.locks_seen
    }

    /// Counts a pool's request for a thread, and says whether to refuse it.
    pub(super) fn refuses_spawn(&mut self) -> bool {
        self.pool_spawns += 1;
        self.rules.failing_spawns.contains(&(self.pool_spawns - 1))
    }

    pub(super) fn give_token(&mut self, thread: usize) {
        self.threads[thread].token = true;
    }

    /// Lets a timed wait end after the run has, when no thread is left to move the clock.
    pub(super) fn pass_time(&mut self, duration: Duration) {
        self.now = self.now + duration;
    }

    /// Takes a step of the running thread, and returns who runs next. `None` means that the run is
    /// over.
    pub(super) fn step(&mut self, action: Action) -> Option<usize> {
        if self.outcome.is_some() {
            return None;
        }
        let me = self.running;
        self.events.push(Event::Step(me, action));
        self.threads[me].need = self.apply(action);
        self.threads[me].unwinding = std::thread::panicking();
        self.steps += 1;

        let sleeps = matches!(action, Action::Park(_) | Action::Sleep(_) | Action::Join(_));
        if sleeps && self.held.iter().any(|&(_, holder)| holder == me) {
            self.fail_running_thread("went to sleep with a platform lock held");
            return None;
        }
        if self.steps > self.rules.step_budget {
            let budget = self.rules.step_budget;
            self.fail(&format!(
                "the step budget of {budget} is exhausted. Look for a loop that polls without \
                 sleeping, or raise `Runner::step_budget`"
            ));
            return None;
        }

        let ready = self.ready_threads()?;
        let yielding = sleeps || matches!(action, Action::Yield | Action::Linger | Action::Pause);
        let next = self.strategy.choose(&ready, me, yielding);
        self.resume(next);
        Some(next)
    }

    /// Does what `action` does at once, and returns what it then waits for.
    fn apply(&mut self, action: Action) -> Option<Need> {
        match action {
            Action::End => return None,
            Action::Unlock(lock) => self.held.retain(|&(held, _)| held != lock),
            Action::Unpark(thread) => self.give_token(thread),
            _ => {}
        }
        Some(match action {
            Action::Lock(lock) => Need::Lock(lock),
            Action::Park(timeout) => Need::Token {
                until: timeout.map_or(Instant::NEVER, |timeout| self.now + timeout),
                spurious: self.rules.spurious_wakes && self.strategy.below(4) == 0,
            },
            Action::Sleep(duration) => Need::Time(self.now + duration),
            Action::Join(thread) => Need::EndOf(thread),
            _ => Need::Nothing,
        })
    }

    /// The threads that can go on, moving the clock if none can. If none ever will, ends the run.
    fn ready_threads(&mut self) -> Option<Vec<usize>> {
        loop {
            let ids = 0..self.threads.len();
            let ready: Vec<_> = ids.filter(|&id| self.is_ready(id)).collect();
            if !ready.is_empty() {
                return Some(ready);
            }
            let alarms = self.threads.iter().filter_map(|thread| match thread.need? {
                Need::Token { until, .. } | Need::Time(until) => Some(until),
                _ => None,
            });
            let Some(alarm) = alarms.min().filter(|&alarm| alarm != Instant::NEVER) else {
                self.finish();
                return None;
            };
            self.now = alarm;
            self.events.push(Event::ClockJump(self.elapsed()));
        }
    }

    fn is_ready(&self, id: usize) -> bool {
        let thread = &self.threads[id];
        thread.need.is_some_and(|need| match need {
            Need::Nothing => true,
            Need::Lock(lock) => self.holder(lock).is_none(),
            Need::Token { until, spurious } => thread.token || spurious || self.now >= until,
            Need::Time(until) => self.now >= until,
            Need::EndOf(other) => self.threads[other].need.is_none(),
        })
    }

    fn holder(&self, lock: u32) -> Option<usize> {
        let entry = self.held.iter().find(|&&(held, _)| held == lock);
        entry.map(|&(_, holder)| holder)
    }

    /// Gives a ready thread what it was waiting for.
    fn resume(&mut self, id: usize) {
        self.running = id;
        let thread = &mut self.threads[id];
        match thread.need.replace(Need::Nothing) {
            Some(Need::Lock(lock)) => self.held.push((lock, id)),
            Some(Need::Token { until, .. }) => {
                if !thread.token && self.now < until {
                    self.events.push(Event::SpuriousWake(id));
                }
                thread.token = false;
            }
            _ => {}
        }
    }

    fn finish(&mut self) {
        if self.threads.iter().all(|thread| thread.need.is_none()) {
            self.outcome = Some(Ok(()));
        } else if self.threads[0].need.is_none() {
            self.fail(
                "deadlock: the test has returned, but other threads can never end. Shut every \
                 pool down inside the test",
            );
        } else {
            self.fail("deadlock: every thread is waiting, and none has a timeout");
        }
    }

    pub(super) fn fail_running_thread(&mut self, what_it_did: &str) {
        let (id, name) = (self.running, &self.threads[self.running].name);
        self.fail(&format!("thread {id} ({name}) {what_it_did}"));
    }

    fn fail(&mut self, cause: &str) {
        let (steps, elapsed) = (self.steps, self.elapsed());
        let mut report = format!("{cause}\nAfter {steps} steps and {elapsed:?} of virtual time:");
        // Writing to a `String` cannot fail.
        for (id, thread) in self.threads.iter().enumerate() {
            let _ = write!(report, "\n  thread {id} ({}) ", thread.name);
            report += &self.describe(id);
            if thread.unwinding && thread.need != Some(Need::Nothing) {
                report += ", while unwinding from a panic";
            }
        }
        report += "\nThe last events:";
        for event in &self.events[self.events.len().saturating_sub(EVENTS_IN_A_REPORT)..] {
            let _ = write!(report, "\n  {event}");
        }
        self.outcome.get_or_insert(Err(report));
    }

    fn describe(&self, id: usize) -> String {
        let time = |until: Instant| match until {
            Instant::NEVER => "with no timeout".to_owned(),
            _ => format!("until {:?}", until - START),
        };
        match self.threads[id].need {
            None => "has ended".to_owned(),
            Some(Need::Nothing) if id == self.running => "is running".to_owned(),
            Some(Need::Nothing) => "is ready to run".to_owned(),
            Some(Need::Lock(lock)) => match self.holder(lock) {
                Some(holder) => format!("waits for lock {lock}, held by thread {holder}"),
                None => format!("is about to take lock {lock}"),
            },
            Some(Need::Token { .. }) if self.threads[id].token => "has been unparked".to_owned(),
            Some(Need::Token { until, .. }) => format!("is parked {}", time(until)),
            Some(Need::Time(until)) => format!("sleeps {}", time(until)),
            Some(Need::EndOf(other)) => format!("waits for thread {other} to end"),
        }
    }
}
