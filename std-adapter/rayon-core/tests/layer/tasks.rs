//! Inside a Millpond task, rayon has that task's pool, priority and cap.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millpond::mock::sync::mpsc;
use millpond::mock::thread::sleep;
use millpond::mock::time::Instant;
use millpond::{CpuPool, Priority, Spawner, ThreadPool, this_worker};
use rayon::prelude::*;

use crate::check;

const MS: Duration = Duration::from_millis(1);

/// The most calls of its argument that `run` makes at once.
fn peak(run: impl FnOnce(&(dyn Fn() + Sync))) -> usize {
    let (running, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
    run(&|| {
        peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(10 * MS);
        running.fetch_sub(1, SeqCst);
    });
    peak.into_inner()
}

#[test]
fn iterators_and_scopes_fill_a_cap_and_keep_to_it() {
    check(|| {
        let pool = ThreadPool::new(4);
        for cap in [1, 2] {
            let tenant = pool.group().max_running(cap).build().unwrap();
            let iterate = |item: &(dyn Fn() + Sync)| (0..8).into_par_iter().for_each(|_| item());
            let spawn = |job: &(dyn Fn() + Sync)| {
                rayon::scope(|scope| (0..8).for_each(|_| scope.spawn(|_| job())));
            };
            assert_eq!(tenant.install(|| peak(iterate)), cap);
            assert_eq!(tenant.install(|| peak(spawn)), cap);
        }
    });
}

/// How long an urgent task waits behind `long_job`, which takes 100 ms on two threads.
fn urgent_wait(long_job: fn()) -> Duration {
    let pool = ThreadPool::new(2);
    let long_job = pool.submit(long_job);
    sleep(10 * MS);
    let asked = Instant::now();
    let urgent = pool.submit_with(Priority::High, move || asked.elapsed());
    let wait = urgent.join().unwrap();
    long_job.join().unwrap();
    wait
}

#[test]
fn a_plain_iterator_gives_way() {
    check(|| {
        let wait = urgent_wait(|| (0..200).into_par_iter().for_each(|_| sleep(MS)));
        assert!(wait <= 4 * MS, "{wait:?}");
    });
}

#[test]
fn a_scope_gives_way() {
    check(|| {
        let wait =
            urgent_wait(|| rayon::scope(|it| (0..200).for_each(|_| it.spawn(|_| sleep(MS)))));
        assert!(wait <= MS, "{wait:?}");
    });
}

#[test]
fn a_slow_fold_state_does_not_cut_a_loop_into_single_items() {
    check(|| {
        let states = ThreadPool::new(2).install(|| {
            let items = (0..1 << 16).into_par_iter();
            items.fold(|| sleep(MS), |(), _| ()).count()
        });
        assert!(states < 2000, "{states}");
    });
}

#[test]
fn a_waiting_scope_runs_no_other_task() {
    check(|| {
        let (pool, is_in_scope) = (ThreadPool::new(2), &AtomicBool::new(false));
        pool.scope(|tasks| {
            let scope_thread = tasks.submit(move || {
                is_in_scope.store(true, SeqCst);
                rayon::scope(|it| (0..3).for_each(|n| it.spawn(move |_| sleep(n * MS))));
                is_in_scope.store(false, SeqCst);
                this_worker::id()
            });
            let other = tasks.submit(move || is_in_scope.load(SeqCst).then(this_worker::id));
            assert_ne!(other.join().unwrap(), Some(scope_thread.join().unwrap()));
        })
        .unwrap();
    });
}

#[test]
fn a_lane_can_block_on_a_job_that_it_spawns() {
    check(|| {
        let ask = || {
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || sender.send(42).unwrap());
            receiver.recv()
        };
        assert_eq!(ThreadPool::new(1).lane("key").install(ask), Ok(42));
        assert_eq!(
            Spawner::current_or_global().lane("key").install(ask),
            Ok(42)
        );
    });
}

#[test]
fn a_task_still_gives_way_after_a_broadcast() {
    check(|| {
        let wait = urgent_wait(|| {
            rayon::broadcast(|_| ());
            let steps = || (0..100).for_each(|_| (sleep(MS), rayon::join(|| (), || ())).0);
            rayon::join(steps, || sleep(100 * MS));
        });
        assert!(wait <= MS, "{wait:?}");
    });
}

