//! One step: the running thread says what it needs, and a thread that has what it needs goes on.

use std::time::Duration;

use millpond_core::Instant;

use super::choice::{Candidate, Chooser};
use super::{Access, Action, Effect, Event, Fault, Hold, Need, Operation, TraceLine, World};

/// Some 290 years in: half of what the clock can hold.
const LAST_STALL: Instant = Instant::from_nanos(u64::MAX / 2);

impl World {
    /// Takes a step of the running thread, and returns who runs next. `None` means that the run is
    /// over.
    pub(super) fn step(&mut self, action: Action) -> Option<usize> {
        if self.outcome.is_some() {
            return None;
        }
        let (me, actor) = (self.running, self.actor());
        self.trace(TraceLine::Step(me, action));
        self.steps += 1;
        self.actors[actor].steps = self.actors[actor].steps.wrapping_add(1);
        self.threads[me].need = self.apply(action);
        self.threads[me].unwinding = std::thread::panicking();

        if let Some(fault) = self.find_fault(action) {
            self.fail(fault);
            return None;
        }
        self.list_ready_threads();
        if self.ready.is_empty() {
            // Only a timeout can let a thread go on.
            let Some(timeout) = self.threads.next_timeout(self.now) else {
                self.outcome = Some(self.final_outcome());
                return None;
            };
            self.move_clock(timeout);
            self.record(Event::ClockJump(self.elapsed()));
        }
        self.stall();
        let next = self.choose(action);
        self.resume(next);
        Some(next)
    }

    /// Does what `action` does at once, and returns what the thread then waits for.
    fn apply(&mut self, action: Action) -> Option<Need> {
        let me = self.running;
        match action {
            Action::End => self.actor_mut().is_gone = true,
            Action::Unlock(lock) => self.threads.release(me, lock),
            Action::Unpark(thread) => self.threads[thread].token = true,
            Action::Operation(operation) => self.threads[me].operation = Some(operation),
            _ => {}
        }
        Some(match action {
            Action::End => return None,
            Action::Lock(lock) => Need::Lock(lock, Access::Exclusive),
            Action::Park(timeout) => self.park(timeout),
            Action::Sleep(duration) => Need::Time(self.now + duration),
            Action::Join(thread) => Need::EndOf(thread),
            Action::Operation(Operation { effect, object, .. }) => match (effect, object) {
                (Effect::Acquire(access), Some(lock)) => Need::Lock(lock, access),
                (Effect::Await(until), Some(of)) => Need::Signal { of, until },
                (Effect::Park(timeout), _) => self.park(timeout),
                (Effect::Sleep(duration), _) => Need::Time(self.now + duration),
                (Effect::Join(thread), _) => Need::EndOf(thread),
                _ => Need::Nothing,
            },
            _ => Need::Nothing,
        })
    }

    fn park(&mut self, timeout: Option<Duration>) -> Need {
        Need::Token {
            until: timeout.map_or(Instant::NEVER, |timeout| self.now + timeout),
            spurious: self.wakes_spuriously(),
        }
    }

    fn find_fault(&mut self, action: Action) -> Option<Fault> {
        let me = self.running;
        let is_on_platform_lock = |hold: &Hold| hold.thread == me && hold.site.is_none();
        if action.sleeps() && self.threads.holds.iter().any(is_on_platform_lock) {
            return Some(Fault::SleptUnderLock);
        }
        if !self.threads[me].has_ended() && !self.threads.is_ready(me, self.now) {
            let blocked = self.threads[me].operation.map(Event::Blocked);
            if let Some(event) = blocked.or(self.current_call().map(Event::BlockedIn)) {
                self.record(event);
            }
            if let Some(cycle) = self.threads.cycle_from(me) {
                return Some(Fault::LockCycle(cycle));
            }
        }
        (self.steps > self.rules.step_budget).then_some(Fault::OutOfSteps)
    }

