//! Invents programs that cannot deadlock.
//!
//! A task waits only for tasks that it started. These rules then leave out the deadlocks that the
//! manual lists:
//!
//! - Waits go one way through the list of groups, as locks are taken in one order.
//! - Only a client, or a closure on the same worker, waits for a pinned task.
//! - No thread of the pool waits for a future that awaits room.
//! - Where no spare thread can be had, a task waits only for what it can run itself.
//! - Whoever holds the lock waits for nothing but its own forks.

use std::time::Duration;

use millpond::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
use oorandom::Rand32;

use crate::program::{
    Call, Group, Id, Kind, MAX_WORKERS, MadeBy, Op, Place, Program, Rules, SOURCES, Setting, Setup,
    Split, Task,
};

/// No task is added to a body once there are this many.
pub const MAX_TASKS: usize = 24;

pub fn program(kind: Kind, seed: u64) -> Program {
    let mut dice = Dice(Rand32::new(seed));
    let setup = dice.setup(kind);
    // Each program leans on a few kinds of step, which then meet far more often than in an even mix.
    // Calm ones reach the states that a stop or a cancel would cut short.
    let weights = [
        (Step::Start, 4),
        (Step::Start, 4),
        (Step::Wait, 3),
        (Step::Scope, 1),
        (Step::Split, 2),
        (Step::Blocking, 1),
        (Step::Locked, 1),
        (Step::Sleep, 2),
        (Step::Checkpoint, 2),
        (Step::Work, 3),
        (Step::Disturb, 1),
        (Step::Disturb, 1),
    ];
    let mut steps = vec![Step::Start; 3];
    for (step, weight) in weights {
        steps.extend([step].repeat(weight * dice.pick(&[0, 1, 1, 3])));
    }
    let mut maker = Maker {
        steps,
        dice,
        program: Program {
            seed,
            setup,
            groups: Vec::new(),
            tasks: Vec::new(),
        },
    };
    if kind != Kind::Static {
        maker.add_groups(None, 0);
    }
    let clients = 1 + maker.dice.below(3);
    for _ in 0..clients {
        maker.program.tasks.push(plain(Call::Client, None));
    }
    for id in 0..clients {
        let length = 3 + maker.dice.below(12 / clients);
        maker.program.tasks[id].body = maker.body(Context::CLIENT, length);
    }
    maker.program
}

fn plain(call: Call, place: Place) -> Task {
    Task {
        call,
        place,
        priority: Priority::Normal,
        pin: None,
        deadline: None,
        budget: None,
        token: None,
        allow_after_stop: false,
        panics: false,
        body: Vec::new(),
    }
}

struct Dice(Rand32);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0.rand_range(0..limit as u32) as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// There are few lengths, so that events often fall on the same instant and race.
    fn time(&mut self) -> Duration {
        Duration::from_millis(self.pick(&[4, 4, 8, 12, 24]))
    }

    fn rules(&mut self) -> Rules {
        use QueuePolicy::{Fifo, Lifo, Priority};
        use RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
        // Tasks fall behind only if they have long enough to wait.
        let adaptive_lifo = self.one_in(4);
        let max_delay = if adaptive_lifo && !self.one_in(4) {
            Some(3 * self.time())
        } else {
            self.one_in(10).then(|| self.time())
        };
        Rules {
            bound: self.pick(&[0, 0, 1, 2]),
            order: self.pick(&[Priority, Priority, Priority, Fifo, Lifo]),
            rejection: self.pick(&[Reject, Block, Block, CallerRuns, Discard, EvictLowest]),
            max_delay,
            adaptive_lifo,
        }
    }

    fn setup(&mut self, kind: Kind) -> Setup {
        use SchedulingPolicy::{Affinity, AffinityThenLeastLoaded, LeastLoaded, RoundRobin};
        let (workers, mut rules) = (self.pick(&[1, 2, 2, MAX_WORKERS]), self.rules());
        let is_hosted = kind != Kind::Static;
        match kind {
            Kind::Cpu => (rules.order, rules.rejection) = (QueuePolicy::Fifo, Default::default()),
            Kind::Static => (rules.max_delay, rules.adaptive_lifo) = (None, false),
            Kind::Thread => {}
        }
        let first_refused = workers + self.below(3);
        let refused = usize::from(is_hosted && self.one_in(10)) * self.pick(&[1, 100]);
        let pinning = self.pick(&[Affinity, AffinityThenLeastLoaded]);
        Setup {
            kind,
            workers,
            rules,
            scheduling: self.pick(&[pinning, pinning, pinning, LeastLoaded, RoundRobin]),
            sharing: kind == Kind::Cpu || !self.one_in(8),
            drain: !self.one_in(5),
            spares: self.pick(&[None, None, None, Some(0), Some(1)]),
            overtake_after: (is_hosted && self.one_in(5)).then(|| self.time()),
            refused_threads: first_refused..first_refused + refused,
            spurious_wakes: self.one_in(3),
        }
    }
}

