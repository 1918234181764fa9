//! An HTTP service that gzips request bodies for several tenants, on one bounded pool.
//!
//! | Route | |
//! |---|---|
//! | `POST /interactive` | Compresses quickly, ahead of the same tenant's batch work |
//! | `POST /batch` | Compresses tightly, when that tenant has nothing more urgent waiting |
//! | `GET /metrics` | The pool's and the tenants' metrics, in the OpenMetrics text format |
//!
//! The `X-Tenant` header names the tenant. It is believed, so a proxy that authenticates must set it.

mod compress;
mod config;
mod metrics;
mod pool;
mod refusal;
mod self_test;
mod tenant_name;
mod tenants;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use millpond::ThreadPool;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

pub use crate::config::{Config, Settings};
pub use crate::pool::{build_pool, build_pool_with};
use crate::self_test::SelfTest;
pub use crate::tenant_name::{MAX_NAME_BYTES, TENANT_HEADER};
use crate::tenants::Tenants;

/// A larger body gets 413. With the bounds on queues and tenants, this caps the memory that queued
/// work holds.
pub const MAX_BODY_BYTES: usize = 8 << 20;

/// What the handlers share.
struct Service {
    pool: Arc<ThreadPool>,
    tenants: Tenants,
    own_metrics: Registry,
}

/// As [`serve_with`], with the default settings.
///
/// # Errors
///
/// If the server fails.
pub async fn serve(
    listener: TcpListener,
    pool: Arc<ThreadPool>,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    serve_with(listener, pool, Settings::default(), shutdown).await
}

/// Serves until `shutdown` completes, then answers the requests in progress and drains the pool.
///
/// # Errors
///
/// If the self-test's period is zero, a tenant's name or weight is bad, or the server fails.
pub async fn serve_with(
    listener: TcpListener,
    pool: Arc<ThreadPool>,
    settings: Settings,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let mut own_metrics = Registry::default();
    let self_test = SelfTest::counted_in(&mut own_metrics);
    if let Some(period) = settings.self_test_every {
        self_test.schedule(&pool, period)?;
    }
    let service = Service {
        pool: Arc::clone(&pool),
        tenants: Tenants::new(&pool, settings)?,
        own_metrics,
    };
    let routes = Router::new()
        .route("/interactive", post(compress::interactive))
        .route("/batch", post(compress::batch))
        .route("/metrics", get(metrics::page))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(service));
    let served = axum::serve(listener, routes)
        .with_graceful_shutdown(shutdown)
        .await;
    // Only now: a request that is still uploading has yet to submit its work.
    pool.shutdown_async().await;
    served
}
