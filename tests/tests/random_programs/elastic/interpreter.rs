//! Runs a program, and tells the referee of each thing that happens.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use millpond::mock::MockPlatform;
use millpond::{BuildError, Group, Spawner, ThreadPool, WorkerId, blocking, this_worker};
use millpond_tests::{OnDrop, SECOND, assert_balanced};

use super::program::{Op, Place, Program, Task};
use super::referee::{Pause, Referee};

struct World {
    mock: MockPlatform,
    pool: ThreadPool<MockPlatform>,
    lane: Group<MockPlatform>,
    weighted: Group<MockPlatform>,
    referee: Arc<Mutex<Referee>>,
    clients_left: AtomicUsize,
    threads_are_refused: bool,
}

pub fn run(mock: &MockPlatform, program: &Program) -> Result<(), String> {
    let referee = Arc::new(Mutex::new(Referee::default()));
    let (starts, stops) = (Arc::clone(&referee), Arc::clone(&referee));
    let builder = (ThreadPool::builder().thread_count(program.workers))
        .max_spare_threads(program.max_spares)
        .drain_on_shutdown(program.drain)
        .on_thread_start(move |id| starts.lock().unwrap().thread_started(id))
        .on_thread_stop(move |id| stops.lock().unwrap().thread_stopped(id));
    let pool = builder.build_on(mock.clone()).unwrap();
    let world = Arc::new(World {
        mock: mock.clone(),
        lane: pool.group().max_running(1).build().unwrap(),
        weighted: pool.group().weight(2).build().unwrap(),
        pool,
        referee,
        clients_left: AtomicUsize::new(program.clients.len()),
        threads_are_refused: program.threads_are_refused,
    });
    world.referee().asked_for(program.workers);
    for (client, ops) in program.clients.iter().cloned().enumerate() {
        let world = Arc::clone(&world);
        // Its end is counted, so it need not be joined.
        drop(mock.spawn_thread(move || {
            world.perform(&ops, Some(client));
            world.clients_left.fetch_sub(1, Relaxed);
        }));
    }
    world.watch(program);
    world.finish();
    world.referee().violation.take().map_or(Ok(()), Err)
}

impl World {
    /// Never held across a call of the pool or the mock.
    fn referee(&self) -> MutexGuard<'_, Referee> {
        self.referee.lock().unwrap()
    }

    /// Looks at the pool between each two instants, until the program is over or has broken a rule.
    fn watch(&self, program: &Program) {
        self.mock.sleep(SECOND / 2);
        loop {
            let (count, now) = (self.pool.thread_count(), self.mock.elapsed());
            let is_active = self.pool.metrics().active > 0 || self.clients_left.load(Relaxed) > 0;
            let mut referee = self.referee();
            referee.at_rest(program, count, now);
            if referee.violation.is_some() || !(is_active || referee.has_waiting()) {
                return;
            }
            drop(referee);
            self.mock.sleep(SECOND);
        }
    }

    fn finish(&self) {
        // Half of the pools are shut down with their spares still there.
        if self.mock.seed().is_multiple_of(2) && !self.pool.is_stopped() {
            self.mock.sleep(10 * SECOND);
            let (live, count) = (self.referee().live(), self.pool.thread_count());
            let has_settled = live.iter().all(|&index| index < count)
                && (live.len() == count || self.threads_are_refused);
            self.referee()
                .require(has_settled, "an idle pool settles back to its count");
        }
        self.pool.shutdown();
        let metrics = self.pool.metrics();
        assert_balanced(&metrics);
        let referee = &mut *self.referee();
        referee.require(referee.live().is_empty(), "every thread runs its stop hook");
        referee.require(referee.runs == metrics.completed, "every run is counted");
    }

    fn perform(self: &Arc<Self>, ops: &[Op], client: Option<usize>) {
        for op in ops {
            match op {
                Op::Post(task) => {
                    let body = self.body(task, client);
                    match task.place {
                        Place::Timed(delay) => drop(self.pool.post_after(delay, body)),
                        place => drop(self.spawner(place).post(body)),
                    }
                }
                Op::Join(task) => {
                    let handle = self.spawner(task.place).submit(self.body(task, None));
                    self.paused(Pause::Joining, || drop(handle.join()));
                }
                Op::Sleep(duration) => self.mock.sleep(*duration),
                Op::Blocking(ops) => {
                    self.paused(Pause::Blocking, || blocking(|| self.perform(ops, None)));
                }
                Op::Resize(count) => self.resize(*count),
                Op::Stop => self.pool.stop(),
            }
        }
    }

    fn resize(&self, count: usize) {
        self.referee().asked_for(count);
        let was_stopped = self.pool.is_stopped();
        let is_right = match self.pool.set_thread_count(count) {
            Ok(()) => !was_stopped,
            Err(BuildError::Stopped) => self.pool.is_stopped(),
            Err(error) => matches!(error, BuildError::Spawn(_)) && self.threads_are_refused,
        };
        self.referee()
            .require(is_right, "a resize fails when it must, and only then");
    }

    fn spawner(&self, place: Place) -> Spawner<MockPlatform> {
        match place {
            Place::Free | Place::Timed(_) => self.pool.spawner(),
            Place::Pinned(index) => self.pool.with(WorkerId::from_index(index)),
            Place::Lane => self.lane.spawner(),
            Place::Weighted => self.weighted.spawner(),
        }
    }

    fn body(self: &Arc<Self>, task: &Task, client: Option<usize>) -> impl FnOnce() + Send + use<> {
        let delay = match task.place {
            Place::Timed(delay) => delay,
            _ => Duration::ZERO,
        };
        let due = self.mock.elapsed() + delay;
        let number = self.referee().handed_in(task.place, due);
        let (world, referee, ops) = (
            Arc::clone(self),
            Arc::clone(&self.referee),
            task.body.clone(),
        );
        let receipt = OnDrop::new(move || referee.lock().unwrap().left_queue(number));
        move || {
            let (_receipt, now) = (receipt, world.mock.elapsed());
            let worker = this_worker::id().expect("only workers run tasks");
            let is_helping = world.referee().is_busy(worker);
            world.referee().started(worker, number, client, now);
            world.perform(&ops, None);
            if !is_helping {
                world.referee().ended(worker);
            }
        }
    }

    fn paused(&self, pause: Pause, during: impl FnOnce()) {
        let tell = |change| {
            let (worker, now) = (this_worker::id().unwrap(), self.mock.elapsed());
            self.referee().pause(worker, pause, change, now);
        };
        tell(1);
        during();
        tell(-1);
    }
}
