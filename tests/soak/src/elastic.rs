//! Threads that come and go under the load.

use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use millpond::{BuildError, ThreadPool, blocking};

/// Kept low, since a spare outlasts its work by ten seconds.
pub const MAX_SPARES: usize = 4;

/// Changes the thread count a few times, and then puts it back.
pub fn resize(pool: &ThreadPool) {
    let built = pool.thread_count();
    let counts = [(); 3].map(|()| fastrand::usize(1..=built + 2));
    for count in counts.into_iter().chain([built]) {
        match pool.set_thread_count(count) {
            Err(BuildError::Stopped) if pool.is_stopped() => return,
            resized => resized.unwrap(),
        }
        thread::sleep(Duration::from_micros(fastrand::u64(0..200)));
    }
}

pub fn resize_and_shut_down(pool: &ThreadPool) {
    thread::scope(|scope| {
        let resizer = scope.spawn(|| resize(pool));
        thread::sleep(Duration::from_micros(fastrand::u64(0..400)));
        pool.shutdown();
        resizer.join().unwrap();
    });
}

/// Ends only if each spare that the pool may have is called.
pub fn meet_in_blocking<F: FnOnce() + Send + 'static>(pool: &ThreadPool, task: impl Fn() -> F) {
    let guests = pool.thread_count() + MAX_SPARES;
    let everyone = Arc::new(Barrier::new(guests));
    for _ in 0..guests {
        let (task, everyone, (arrive, arrival)) = (task(), everyone.clone(), mpsc::channel());
        let attend = move || {
            arrive.send(()).unwrap();
            blocking(|| everyone.wait());
            task();
        };
        pool.post(attend).unwrap();
        // One at a time, so that a bounded queue has room, and each races the last one's call.
        arrival.recv().unwrap();
    }
}