/// What a body may do.
#[derive(Clone, Copy)]
struct Context {
    /// Zero for a client.
    depth: usize,
    place: Place,
    pin: Option<usize>,
    /// The first group that it may wait for.
    floor: usize,
    can_await: bool,
}

impl Context {
    const CLIENT: Self = Self {
        depth: 0,
        place: None,
        pin: None,
        floor: 0,
        can_await: true,
    };
}

#[derive(Clone, Copy)]
enum Step {
    Start,
    Wait,
    Scope,
    Split,
    Blocking,
    Locked,
    Sleep,
    Checkpoint,
    Work,
    Disturb,
}

struct Maker {
    dice: Dice,
    steps: Vec<Step>,
    program: Program,
}

impl Maker {
    fn add_groups(&mut self, parent: Place, depth: usize) {
        for _ in 0..self.dice.below([4, 3, 2, 1][depth]) {
            let dice = &mut self.dice;
            let made_by = dice.pick(&[MadeBy::Build, MadeBy::Build, MadeBy::Key, MadeBy::Lane]);
            let mut group = Group {
                parent,
                made_by,
                cap: dice.pick(&[0, 0, 1, 1, 2]),
                weight: dice.pick(&[None, Some(1), Some(3)]),
                rules: dice.rules(),
            };
            let inherited = self.program.rules(parent);
            if made_by == MadeBy::Lane {
                (group.cap, group.weight) = (1, None);
                let setup = &self.program.setup;
                let queues = if setup.kind == Kind::Cpu {
                    1
                } else {
                    setup.workers
                };
                group.rules = Rules {
                    bound: if depth == 0 {
                        queues * inherited.bound
                    } else {
                        0
                    },
                    order: QueuePolicy::Fifo,
                    max_delay: None,
                    adaptive_lifo: false,
                    ..inherited
                };
            } else if group.cap != 1 || made_by == MadeBy::Build {
                // Set outright, or it would come and go with a cap of 1.
                group.rules.max_delay = group.rules.max_delay.or(inherited.max_delay);
            }
            self.program.groups.push(group);
            if made_by != MadeBy::Lane {
                self.add_groups(Some(self.program.groups.len() - 1), depth + 1);
            }
        }
    }

    fn is_hosted(&self) -> bool {
        self.program.setup.kind != Kind::Static
    }

    fn lacks_threads(&self) -> bool {
        !self.is_hosted() || !self.program.setup.refused_threads.is_empty()
    }

