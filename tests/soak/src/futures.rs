//! Futures on a pool under test, which wait in every way and are cancelled at any moment.

use std::future::{pending, poll_fn};
use std::sync::mpsc;
use std::task::{Poll, Waker};
use std::time::Duration;

use millpond::{CancelSource, Spawner, TaskError, TaskOptions, TaskSet};

/// Spawns some futures, and waits until they have ended. Each owns a task, and runs it as it finishes.
pub fn spawn_some<F: FnOnce() + Send + 'static>(spawner: &Spawner, new_task: impl Fn() -> F) {
    let (source, soon) = (
        CancelSource::new(),
        Duration::from_micros(fastrand::u64(0..100)),
    );
    let (sender, wakers) = mpsc::channel::<Waker>();
    let mut set = TaskSet::new();
    for _ in 0..fastrand::u32(1..8) {
        let (task, clock, sender) = (new_task(), spawner.clone(), sender.clone());
        set.push(match fastrand::u32(0..6) {
            0 => spawner.spawn_future(async move {
                clock.sleep(soon).await.unwrap();
                task();
            }),
            1 => spawner.spawn_future(async move {
                suspend(move |waker| sender.send(waker.clone()).unwrap()).await;
                task();
            }),
            2 => spawner.with(source.token()).spawn_future(never(task)),
            3 => (spawner.with(TaskOptions::new().deadline_in(soon))).spawn_future(never(task)),
            4 => {
                let handle = spawner.spawn_future(never(task));
                if handle.cancel() {
                    assert_eq!(handle.join(), Err(TaskError::Cancelled));
                    continue;
                }
                handle
            }
            _ => spawner.spawn_future(async move {
                for _ in 0..fastrand::u32(0..20) {
                    suspend(Waker::wake_by_ref).await;
                }
                task();
            }),
        });
    }
    drop(sender);
    // Each wake races the end of the poll that sent it.
    wakers.iter().for_each(Waker::wake);
    source.cancel();
    while set.wait_next().is_some() {}
}

async fn never(task: impl FnOnce()) {
    pending::<()>().await;
    task();
}

/// Gives its waker to `arrange`, and is ready at the next poll.
async fn suspend(arrange: impl FnOnce(&Waker)) {
    let mut arrange = Some(arrange);
    poll_fn(|context| {
        let Some(arrange) = arrange.take() else {
            return Poll::Ready(());
        };
        arrange(context.waker());
        Poll::Pending
    })
    .await;
}
