//! Far more waiting tasks than the pool may have spares.

use std::time::Duration;

use millpond::{Builder, Spawner, TaskError, TaskSet};

use crate::elastic::MAX_SPARES;

/// Ends only if the permits of the waiters start what they wait for, which is queued behind them all.
pub fn wait_at_the_limit(builder: Builder) {
    let spares = fastrand::usize(0..=MAX_SPARES);
    let pool = builder.max_spare_threads(spares).build().unwrap();
    let capped = pool.group().max_running(2).build().unwrap();
    let spawners = [pool.spawner(), capped.spawner(), capped.lane("waits")];
    let handles = Vec::from_iter((0..fastrand::u32(1..200)).map(|_| {
        let depth = fastrand::u32(1..4);
        let spawner = fastrand::choice(&spawners).unwrap();
        (depth, spawner.submit(move || count_down(depth)))
    }));
    for (depth, handle) in handles {
        assert_eq!(handle.join(), Ok(depth));
    }
}

/// Gives `depth`, through a chain of that many waits.
fn count_down(depth: u32) -> u32 {
    if depth == 0 {
        return 0;
    }
    let (here, rest) = (Spawner::current().unwrap(), move || count_down(depth - 1));
    let counted: Result<u32, TaskError> = match fastrand::u8(0..4) {
        0 => here.submit(rest).join(),
        1 => {
            let handle = here.submit(rest);
            while !handle.wait_timeout(Duration::from_micros(fastrand::u64(0..2_000))) {}
            handle.join()
        }
        2 => {
            TaskSet::from_iter([here.submit(rest)])
                .wait_next()
                .unwrap()
                .1
        }
        _ => {
            let there = here.clone();
            let future = here.spawn_future(async move {
                there
                    .sleep(Duration::from_micros(fastrand::u64(0..20)))
                    .await?;
                there.submit(rest).await
            });
            future.join().and_then(|counted| counted)
        }
    };
    counted.unwrap() + 1
}