    fn body(&mut self, context: Context, length: usize) -> Vec<Op> {
        let (mut ops, mut started) = (Vec::new(), Vec::new());
        for _ in 0..length {
            let may_grow = context.depth < 4 && self.program.tasks.len() < MAX_TASKS;
            let is_hosted = self.is_hosted();
            let op = match self.dice.pick(&self.steps) {
                Step::Start if may_grow => {
                    started.push(self.start(context));
                    Some(Op::Start(started[started.len() - 1]))
                }
                Step::Wait if !started.is_empty() => Some(self.wait(context, &started)),
                Step::Scope if may_grow && is_hosted => self.scope(context),
                Step::Split if may_grow && is_hosted => self.split(context),
                Step::Blocking if is_hosted && context.depth < 4 => {
                    let (can_await, length) = (false, 1 + self.dice.below(2));
                    let inner = Context {
                        can_await,
                        ..context
                    };
                    Some(Op::Blocking(self.body(inner, length)))
                }
                Step::Locked if is_hosted => Some(self.locked(context)),
                Step::Sleep if is_hosted && context.can_await => {
                    Some(Op::Sleep(self.dice.time() * self.dice.pick(&[0, 1, 1])))
                }
                Step::Checkpoint if is_hosted && context.depth > 0 => {
                    ops.push(Op::Work(self.dice.time()));
                    Some(Op::Checkpoint)
                }
                Step::Disturb => self.disturbance(context),
                _ => None,
            };
            ops.push(op.unwrap_or_else(|| Op::Work(self.dice.time())));
        }
        for id in started {
            if !self.dice.one_in(4) {
                ops.push(self.wait(context, &[id]));
            }
        }
        ops
    }

    fn wait(&mut self, context: Context, started: &[Id]) -> Op {
        let (id, awaits) = (self.dice.pick(started), context.can_await);
        let awaits = awaits && !self.dice.one_in(3 - usize::from(context.depth == 0));
        match self.dice.below(8) {
            0 => Op::Cancel(id),
            1 => Op::WaitTimeout(id, self.dice.time()),
            2 if self.is_hosted() => Op::Gather(started.to_vec(), awaits),
            _ if awaits => Op::Await(id),
            _ => Op::Join(id),
        }
    }

    fn locked(&mut self, context: Context) -> Op {
        let mut ops = vec![Op::Work(self.dice.time()), Op::Checkpoint];
        if self.dice.one_in(3) {
            let half = Task {
                body: ops,
                ..plain(Call::Part, context.place)
            };
            let first = self.program.tasks.len();
            self.program.tasks.extend([half.clone(), half]);
            ops = vec![Op::Split(Split::Fork, vec![first, first + 1])];
        }
        Op::Locked(ops)
    }

    fn disturbance(&mut self, context: Context) -> Option<Op> {
        let (kind, groups) = (self.program.setup.kind, &self.program.groups);
        let built = (0..groups.len()).filter(|&it| groups[it].made_by == MadeBy::Build);
        let places = Vec::from_iter(built.map(Some).chain([None]));
        let has_lanes = groups.iter().any(|it| it.made_by == MadeBy::Lane);
        let (place, number) = (self.dice.pick(&places), self.dice.below(3));
        Some(
            match self.dice.below(if context.depth == 0 { 14 } else { 10 }) {
                0 | 1 => Op::CancelSource(self.dice.below(SOURCES)),
                2 => Op::CancelAll(place),
                3 if kind != Kind::Cpu => Op::Clear,
                4..7 if self.is_hosted() => Op::Set(Setting::Threads, number + 1),
                7 => Op::Set(Setting::Cap(place?), number),
                // A lane takes the pool's bound as it is when the lane is made, which nobody can tell.
                8 if place.is_some() || kind != Kind::Cpu && !has_lanes => {
                    Op::Set(Setting::Bound(place), number)
                }
                9 | 10 => Op::Stop,
                11 => Op::WaitIdle(place),
                12 => Op::Shutdown,
                13 => Op::ShutdownTimeout(self.dice.time()),
                _ => return None,
            },
        )
    }

    /// A place that a body with this context may wait for.
    fn place(&mut self, context: Context) -> Place {
        let later = (context.floor..self.program.groups.len()).map(Some);
        let elsewhere = self.dice.pick(&Vec::from_iter(later.chain([None])));
        let stays = context.depth > 0 && (self.lacks_threads() || self.dice.one_in(2));
        if stays { context.place } else { elsewhere }
    }

    /// Without work sharing, whatever is in no group is pinned to a worker that the pool chooses.
    fn may_wait_at(&self, context: Context, place: Place) -> bool {
        context.depth == 0 || place.is_some() || self.program.setup.sharing
    }

