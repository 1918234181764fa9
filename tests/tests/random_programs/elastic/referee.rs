//! The rules of an elastic pool.
//!
//! Programs act only at whole seconds of the virtual clock. What happens within one instant may race,
//! so each rule gives the pool the benefit of any order there, and is exact otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use millpond::WorkerId;

use super::program::{Place, Program};

/// A worker that is inside a task.
struct Busy {
    place: Place,
    /// How many calls of `blocking`, and how many joins, it is inside.
    blocking: usize,
    joining: usize,
    /// When it last came out of one.
    resumed: Option<Duration>,
}

#[derive(Clone, Copy)]
pub enum Pause {
    Blocking,
    Joining,
}

#[derive(Default)]
pub struct Referee {
    pub violation: Option<String>,
    live: BTreeSet<WorkerId>,
    busy: BTreeMap<WorkerId, Busy>,
    /// The count as the last instant left it, and the most that has been asked for since.
    most_threads: usize,
    /// For each client and place, the last of its tasks to have started.
    last_started: BTreeMap<(usize, Place), usize>,
    /// Tasks that are due, and have neither started nor been dropped.
    waiting: BTreeMap<usize, (Place, Duration)>,
    tasks: usize,
    pub runs: u64,
}

impl Referee {
    pub fn require(&mut self, holds: bool, rule: &str) {
        if !holds {
            self.violation.get_or_insert_with(|| rule.to_owned());
        }
    }

    pub fn thread_started(&mut self, id: WorkerId) {
        let is_new = self.live.insert(id);
        self.require(is_new, "live threads have distinct ids");
    }

    pub fn thread_stopped(&mut self, id: WorkerId) {
        let was_live = self.live.remove(&id);
        self.require(was_live, "a stop hook follows a start hook");
    }

    pub fn live(&self) -> Vec<usize> {
        self.live.iter().map(|id| id.index()).collect()
    }

    pub fn asked_for(&mut self, count: usize) {
        self.most_threads = self.most_threads.max(count);
    }

    /// Returns the task's number.
    pub fn handed_in(&mut self, place: Place, due: Duration) -> usize {
        self.tasks += 1;
        self.waiting.insert(self.tasks, (place, due));
        self.tasks
    }

    pub fn left_queue(&mut self, task: usize) {
        self.waiting.remove(&task);
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// `client` is `None` for a task that is joined, and so may run out of turn.
    pub fn started(&mut self, worker: WorkerId, task: usize, client: Option<usize>, now: Duration) {
        self.runs += 1;
        let (place, _) = self.waiting.remove(&task).expect("a task starts once");
        self.require(
            self.live.contains(&worker),
            "tasks run between their thread's hooks",
        );
        if self.busy.contains_key(&worker) {
            return self.require(client.is_none(), "a worker helps only with what it joins");
        }
        let is_running = |it: &&Busy| it.blocking + it.joining == 0 && it.resumed != Some(now);
        let running = self.busy.values().filter(is_running).count();
        self.require(
            running < self.most_threads,
            "none starts while that many are running",
        );
        if matches!(place, Place::Pinned(_) | Place::Lane) {
            let is_alone = self.busy.values().all(|it| it.place != place);
            self.require(
                is_alone,
                "a lane, and a pinned queue, run one task at a time",
            );
            let last = client.and_then(|client| self.last_started.insert((client, place), task));
            self.require(
                last < Some(task),
                "a lane, and a pinned queue, keep their order",
            );
        }
        let busy = Busy {
            place,
            blocking: 0,
            joining: 0,
            resumed: None,
        };
        self.busy.insert(worker, busy);
    }

    pub fn is_busy(&self, worker: WorkerId) -> bool {
        self.busy.contains_key(&worker)
    }

    pub fn ended(&mut self, worker: WorkerId) {
        self.busy.remove(&worker);
    }

    /// `change` is 1 as the pause begins, and -1 as it ends.
    pub fn pause(&mut self, worker: WorkerId, pause: Pause, change: isize, now: Duration) {
        let busy = self.busy.get_mut(&worker).expect("only tasks pause");
        let depth = match pause {
            Pause::Blocking => &mut busy.blocking,
            Pause::Joining => &mut busy.joining,
        };
        *depth = depth.wrapping_add_signed(change);
        busy.resumed = Some(now);
    }

    /// Between two instants, with every thread asleep.
    pub fn at_rest(&mut self, program: &Program, count: usize, now: Duration) {
        self.most_threads = count;
        let due = || {
            (self.waiting.values())
                .filter(|it| it.1 < now)
                .map(|it| it.0)
        };
        let is_for_anyone =
            |place| matches!(place, Place::Free | Place::Weighted | Place::Timed(_));
        let running = self.busy.values().filter(|it| it.blocking == 0).count();
        let spares = self.live.iter().filter(|id| id.index() >= count).count();
        let may_hire = spares < program.max_spares && !program.threads_are_refused;
        let is_short =
            running < count && (may_hire || self.busy.len() < self.live.len().min(count));
        let (is_stranded, is_left) = (
            due().next().is_some() && self.busy.is_empty(),
            due().any(is_for_anyone),
        );
        self.require(!is_stranded, "no task waits in a pool that runs nothing");
        self.require(
            !(is_left && is_short),
            "no task waits while fewer than that many run",
        );
    }
}