#[test]
fn a_yield_runs_a_spawned_job_when_no_other_thread_can() {
    check(|| {
        let pool = ThreadPool::new(1);
        let global = pool.group().build().unwrap();
        global.spawner().set_global().unwrap();
        pool.lane("key").install(|| {
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || sender.send(()).unwrap());
            assert_eq!(rayon::yield_local(), Some(rayon::Yield::Executed));
            assert_eq!(receiver.try_recv(), Ok(()));
        });
    });
}

#[test]
fn a_broadcast_reaches_each_thread_past_a_cap_and_from_inside_a_loop() {
    check(|| {
        let pool = ThreadPool::new(3);
        let reach = || {
            let ids = rayon::broadcast(|_| this_worker::id().unwrap().index());
            assert_eq!(ids, [0, 1, 2]);
        };
        pool.lane("key").install(reach);
        pool.install(|| (0..4).into_par_iter().for_each(|_| reach()));
    });
}

#[test]
fn both_halves_of_a_join_in_a_lane_can_broadcast() {
    check(|| {
        let broadcast = |time| rayon::broadcast(|it| sleep(time * it.index() as u32)).len();
        let both = || rayon::join(|| broadcast(MS), || broadcast(5 * MS));
        assert_eq!(ThreadPool::new(3).lane("key").install(both), (3, 3));
    });
}

#[test]
fn waiting_joins_leave_a_permit_for_what_they_wait_for() {
    check(|| {
        let (pool, (sender, receiver)) = (ThreadPool::new(2), mpsc::channel());
        let receiver = millpond::mock::sync::Mutex::new(receiver);
        let receive = || millpond::blocking(|| receiver.lock().unwrap().recv().unwrap());
        // Each first half stands aside for long enough that its second is taken.
        let join = || _ = rayon::join(|| millpond::blocking(|| sleep(MS)), receive);
        let ended = pool.scope(|tasks| {
            (0..2).for_each(|_| tasks.spawn(join));
            sleep(5 * MS);
            tasks.spawn(|| (0..2).for_each(|_| sender.send(()).unwrap()));
        });
        ended.unwrap();
    });
}

#[test]
fn a_cpu_pool_runs_iterators_and_broadcasts() {
    check(|| {
        CpuPool::new(3).install(|| {
            let counts = (0..9)
                .into_par_iter()
                .map(|_| Spawner::current().unwrap().thread_count());
            assert_eq!(counts.sum::<usize>(), 27);
            assert_eq!(rayon::broadcast(|it| it.index()), [0, 1, 2]);
        });
    });
}

#[test]
fn a_pool_on_the_mock_platform_runs_rayon_too() {
    millpond::mock::explore(0..200, |mock| {
        let pool = ThreadPool::builder().thread_count(2).build_on(mock.clone());
        let total = AtomicUsize::new(0);
        pool.unwrap().install(|| {
            rayon::scope(|scope| {
                scope.spawn(|_| {
                    (0..8)
                        .into_par_iter()
                        .for_each(|n| _ = total.fetch_add(n, SeqCst))
                });
                scope.spawn_broadcast(|scope, _| scope.spawn(|_| _ = total.fetch_add(100, SeqCst)));
            });
        });
        assert_eq!(total.into_inner(), 228);
    });
}

#[test]
fn a_loop_that_can_always_split_reaches_its_items() {
    let count = || rayon::iter::repeat(7).take_any(1000).count();
    for threads in [1, 4] {
        assert_eq!(ThreadPool::new(threads).install(count), 1000);
    }
}

/// Or else barriers in them would deadlock.
#[test]
fn broadcasts_reach_every_thread_in_one_order() {
    millpond::mock::explore(0..200, |mock| {
        let builder = ThreadPool::builder().thread_count(2);
        let pool = builder.build_on(mock.clone()).unwrap();
        let target = pool.install(millpond::layer::Pool::current).unwrap();
        let seen = Arc::new([(); 2].map(|()| Mutex::new(Vec::new())));
        let senders = ['a', 'b'].map(|name| {
            let (target, seen) = (target.clone(), Arc::clone(&seen));
            let note = move |index: usize, _| seen[index].lock().unwrap().push(name);
            mock.spawn_thread(move || _ = target.broadcast(note))
        });
        senders.into_iter().for_each(|it| it.join());
        let [first, second] = [0, 1].map(|index| seen[index].lock().unwrap().clone());
        assert_eq!((first.len(), first), (2, second));
    });
}
