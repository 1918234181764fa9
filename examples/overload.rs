//! Shows what each rejection policy does with the same overload: `cargo run --example overload`.
//!
//! The only worker is busy and its queue holds two tasks. Four arrive, the last of them urgent.

use std::error::Error;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use millpond::{Priority, RejectionPolicy, ThreadPool, this_worker};

const ARRIVALS: [(&str, Priority); 4] = [
    ("first", Priority::Normal),
    ("second", Priority::Normal),
    ("third", Priority::Normal),
    ("urgent", Priority::High),
];

fn main() -> Result<(), Box<dyn Error>> {
    overload(RejectionPolicy::Reject)?;
    overload(RejectionPolicy::CallerRuns)?;
    overload(RejectionPolicy::Discard)?;
    overload(RejectionPolicy::Block)?;
    overload(RejectionPolicy::EvictLowest)
}

fn overload(policy: RejectionPolicy) -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::builder()
        .thread_count(1)
        .max_queue_size(2)
        .rejection_policy(policy)
        .build()?;

    // Keeps the worker busy until `release` sends.
    let (release, released) = mpsc::channel();
    let (start, started) = mpsc::channel();
    pool.post(move || {
        start.send(()).ok();
        released.recv().ok();
    })?;
    started.recv()?;

    if policy == RejectionPolicy::Block {
        // This thread is about to wait for room, so another has to release the worker.
        let release = release.clone();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(200));
            release.send(()).ok();
        });
    }

    let handles = ARRIVALS.map(|(name, priority)| {
        let handle = pool.submit_with(priority, this_worker::inside);
        (name, handle)
    });
    release.send(()).ok();

    println!("{policy}");
    for (name, handle) in handles {
        match handle.join() {
            Ok(true) => println!("  {name:6}  ran on the worker"),
            Ok(false) => println!("  {name:6}  ran on the caller"),
            Err(error) => println!("  {name:6}  {error}"),
        }
    }
    Ok(())
}
