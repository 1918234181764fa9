//! Chains of every kind, on small stacks. One that overflows aborts this binary.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, thread};

use millpond::{
    Builder, Priority, RejectionPolicy, Scope, Spawner, TaskError, TaskHandle, TaskSet, ThreadPool,
};
use millpond_tests::{occupy, pinned, settle, watchdog};

use crate::chains::read_chain_through;
use crate::common::threads;

const LINKS: usize = 100_000;
const STACK: usize = 64 << 10;

/// Set for a child process, whose threads get their size from `RUST_MIN_STACK`.
const CHILD: &str = "MILLPOND_TEST_CHILD";

/// Calls `test` with a pool of one worker, on a thread with as small a stack as that has.
fn on_small_stacks(builder: Builder, test: impl FnOnce(&ThreadPool) + Send) {
    let _watchdog = watchdog();
    let builder = if env::var_os(CHILD).is_some() {
        builder
    } else {
        builder.stack_size(STACK)
    };
    let pool = builder.build().unwrap();
    thread::scope(|scope| {
        let small = thread::Builder::new().stack_size(2 * STACK);
        small.spawn_scoped(scope, || test(&pool)).unwrap();
    });
    settle(&pool);
}

fn joins(links: usize, place: fn(&ThreadPool, usize) -> Spawner) {
    on_small_stacks(threads(1), |pool| {
        read_chain_through(pool, links, |n| place(pool, n))
    });
}

#[test]
fn joins_in_the_pool() {
    joins(LINKS, |pool, _| pool.spawner());
}

#[test]
fn joins_that_are_pinned() {
    joins(LINKS, |pool, _| pool.with(pinned(1)));
}

#[test]
fn joins_in_one_lane() {
    joins(LINKS, |pool, _| pool.lane(0));
}

#[test]
fn joins_with_a_lane_for_each_link() {
    joins(LINKS, |pool, n| pool.lane(n));
}

#[test]
fn joins_with_a_lane_for_each_link_under_one_cap() {
    joins(LINKS, |pool, n| {
        let tenant = pool.group().weight(2).max_running(1).get_or_build(0);
        tenant.unwrap().lane(n)
    });
}

#[test]
fn joins_of_subtasks_that_take_turns_between_two_lanes() {
    fn link(left: usize) -> usize {
        let next = Spawner::current().unwrap().lane(left % 2);
        left.checked_sub(1).map_or(0, |left| {
            next.submit(move || link(left)).join().unwrap() + 1
        })
    }
    on_small_stacks(threads(1), |pool| {
        assert_eq!(pool.submit(|| link(LINKS)).join(), Ok(LINKS))
    });
}

#[test]
fn scopes_inside_scopes_in_a_lane() {
    fn link(spawner: &Spawner, left: usize) -> usize {
        let Some(left) = left.checked_sub(1) else {
            return 0;
        };
        spawner
            .scope(|scope| scope.submit(|| link(spawner, left)).join().unwrap() + 1)
            .unwrap()
    }
    on_small_stacks(threads(1), |pool| {
        assert_eq!(link(&pool.lane(0), LINKS), LINKS)
    });
}

#[test]
fn scoped_successors_on_a_stopped_pool() {
    fn link<'scope>(scope: &'scope Scope<'scope, '_>, runs: &'scope AtomicUsize) {
        if runs.fetch_add(1, SeqCst) < LINKS {
            scope.spawn(move || link(scope, runs));
        }
    }
    on_small_stacks(threads(1), |pool| {
        let runs = AtomicUsize::new(0);
        pool.stop();
        pool.scope(|scope| link(scope, &runs)).unwrap();
        assert_eq!(runs.into_inner(), LINKS + 1);
    });
}

fn inline_runs(policy: RejectionPolicy, is_on_worker: bool, cap: Option<usize>) {
    fn link(into: Spawner, runs: Arc<AtomicUsize>) {
        if runs.fetch_add(1, SeqCst) < LINKS {
            into.clone().post(move || link(into, runs)).unwrap();
        }
    }
    on_small_stacks(
        threads(1).max_queue_size(1).rejection_policy(policy),
        |pool| {
            let group = |cap| pool.group().max_running(cap).build().unwrap().spawner();
            let (into, runs) = (
                cap.map_or(pool.spawner(), group),
                Arc::<AtomicUsize>::default(),
            );
            let chain = {
                let (into, runs) = (into.clone(), Arc::clone(&runs));
                move || {
                    into.post(|| ()).unwrap();
                    link(into, runs)
                }
            };
            if is_on_worker {
                into.submit(chain).join().unwrap();
            } else {
                let _gate = occupy(pool);
                chain();
            }
            assert_eq!(
                (runs.load(SeqCst), pool.metrics().caller_runs),
                (LINKS + 1, LINKS as u64)
            );
        },
    );
}

#[test]
fn inline_runs_under_block_on_a_worker() {
    inline_runs(RejectionPolicy::Block, true, None);
}

#[test]
fn inline_runs_under_block_in_a_lane() {
    inline_runs(RejectionPolicy::Block, true, Some(1));
}

#[test]
fn inline_runs_under_caller_runs_on_an_outsider() {
    inline_runs(RejectionPolicy::CallerRuns, false, None);
}

#[test]
fn inline_runs_under_caller_runs_on_an_outsider_in_a_group() {
    inline_runs(RejectionPolicy::CallerRuns, false, Some(0));
}

#[test]
fn handles_of_closures_futures_and_sets_that_cancel_each_other_as_they_drop() {
    on_small_stacks(threads(1), |pool| {
        let _gate = occupy(pool);
        let link = |before: TaskHandle<()>, n: usize| match n % 3 {
            0 => pool.submit_with(Priority::Low, move || drop(before)),
            1 => pool.lane(n).spawn_future(async move { drop(before) }),
            _ => {
                let set = TaskSet::from_iter([before]);
                pool.lane(0).submit(move || drop(set))
            }
        };
        let last = (0..LINKS).fold(pool.submit(|| ()), |it, n| link(it.cancel_on_drop(), n));
        assert!(last.cancel());
        assert_eq!(last.join(), Err(TaskError::Cancelled));
        assert_eq!(
            (pool.pending(), pool.metrics().cancelled),
            (0, LINKS as u64 + 1)
        );
    });
}

#[test]
fn a_chain_keeps_within_the_size_that_the_environment_sets() {
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "small_stacks::joins_in_the_pool"])
        .envs([(CHILD, "1"), ("RUST_MIN_STACK", "131072")])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stdout);
    assert!(
        child.status.success() && said.contains("1 passed"),
        "{child:?}"
    );
}
