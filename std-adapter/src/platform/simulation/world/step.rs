//! One step: the running thread says what it needs, and a thread that has what it needs goes on.

use std::time::Duration;

use millpond_core::Instant;

use super::super::action::{Access, Action, Effect, Event, Operation};
use super::super::choice::Candidate;
use super::super::locks::{Hold, LockId};
use super::super::story::Scene;
use super::super::threads::Need;
use super::state::{Chooser, Fault, World};

/// Some 290 years in: half of what the clock can hold.
const LAST_STALL: Instant = Instant::from_nanos(u64::MAX / 2);

impl World {
    /// Takes a step of the running thread, and returns who runs next. `None` means that the run is
    /// over.
    pub(crate) fn step(&mut self, action: Action) -> Option<usize> {
        if self.outcome.is_some() {
            return None;
        }
        let (me, actor) = (self.running, self.actor());
        self.trace(Event::Step(me, action));
        self.steps += 1;
        self.cast[actor].steps = self.cast[actor].steps.wrapping_add(1);
        self.threads[me].need = self.apply(action);
        self.threads[me].unwinding = std::thread::panicking();

        let sleeps = matches!(action, Action::Park(_) | Action::Sleep(_) | Action::Join(_));
        if let Some(fault) = self.find_fault(sleeps) {
            self.fail(fault);
            return None;
        }
        self.wait_for_a_ready_thread()?;
        self.stall();
        let yielding = sleeps || matches!(action, Action::Yield | Action::Linger | Action::Pause);
        let next = self.choose(yielding);
        self.resume(next);
        Some(next)
    }

