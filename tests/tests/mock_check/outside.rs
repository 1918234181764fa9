//! A test that trips over a real runtime is told so.

use std::time::Duration;

use millpond::mock::Runner;
use millpond::mock::sync::{Barrier, mpsc};
use millpond::{IoContext, ThreadPool};
use tokio::runtime::{Handle, Runtime};

use crate::{assert_says, report};

const LIKELY: &str = "Something outside the mock is the likely cause";
const HOUR: Duration = Duration::from_secs(3600);

fn report_beside_tokio(runner: Runner, test: fn(&Handle)) -> String {
    let runtime = Runtime::new().unwrap();
    let handle = runtime.handle().clone();
    report(runner, move || test(&handle))
}

async fn slow() {
    tokio::time::sleep(HOUR).await;
}

#[test]
fn awaiting_tokio_or_calling_it_with_no_runtime() {
    let tests: [fn(&Handle); 3] = [
        |tokio| _ = ThreadPool::new(1).spawn_future(tokio.spawn(slow())).join(),
        |tokio| {
            let pool = ThreadPool::new(1);
            IoContext::new().block_on(async {
                pool.submit(|| ()).await.unwrap();
                tokio.spawn(slow()).await.unwrap();
            });
        },
        |_| drop(tokio::spawn(slow())),
    ];
    for test in tests {
        assert_says(&report_beside_tokio(Runner::new(), test), LIKELY);
    }
}

#[test]
fn blocking_in_tokio() {
    let runner = Runner::new().watchdog(Duration::from_millis(200));
    let report = report_beside_tokio(runner, |tokio| {
        _ = tokio.block_on(ThreadPool::new(1).submit(|| ()));
    });
    assert_says(&report, LIKELY);
}

#[test]
fn waiting_for_a_message_from_tokio() {
    let report = report_beside_tokio(Runner::new(), |tokio| {
        let (sender, receiver) = mpsc::channel();
        tokio.spawn(async move {
            slow().await;
            sender.send(())
        });
        receiver.recv().unwrap();
    });
    assert_says(&report, "a real runtime such as tokio's");
}

#[test]
fn a_deadlock_among_a_pools_own_futures_is_not_blamed_on_it() {
    let report = report(Runner::new(), || {
        let pool = ThreadPool::new(2);
        let stuck = pool.submit(|| Barrier::new(2).wait());
        _ = IoContext::new().block_on(pool.spawn_future(stuck));
    });
    assert_says(&report, "deadlock");
    assert!(!report.contains(LIKELY));
}
