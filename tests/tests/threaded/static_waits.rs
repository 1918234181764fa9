//! A static scheduler's waiters, whose list nodes lie in their own memory. The sanitizers watch these.

use std::time::Duration;

use millpond::StdPlatform;
use millpond_core::{Config, Scheduler};
use millpond_tests::{Gate, Log, poll_with, waker_from, watchdog};

#[test]
fn waiters_that_have_given_up_are_left_alone_when_the_scheduler_ends() {
    static POOL: Scheduler<StdPlatform, 1, 4> = Scheduler::new(StdPlatform, Config::new());
    let _watchdog = watchdog();
    let (gate, wakes) = (Gate::new(), Log::new());
    POOL.start().unwrap();
    POOL.post(gate.waiter()).unwrap();
    gate.wait_for(1);

    let [dropped, mut kept] = ["dropped", "kept"].map(|name| {
        let (mut future, wakes) = (Box::pin(POOL.shutdown_async()), wakes.clone());
        let waker = waker_from(move || wakes.push(name));
        assert!(poll_with(&mut future, &waker).is_pending());
        future
    });
    wakes.take();
    drop(dropped);
    assert!(POOL.shutdown_timeout(Duration::from_millis(1)).is_err());

    gate.open();
    POOL.shutdown();
    assert!(!wakes.take().contains(&"dropped"));
    assert!(poll_with(&mut kept, std::task::Waker::noop()).is_ready());
}