    /// Does what `action` does at once, and returns what it then waits for.
    fn apply(&mut self, action: Action) -> Option<Need> {
        let (me, actor) = (self.running, self.actor());
        match action {
            Action::End => {
                self.cast[actor].is_gone = true;
                return None;
            }
            Action::Unlock(lock) => self.threads.locks.release(LockId::Platform(lock), me),
            Action::Unpark(thread) => self.give_token(thread),
            Action::Operation(operation) => self.threads[me].operation = Some(operation),
            _ => {}
        }
        Some(match action {
            Action::Lock(lock) => Need::Lock(LockId::Platform(lock), Access::Exclusive),
            Action::Park(timeout) => self.park(timeout),
            Action::Sleep(duration) => Need::Time(self.now + duration),
            Action::Join(thread) => Need::EndOf(thread),
            Action::Operation(Operation { effect, object, .. }) => match (effect, object) {
                (Effect::Acquire(access), Some(lock)) => Need::Lock(LockId::User(lock), access),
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

    fn find_fault(&mut self, sleeps: bool) -> Option<Fault> {
        let me = self.running;
        if sleeps && self.threads.locks.holds_a_platform_lock(me) {
            return Some(Fault::SleptUnderLock);
        }
        if self.threads[me].need.is_some() && !self.threads.is_ready(me, self.now) {
            let operation = self.threads[me].operation.map(Scene::Blocked);
            let call = self.cast[self.actor()].calls.last().copied();
            if let Some(scene) = operation.or(call.map(Scene::BlockedIn)) {
                self.tell(scene);
            }
            if let Some(cycle) = self.threads.cycle_from(me) {
                return Some(Fault::LockCycle(cycle));
            }
        }
        (self.steps > self.rules.step_budget).then_some(Fault::OutOfSteps)
    }

    /// Moves the clock if no thread can go on. If none ever will, ends the run.
    fn wait_for_a_ready_thread(&mut self) -> Option<()> {
        self.list_ready_threads();
        if self.ready.is_empty() {
            let Some(alarm) = self.threads.next_alarm(self.now) else {
                self.outcome = Some(self.verdict());
                return None;
            };
            self.now = alarm;
            self.trace(Event::ClockJump(self.elapsed()));
            self.tell(Scene::ClockJump(self.elapsed()));
            self.list_ready_threads();
        }
        Some(())
    }

    fn verdict(&self) -> Result<(), Fault> {
        let mut panics = self.panics.all().iter();
        if self.threads.ids().any(|id| self.threads[id].need.is_some()) {
            Err(Fault::Deadlock)
        } else if !self.rules.allow_task_panics && panics.any(|it| it.is_unread()) {
            Err(Fault::UnreadPanic)
        } else {
            Ok(())
        }
    }

    fn list_ready_threads(&mut self) {
        self.ready.clear();
        for thread in self.threads.ids() {
            if self.threads.is_ready(thread, self.now) {
                let operation = self.threads[thread].operation;
                self.ready.push(Candidate {
                    thread,
                    actor: self.threads[thread].actor,
                    operation,
                    is_fresh: self.threads[thread].is_fresh,
                    family: operation.and_then(|it| Some(self.objects.family(it.object?))),
                    waited: self.waited[thread],
                });
            }
        }
    }

    fn stall(&mut self) {
        let moment = self.moment();
        let until_alarm = || Some(self.threads.next_alarm(self.now)? - self.now);
        let mut draw = || self.stalls.draw(until_alarm);
        let wanted = match &mut self.chooser {
            Chooser::Threads(_) => draw(),
            Chooser::Tasks(director) => director.stall(moment, draw),
        };
        if let Some(time) = wanted.map(|wanted| self.stalls.spend(wanted)) {
            // A wait with no timeout is one until `NEVER`, which must not come.
            self.now = (self.now + time).min(LAST_STALL).max(self.now);
            self.trace(Event::ClockJump(self.elapsed()));
            self.tell(Scene::Stall(time));
            self.list_ready_threads();
        }
    }

    fn choose(&mut self, yielding: bool) -> usize {
        let (me, moment) = (self.running, self.moment());
        let (next, preempts) = match &mut self.chooser {
            Chooser::Threads(strategy) => (strategy.choose(&self.ready, me, yielding), false),
            Chooser::Tasks(director) => director.choose(&self.ready, me, moment),
        };
        if let Some(operation) = self.threads[me].operation.filter(|_| preempts) {
            self.tell(Scene::Preempted(operation));
        }
        for candidate in &self.ready {
            self.waited[candidate.thread] = candidate.waited.saturating_add(1);
        }
        self.waited[next] = 0;
        next
    }

    /// Gives a ready thread what it was waiting for.
    fn resume(&mut self, id: usize) {
        self.running = id;
        let thread = &mut self.threads[id];
        let (need, operation) = (thread.need.replace(Need::Nothing), thread.operation.take());
        // A signal would have left it needing nothing.
        let mut timed_out = matches!(need, Some(Need::Signal { .. }));
        thread.timed_out = timed_out;
        if let Some(operation) = operation {
            thread.is_fresh = operation.effect == Effect::Begin;
        }
        match need {
            Some(Need::Lock(lock, access)) => {
                let hold = Hold {
                    lock,
                    access,
                    thread: id,
                    actor: thread.actor,
                    site: operation.and_then(|it| it.site),
                };
                self.threads.locks.take(hold);
            }
            Some(Need::Token { until, .. }) => {
                let had_token = std::mem::take(match operation {
                    Some(_) => &mut thread.user_token,
                    None => &mut thread.token,
                });
                timed_out = !had_token && self.now >= until;
                if !had_token && !timed_out {
                    self.trace(Event::SpuriousWake(id));
                }
            }
            _ => {}
        }
        match operation {
            Some(operation) if timed_out => self.tell(Scene::TimedOut(operation)),
            Some(operation) => self.tell(Scene::Did(operation)),
            None => {}
        }
        if matches!(need, Some(Need::Lock(LockId::User(_), _))) {
            self.tell_who_is_shut_out();
        }
    }

    /// They had come to a lock while it was free, and another has taken it first.
    fn tell_who_is_shut_out(&mut self) {
        let shut_out = (self.ready.iter()).filter(|it| !self.threads.is_ready(it.thread, self.now));
        let scenes = shut_out.filter_map(|it| Some((it.actor, Scene::Blocked(it.operation?))));
        self.story.extend(scenes);
    }
}