    fn move_clock(&mut self, to: Instant) {
        self.now = self.now.max(to);
        self.trace(TraceLine::ClockJump(self.elapsed()));
        self.list_ready_threads();
    }

    /// How the run has ended, now that no thread will ever go on.
    fn final_outcome(&self) -> Result<(), Fault> {
        let has_unread_panic = self.panics.iter().any(|panic| panic.is_unread());
        if !self.threads.all.iter().all(|thread| thread.has_ended()) {
            Err(Fault::Deadlock)
        } else if has_unread_panic && !self.rules.allow_task_panics {
            Err(Fault::UnreadPanic)
        } else {
            Ok(())
        }
    }

    fn list_ready_threads(&mut self) {
        self.ready.clear();
        for (id, thread) in self.threads.all.iter().enumerate() {
            if self.threads.is_ready(id, self.now) {
                let object = thread.operation.and_then(|operation| operation.object);
                self.ready.push(Candidate {
                    thread: id,
                    actor: thread.actor,
                    operation: thread.operation,
                    is_fresh: thread.is_fresh,
                    family: object.map(|object| self.objects[object].family),
                    waited: thread.waited,
                });
            }
        }
    }

    fn stall(&mut self) {
        let moment = self.moment();
        let until_timeout = || Some(self.threads.next_timeout(self.now)? - self.now);
        let mut draw = || self.stalls.draw(until_timeout);
        let wanted = match &mut self.chooser {
            Chooser::Threads(_) => draw(),
            Chooser::Tasks(chooser) => chooser.stall(moment, draw),
        };
        if let Some(time) = wanted.map(|wanted| self.stalls.spend(wanted)) {
            // A wait with no timeout is one until `NEVER`, which must not come.
            self.move_clock(LAST_STALL.min(self.now + time));
            self.record(Event::Stall(time));
        }
    }

    fn choose(&mut self, action: Action) -> usize {
        let (me, moment) = (self.running, self.moment());
        let (next, preempts) = match &mut self.chooser {
            Chooser::Threads(chooser) => (chooser.choose(&self.ready, me, action), false),
            Chooser::Tasks(chooser) => chooser.choose(&self.ready, me, moment),
        };
        if preempts && let Some(operation) = self.threads[me].operation {
            self.record(Event::Preempted(operation));
        }
        for candidate in &self.ready {
            self.threads[candidate.thread].waited = candidate.waited.saturating_add(1);
        }
        self.threads[next].waited = 0;
        next
    }

    /// Gives a ready thread what it was waiting for.
    fn resume(&mut self, id: usize) {
        self.running = id;
        let thread = &mut self.threads[id];
        let (need, operation) = (thread.need.replace(Need::Nothing), thread.operation.take());
        // A signal would have left the thread needing nothing.
        thread.timed_out = matches!(need, Some(Need::Signal { .. }));
        if let Some(Need::Token { until, .. }) = need {
            let had_token = std::mem::take(match operation {
                Some(_) => &mut thread.user_token,
                None => &mut thread.token,
            });
            thread.timed_out = !had_token && self.now >= until;
            if !had_token && !thread.timed_out {
                self.trace(TraceLine::SpuriousWake(id));
            }
        }
        if let Some(operation) = operation {
            self.threads[id].is_fresh = operation.effect == Effect::Begin;
            if self.threads[id].timed_out {
                self.record(Event::TimedOut(operation));
            } else {
                self.record(Event::Did(operation));
            }
        }
        if let Some(Need::Lock(lock, access)) = need {
            let site = operation.and_then(|operation| operation.point.site);
            self.threads.acquire(id, lock, access, site);
            self.record_newly_blocked();
        }
    }

    /// These threads had come to a lock while it was free, and another has taken it first.
    fn record_newly_blocked(&mut self) {
        for index in 0..self.ready.len() {
            let rival = self.ready[index];
            if let Some(operation) = rival.operation
                && !self.threads.is_ready(rival.thread, self.now)
            {
                self.record_for(rival.actor, Event::Blocked(operation));
            }
        }
    }
}
