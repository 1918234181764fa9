//! Who is served, and who is shed, under load.

use std::sync::mpsc;

use millpond::{Priority, Spawner};
use tokio::task::JoinSet;

use crate::harness::{OK, SHED, hold_worker, of_tenant, scratch, start, status, unless_hung};

#[tokio::test]
async fn a_flood_fills_only_its_own_tenants_queue() {
    let (service, client) = start("every_tenant.max_queue_size = 4").await;
    let held = hold_worker(&service).await;
    let mut requests = JoinSet::from_iter((0..20).map(|_| client.compress("/interactive", "a")));
    for _ in 4..20 {
        assert_eq!(requests.join_next().await.unwrap().unwrap(), SHED);
    }
    requests.spawn(client.compress("/batch", "quiet"));
    client.until_pending(5).await;

    drop(held);
    assert_eq!(requests.join_all().await, [OK; 5]);
    assert_eq!(client.read("millpond_rejected_total").await, Some(16));
}

#[tokio::test]
async fn one_bound_covers_any_number_of_tenants() {
    let (service, client) = start("requests.max_queue_size = 6").await;
    let held = hold_worker(&service).await;
    let request = |n: usize| async move { client.compress("/batch", &n.to_string()).await };
    let mut requests = JoinSet::from_iter((0..30).map(request));
    for _ in 6..30 {
        assert_eq!(requests.join_next().await.unwrap().unwrap(), SHED);
    }
    assert_eq!(client.read("millpond_pending").await, Some(6));

    drop(held);
    assert_eq!(requests.join_all().await, [OK; 6]);
}

#[tokio::test]
async fn a_quiet_tenant_does_not_wait_for_a_flood_through_many_logs() {
    let root = scratch("flood");
    let (service, client) = start(&format!("log_dir = {root:?}")).await;
    let held = hold_worker(&service).await;
    let mut flood = Vec::new();
    for log in 0..30 {
        let (path, body) = (format!("/logs/{log}"), [b'x'; 50_000]);
        flood.push(client.upload(&path, "noisy", &body).await);
    }
    client.until_pending(30).await;
    let noisy = service.tenant("noisy");
    let quiet = service.tenant("quiet").submit(move || noisy.pending());

    drop(held);
    let overtaken = unless_hung(quiet).await.unwrap();
    assert!(overtaken >= 25, "it overtook only {overtaken}");
    for write in &mut flood {
        assert_eq!(status(write).await, 204);
    }
    std::fs::remove_dir_all(root).unwrap();
}

#[tokio::test]
async fn an_interactive_request_takes_the_place_of_batch_work_when_full() {
    let (service, client) = start("every_tenant.max_queue_size = 1").await;
    let held = hold_worker(&service).await;
    let batch = tokio::spawn(client.compress("/batch", "a"));
    client.until_pending(1).await;

    let interactive = tokio::spawn(client.compress("/interactive", "a"));
    assert_eq!(batch.await.unwrap(), SHED);
    drop(held);
    assert_eq!(interactive.await.unwrap(), OK);
    assert_eq!(client.read("millpond_evicted_total").await, Some(1));
}

#[tokio::test]
async fn an_interactive_request_overtakes_batch_work() {
    let (service, client) = start("").await;
    let held = hold_worker(&service).await;
    let batch = tokio::spawn(client.compress("/batch", "a"));
    client.until_pending(1).await;
    // Ranks between the two routes, so the worker stops after one and before the other.
    let (between, released) = mpsc::channel::<()>();
    let wait = move || _ = released.recv();
    service.tenant("a").post(wait).unwrap();
    let interactive = tokio::spawn(client.compress("/interactive", "a"));
    client.until_pending(3).await;

    drop(held);
    assert_eq!(interactive.await.unwrap(), OK);
    client.until_pending(1).await;
    assert!(!batch.is_finished());
    drop(between);
    assert_eq!(batch.await.unwrap(), OK);
}

/// A flood of requests may leave gaps, in which anything would be served. This leaves none, so only
/// a weight gets other work run.
#[tokio::test]
async fn urgent_work_that_never_ends_starves_nobody() {
    fn again() {
        // Refused only once the pool has stopped.
        _ = Spawner::current().unwrap().post(again);
    }
    let (service, client) = start("self_test_every = '1 Millisecond'").await;
    let noisy = service.tenant("noisy");
    noisy.post_with(Priority::Highest, again).unwrap();

    assert_eq!(client.compress("/batch", "a").await, OK);
    let before = client.read("self_test_passed_total").await.unwrap();
    (client.until("self_test_passed_total", |n| n > before + 2)).await;
    assert_eq!(client.read("self_test_failed_total").await, Some(0));
}

#[tokio::test]
async fn a_request_that_waits_too_long_is_shed() {
    let (service, client) = start("pool.max_queue_delay = '1ms'").await;
    let _held = hold_worker(&service).await;
    assert_eq!(client.compress("/batch", "a").await, SHED);
    client.until("millpond_expired_total", |n| n == 1).await;
}

#[tokio::test]
async fn a_listed_tenant_keeps_its_own_settings_and_waits() {
    let (service, client) = start("[tenants.'Café Olé']\nmax_queue_size = 1").await;
    let waits = of_tenant("queue_wait_seconds_count", "Café Olé");
    for round in 1..=2 {
        let held = hold_worker(&service).await;
        let first = tokio::spawn(client.compress("/batch", "Café Olé"));
        client.until_pending(1).await;
        assert_eq!(client.compress("/batch", "Café Olé").await, SHED);
        drop(held);
        assert_eq!(first.await.unwrap(), OK);
        client.until(&waits, |n| n == round).await;
    }
}