    fn start(&mut self, context: Context) -> Id {
        let (place, time) = (self.place(context), self.dice.time());
        let (is_hosted, may_wait) = (self.is_hosted(), self.may_wait_at(context, place));
        let is_client = context.depth == 0;
        let call = match self.dice.below(16) {
            0 => Call::TryPost,
            1 => Call::After(time),
            2 if self.dice.one_in(2) => Call::Every(time),
            3 | 4 if is_hosted && context.can_await && context.depth <= 1 && may_wait => {
                Call::WhenReady
            }
            5..9 if is_hosted && may_wait && (is_client || !self.lacks_threads()) => Call::Future,
            7.. if may_wait => Call::Submit,
            _ => Call::Post,
        };
        if call == Call::TryPost || call.is_timed() {
            // Nobody waits for these, so they may go anywhere.
            let place = self.place(Context::CLIENT);
            let context = Context {
                depth: context.depth,
                ..Context::CLIENT
            };
            return self.task(context, call, place);
        }
        self.task(context, call, place)
    }

    fn scope(&mut self, context: Context) -> Option<Op> {
        let place = Some(self.place(context)).filter(|&it| self.may_wait_at(context, it))?;
        let tasks = (0..=self.dice.below(3)).map(|_| self.task(context, Call::Scoped, place));
        Some(Op::Scope(tasks.collect(), self.dice.one_in(8)))
    }

    fn split(&mut self, context: Context) -> Option<Op> {
        let split = (self.dice).pick(&[Split::Fork, Split::Join, Split::Loop, Split::Pipeline]);
        let (place, count) = match split {
            Split::Fork => (context.place, 2),
            Split::Join => (self.place(context), 2),
            Split::Loop | Split::Pipeline => (self.place(context), 1 + self.dice.below(5)),
        };
        let is_allowed = split == Split::Fork || self.may_wait_at(context, place);
        let parts = (0..count).map(|_| self.task(context, Call::Part, place));
        is_allowed.then(|| Op::Split(split, parts.collect()))
    }

    fn task(&mut self, parent: Context, call: Call, place: Place) -> Id {
        use SchedulingPolicy::{LeastLoaded, RoundRobin};
        let (dice, program) = (&mut self.dice, &self.program);
        let (setup, mut task) = (&program.setup, plain(call, place));
        task.panics = !matches!(call, Call::Every(_)) && dice.one_in(14);
        if !call.is_timed() {
            task.priority = dice.pick(&[Priority::Low, Priority::Normal, Priority::High]);
            task.deadline = dice.one_in(7).then(|| dice.time());
            task.budget = dice.one_in(5).then(|| dice.time());
            task.token = dice.one_in(4).then(|| dice.below(SOURCES));
            task.allow_after_stop = dice.one_in(10);
        }
        let honours_pins =
            setup.kind != Kind::Cpu && !matches!(setup.scheduling, LeastLoaded | RoundRobin);
        if honours_pins && place.is_none() && !call.is_timed() && dice.one_in(3) {
            task.pin = match call {
                Call::Part => None,
                _ if parent.depth == 0 => Some(dice.below(setup.workers)),
                Call::Post | Call::TryPost => Some(dice.below(setup.workers)),
                Call::Submit | Call::Scoped if !parent.can_await => parent.pin,
                _ => None,
            };
        }
        // A turn is lent only by direct waits, so no wait may leave a group and then come back.
        let outermost = program.path(parent.place).last();
        let inside = |&it: &usize| outermost.is_some() && program.is_within(Some(it), outermost);
        let past_parent = (0..program.groups.len()).rfind(inside).map(|it| it + 1);
        let context = Context {
            depth: parent.depth + 1,
            place,
            pin: task.pin,
            floor: place.or(past_parent).unwrap_or(parent.floor),
            can_await: call == Call::Future,
        };
        let (id, length) = (program.tasks.len(), dice.pick(&[0, 1, 1, 2, 2, 3]));
        self.program.tasks.push(task);
        self.program.tasks[id].body = self.body(context, length);
        id
    }
}
