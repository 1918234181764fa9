//! Outside a task, rayon and Millpond share one global pool.

use millpond::mock::Runner;
use millpond::mock::sync::mpsc;
use millpond::{Spawner, ThreadPool};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::check;

fn threads_in_use() -> usize {
    let count = |_| Spawner::current().unwrap().thread_count();
    (0..4).into_par_iter().map(count).max().unwrap()
}

#[test]
fn rayon_uses_the_spawner_that_is_set() {
    check(|| {
        let pool = ThreadPool::new(3);
        pool.spawner().set_global().unwrap();
        assert_eq!(threads_in_use(), 3);
        assert_eq!(rayon::current_num_threads(), 4);
        assert!(ThreadPoolBuilder::new().build_global().is_err());
    });
}

#[test]
fn millpond_uses_the_pool_that_rayon_builds() {
    check(|| {
        let builder = ThreadPoolBuilder::new().num_threads(5);
        builder
            .start_handler(|index| assert_eq!(rayon::current_thread_index(), Some(index)))
            .build_global()
            .unwrap();
        assert_eq!(
            Spawner::current_or_global().submit(threads_in_use).join(),
            Ok(5)
        );
        assert!(ThreadPool::new(1).spawner().set_global().is_err());
    });
}

#[test]
fn threads_that_race_to_build_it_agree() {
    check(|| {
        let other = millpond::mock::thread::spawn(|| Spawner::current_or_global().thread_count());
        assert_eq!(threads_in_use(), other.join().unwrap());
    });
}

#[test]
fn a_lost_panic_fails_a_check() {
    let found = Runner::new().try_check(0..1, || rayon::spawn(|| panic!("nobody waits")));
    assert!(found.unwrap_err().to_string().contains("nobody waits"));
}

#[test]
fn a_start_handler_can_use_its_own_pool() {
    for threads in [1, 3] {
        check(move || {
            let (sender, receiver) = mpsc::channel();
            let handler = move |index| {
                assert_eq!(threads_in_use(), threads);
                assert_eq!(rayon::broadcast(|_| ()).len(), threads);
                assert_eq!(rayon::current_thread_index(), Some(index));
                rayon::scope(|scope| scope.spawn(|_| sender.send(index).unwrap()));
            };
            let builder = ThreadPoolBuilder::new().num_threads(threads);
            builder.start_handler(handler).build_global().unwrap();
            let mut started = Vec::from_iter(receiver.iter().take(threads));
            started.sort_unstable();
            assert_eq!(started, Vec::from_iter(0..threads));
        });
    }
}
