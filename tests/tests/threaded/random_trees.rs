//! Random trees of joins, loops and scopes, with panics anywhere, against stop, clear and cancel.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::{CancelSource, Platform, Spawner, TaskError, ThreadPool, join};
use millpond_tests::{DropCounter, DropToken, Stage, assert_balanced, watchdog, workers};
use oorandom::Rand32;

/// The work of one seed.
struct Forest<'a, P: Platform> {
    spawner: Spawner<P>,
    /// Lets other threads in.
    dawdle: &'a (dyn Fn() + Sync),
    /// Called when this many nodes have begun.
    upset: (usize, &'a (dyn Fn() + Sync)),
    begun: AtomicUsize,
    made: AtomicUsize,
    drops: DropCounter,
}

impl<P: Platform> Forest<'_, P> {
    fn token(&self) -> DropToken {
        self.made.fetch_add(1, SeqCst);
        self.drops.token()
    }

    fn node(&self, seed: u64, depth: u32) -> DropToken {
        if self.begun.fetch_add(1, SeqCst) == self.upset.0 {
            self.upset.1();
        }
        let mut random = Rand32::new(seed);
        let seeds = [(); 3].map(|()| u64::from(random.rand_u32()));
        let child = |&seed: &u64| self.node(seed, depth - 1);
        // On this frame, where a half that outlived its join would find it gone.
        let started = AtomicUsize::new(0);
        let half = |seed| {
            let (capture, started) = (self.token(), &started);
            move || {
                started.fetch_add(1, SeqCst);
                (child(seed), capture)
            }
        };
        let pass_on = |error| match error {
            TaskError::Panicked(_) => resume_unwind(Box::new(())),
            error => assert_eq!(error, TaskError::Cancelled),
        };
        match (depth, random.rand_range(0..8)) {
            (0, _) => (self.dawdle)(),
            (_, 0) => _ = self.spawner.parallel_map(&seeds, child).map_err(pass_on),
            (_, 1) => {
                let both = self.spawner.scope(|scope| {
                    let _unread = scope.submit(half(&seeds[0]));
                    scope.submit(half(&seeds[1])).join()
                });
                _ = both.and_then(|read| read).map_err(pass_on);
            }
            (_, way) => {
                let (a, b) = (half(&seeds[0]), half(&seeds[1]));
                let joined = catch_unwind(AssertUnwindSafe(|| match way {
                    2 => self.spawner.join(a, b),
                    _ => join(a, b),
                }));
                // Not an assertion, whose panic would pass for one of the tree's.
                self.made.fetch_add(2 - started.load(SeqCst), SeqCst);
                joined.unwrap_or_else(|payload| resume_unwind(payload));
            }
        }
        if random.rand_range(0..24) == 0 {
            resume_unwind(Box::new(()));
        }
        self.token()
    }
}

fn grow<P: Platform>(pool: &ThreadPool<P>, seed: u64, depth: u32, dawdle: &(dyn Fn() + Sync)) {
    let (mut random, source) = (Rand32::new(seed), CancelSource::new());
    let upsets: [&(dyn Fn() + Sync); 4] = [
        &|| pool.stop(),
        &|| _ = pool.clear(),
        &|| _ = pool.cancel_all(),
        &|| source.cancel(),
    ];
    let spawner = match random.rand_range(0..4) {
        0 => pool.group().max_running(2).build().unwrap().spawner(),
        1 => pool.group().weight(2).build().unwrap().spawner(),
        _ => pool.spawner(),
    };
    let forest = Forest {
        spawner: spawner.with(source.token()),
        dawdle,
        upset: (
            random.rand_range(0..2 << depth) as usize,
            upsets[seed as usize % 4],
        ),
        begun: AtomicUsize::new(0),
        made: AtomicUsize::new(0),
        drops: DropCounter::new(),
    };
    let tree = || forest.node(seed, depth);
    let ended = catch_unwind(AssertUnwindSafe(|| drop(forest.spawner.join(tree, tree))));
    assert!(ended.err().is_none_or(|payload| payload.is::<()>()));
    assert_eq!(
        forest.drops.count(),
        forest.made.into_inner(),
        "seed {seed}"
    );
}

#[test]
fn every_half_runs_and_every_capture_and_result_is_dropped_once() {
    let _watchdog = watchdog();
    for seed in 0..96 {
        let pool = workers(1 + seed as usize % 3).build().unwrap();
        grow(&pool, seed, 6, &std::thread::yield_now);
        pool.shutdown();
        assert_balanced(&pool.metrics());
    }
}

#[test]
fn so_they_are_under_the_mock() {
    let scenario = |stage: &Stage| {
        let seed = stage.mock.seed();
        grow(stage, seed, 3, &stage.lasting(seed / 4 % 2));
    };
    Stage::explore(300, || workers(3).max_queue_size(2), scenario);
}
