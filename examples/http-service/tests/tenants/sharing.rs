//! Who is served, and who is shed, under load.

use std::time::Duration;

use hyper::StatusCode;
use millpond::{Priority, Spawner};
use millpond_http_service::Settings;
use tokio::task::JoinSet;

use crate::harness::{Client, QUEUE, hold_worker, of_tenant, start};

const SHED: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

fn with_self_test() -> Settings {
    Settings {
        self_test_every: Some(Duration::from_millis(1)),
        ..Settings::default()
    }
}

async fn see_the_self_test_advance(client: Client) {
    let passed = "self_test_passed_total";
    let before = client.read(passed).await.unwrap();
    client.until_at_least(passed, before + 3).await;
    assert_eq!(client.read("self_test_failed_total").await, Some(0));
}

#[tokio::test]
async fn one_tenants_flood_stops_neither_another_nor_the_background_job() {
    let (pool, client) = start(with_self_test(), Duration::MAX).await;
    let held = hold_worker(&pool).await;
    let mut flood = JoinSet::new();
    for _ in 0..4 * QUEUE {
        flood.spawn(async move {
            loop {
                if client.compress("/interactive", Some("noisy")).await == SHED {
                    // Each try is a new connection, and ports run out.
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        });
    }
    let noisy_shed = of_tenant("rejected_total", "noisy");
    client.until_at_least(&noisy_shed, 3 * QUEUE).await;
    let noisy_waiting = of_tenant("pending", "noisy");
    assert_eq!(client.read(&noisy_waiting).await, Some(QUEUE));

    // It gets in while the flood's queue is full, though its priority is lower.
    let quiet = tokio::spawn(client.compress("/batch", Some("quiet")));
    let quiet_waiting = of_tenant("pending", "quiet");
    client.until_at_least(&quiet_waiting, 1).await;
    drop(held);
    assert_eq!(quiet.await.unwrap(), StatusCode::OK);
    see_the_self_test_advance(client).await;

    let noisy_served = of_tenant("completed_total", "noisy");
    client.until_at_least(&noisy_served, QUEUE).await;
    assert!(flood.try_join_next().is_none(), "the flood ended early");
}

/// A flood of requests may leave gaps, in which anything would be served. This leaves none, so only
/// a weight gets other work run.
#[tokio::test]
async fn urgent_work_that_never_ends_starves_nobody() {
    fn again() {
        // Refused only once the pool has stopped.
        _ = Spawner::current().unwrap().post(again);
    }
    let (pool, client) = start(with_self_test(), Duration::MAX).await;
    pool.post_with(Priority::Highest, again).unwrap();

    assert_eq!(client.compress("/batch", Some("a")).await, StatusCode::OK);
    see_the_self_test_advance(client).await;
    assert_eq!(pool.metrics().rejected, 0);
}

#[tokio::test]
async fn a_request_that_waits_too_long_is_shed() {
    let (pool, client) = start(Settings::default(), Duration::from_millis(1)).await;
    let _held = hold_worker(&pool).await;
    for tenant in [Some("a"), None] {
        assert_eq!(client.compress("/batch", tenant).await, SHED);
    }
    assert_eq!(client.read("millpond_expired_total").await, Some(2));
    assert_eq!(client.read(&of_tenant("expired_total", "a")).await, Some(1));
}

#[tokio::test]
async fn a_tenant_past_the_limit_is_shed_until_another_is_idle() {
    let settings = Settings {
        max_tenants: 2,
        ..Settings::default()
    };
    let (pool, client) = start(settings, Duration::MAX).await;
    let held = hold_worker(&pool).await;
    let mut admitted = JoinSet::new();
    for tenant in ["a", "b"] {
        admitted.spawn(client.compress("/batch", Some(tenant)));
    }
    client.until_at_least("millpond_pending", 2).await;

    assert_eq!(client.compress("/interactive", Some("c")).await, SHED);
    assert_eq!(client.read(&of_tenant("pending", "c")).await, None);
    // The limit is on new names only.
    for tenant in [Some("a"), None] {
        admitted.spawn(client.compress("/batch", tenant));
    }
    client.until_at_least("millpond_pending", 4).await;
    drop(held);
    assert_eq!(admitted.join_all().await, [StatusCode::OK; 4]);

    for tenant in ["c", "d", "e", "a"] {
        let status = client.compress("/batch", Some(tenant)).await;
        assert_eq!(status, StatusCode::OK);
        // A group that has been replaced lasts until its worker has finished with it.
        pool.wait_idle().unwrap();
        let page = client.metrics().await.into_body();
        assert_eq!(page.matches("millpond_group_pending{").count(), 2);
    }
}
