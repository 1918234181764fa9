//! No bound, cancel, clear or stop drops one of rayon's closures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::sync::mpsc;
use millpond::mock::thread::{self, sleep};
use millpond::{CancelSource, ThreadPool};
use rayon::prelude::*;

use crate::check;

/// Has rayon run 12 closures, and gives how many it did.
fn count_closures() -> usize {
    let count = AtomicUsize::new(0);
    let run = || {
        sleep(Duration::from_millis(1));
        count.fetch_add(1, SeqCst);
        assert!(rayon::current_thread_index().is_some());
    };
    (0..4).into_par_iter().for_each(|_| run());
    rayon::scope(|scope| (0..4).for_each(|_| scope.spawn(|_| run())));
    rayon::in_place_scope_fifo(|scope| (0..4).for_each(|_| scope.spawn_fifo(|_| run())));
    count.into_inner()
}

#[test]
fn in_a_task_that_is_cancelled_cleared_and_stopped() {
    check(|| {
        let builder = ThreadPool::builder().thread_count(2).max_queue_size(1);
        let builder = builder.max_queue_delay(Duration::from_micros(1));
        let (pool, request) = (
            builder.drain_on_shutdown(false).build().unwrap(),
            CancelSource::new(),
        );
        let (began, has_begun) = mpsc::channel();
        let task = pool.submit_with(request.token(), move || {
            (began.send(()), count_closures()).1
        });
        has_begun.recv().unwrap();
        for disturb in [&|| request.cancel(), &|| _ = pool.clear(), &|| {
            pool.shutdown()
        }] as [&dyn Fn(); 3]
        {
            disturb();
            sleep(Duration::from_micros(1500));
        }
        assert_eq!(task.join(), Ok(12));
    });
}

#[test]
fn on_a_global_pool_that_shuts_down_meanwhile() {
    check(|| {
        let pool = ThreadPool::builder()
            .thread_count(2)
            .drain_on_shutdown(false)
            .build()
            .unwrap();
        pool.spawner().set_global().unwrap();
        let user = thread::spawn(|| {
            let (sender, receiver) = mpsc::channel();
            let to_all = Arc::new(sender.clone());
            rayon::spawn(move || sender.send(1).unwrap());
            rayon::spawn_broadcast(move |_| to_all.send(10).unwrap());
            count_closures() + receiver.iter().sum::<usize>()
        });
        pool.shutdown();
        assert_eq!(user.join().unwrap(), 33);
    });
}

#[test]
fn a_detached_panic_goes_to_the_global_pools_hook() {
    let runner = millpond::mock::Runner::new().allow_task_panics(true);
    runner.check(0..10, || {
        let (sender, receiver) = mpsc::channel();
        let hook =
            move |panic: millpond::Panic| sender.send(panic.message().map(str::to_owned)).unwrap();
        let pool = ThreadPool::builder().on_panic(hook).build().unwrap();
        pool.spawner().set_global().unwrap();
        rayon::spawn(|| panic!("lost"));
        assert_eq!(receiver.recv().unwrap().as_deref(), Some("lost"));
    });
}

#[test]
fn in_the_drop_of_a_future_that_the_close_ends() {
    struct Counts(mpsc::Sender<usize>);

    impl Drop for Counts {
        fn drop(&mut self) {
            let sender = self.0.clone();
            rayon::spawn(move || sender.send(1).unwrap());
            self.0.send(count_closures()).unwrap();
        }
    }

    check(|| {
        let (pool, (sender, receiver)) = (ThreadPool::new(2), mpsc::channel());
        pool.spawner().set_global().unwrap();
        let counts = Counts(sender);
        let _task = pool.spawn_future(async move {
            let _counts = counts;
            std::future::pending::<()>().await;
        });
        pool.shutdown();
        assert_eq!(receiver.iter().sum::<usize>(), 13);
    });
}
