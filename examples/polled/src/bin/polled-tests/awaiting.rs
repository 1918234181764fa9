//! Producers that are tasks of the same executor as the one that polls.

use embassy_executor::task;
use millpond_core::Config;
use millpond_core::Priority::{self, High, Low, Normal};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

use crate::cases::fixture::*;
use crate::executor;

const ROUNDS: u32 = 20;

static SUM: AtomicU32 = AtomicU32::new(0);
static FINISHED: AtomicU32 = AtomicU32::new(0);

#[task(pool_size = 3)]
async fn produce(priority: Priority, slot: &'static ResultSlot<u32>) {
    for number in 1..=ROUNDS {
        let add = move || SUM.add(number, SeqCst);
        pool().post_when_ready(priority, add).await.unwrap();
        let room = pool().submit_when_ready(priority, slot, move || number * number);
        assert_eq!(room.unwrap().await.await, Ok(number * number));
    }
    FINISHED.add(1, SeqCst);
}

/// Three producers share one slot, so each has to wait for it.
pub fn embassy_tasks_await_room_and_results() {
    static SLOTS: [ResultSlot<u32>; 3] = [const { ResultSlot::new() }; 3];
    with_pool(Config::new(), 1, 1, |pool| {
        for (priority, slot) in [Low, Normal, High].into_iter().zip(&SLOTS) {
            executor::spawner().spawn(produce(priority, slot).unwrap());
        }
        wait_for(|| FINISHED.load(SeqCst) == 3);
        assert_eq!(SUM.load(SeqCst), 3 * (1..=ROUNDS).sum::<u32>());
        let metrics = pool.metrics();
        assert_eq!(
            (metrics.completed, metrics.rejected),
            (u64::from(6 * ROUNDS), 0)
        );
    });
}
