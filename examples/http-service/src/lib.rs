//! An HTTP service that gzips request bodies on a bounded pool.
//!
//! | Route | |
//! |---|---|
//! | `POST /interactive` | Compresses quickly, ahead of all batch work |
//! | `POST /batch` | Compresses tightly, when nothing more urgent waits |
//! | `GET /metrics` | The pool's counters, in Prometheus's text format |

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use flate2::Compression;
use flate2::write::GzEncoder;
use millpond::{BuildError, Priority, RejectionPolicy, TaskContext, TaskError, ThreadPool};
use tokio::net::TcpListener;

/// A larger body gets 413. With the queue bound, this caps the memory that queued work holds.
pub const MAX_BODY_BYTES: usize = 8 << 20;

/// How much is compressed between two looks at whether the client is still there.
const CHUNK_BYTES: usize = 64 << 10;

/// Starts the pool. It is a `ThreadPool` because a `CpuPool` ignores priority.
///
/// # Errors
///
/// If the workers cannot be started.
pub fn build_pool(
    workers: NonZeroUsize,
    queue_per_worker: NonZeroUsize,
) -> Result<ThreadPool, BuildError> {
    ThreadPool::builder()
        .thread_name("gzip")
        .thread_count(workers.get())
        .max_queue_size(queue_per_worker.get())
        // With `Reject`, a backlog of batch work would lock interactive requests out.
        .rejection_policy(RejectionPolicy::EvictLowest)
        .build()
}

/// Serves until `shutdown` completes, then answers the requests in progress and drains the pool.
///
/// # Errors
///
/// If the server fails.
pub async fn serve(
    listener: TcpListener,
    pool: Arc<ThreadPool>,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let routes = Router::new()
        .route("/interactive", post(interactive))
        .route("/batch", post(batch))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::clone(&pool));
    let served = axum::serve(listener, routes)
        .with_graceful_shutdown(shutdown)
        .await;
    // Only now: a request that is still uploading has yet to submit its work.
    pool.shutdown_async().await;
    served
}

async fn interactive(State(pool): State<Arc<ThreadPool>>, body: Bytes) -> Response {
    compress(&pool, Priority::High, Compression::fast(), body).await
}

async fn batch(State(pool): State<Arc<ThreadPool>>, body: Bytes) -> Response {
    compress(&pool, Priority::Low, Compression::best(), body).await
}

async fn compress(
    pool: &ThreadPool,
    priority: Priority,
    level: Compression,
    body: Bytes,
) -> Response {
    // The server drops this future when the client goes away, and that cancels the task.
    let task = pool
        .handle_with(priority, move |task| gzip(&body, level, task))
        .cancel_on_drop();
    match task.await {
        Ok(Ok(gzipped)) => ([(header::CONTENT_TYPE, "application/gzip")], gzipped).into_response(),
        Err(overload @ (TaskError::Rejected(_) | TaskError::Evicted)) => {
            let retry = [(header::RETRY_AFTER, "1")];
            let reason = format!("{overload}\n");
            (StatusCode::SERVICE_UNAVAILABLE, retry, reason).into_response()
        }
        Ok(Err(_)) | Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn gzip(body: &[u8], level: Compression, task: &TaskContext) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    for chunk in body.chunks(CHUNK_BYTES) {
        if task.is_cancelled() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        encoder.write_all(chunk)?;
    }
    encoder.finish()
}

async fn metrics(State(pool): State<Arc<ThreadPool>>) -> String {
    let metrics = pool.metrics();
    [
        ("submitted_total", metrics.submitted),
        ("completed_total", metrics.completed),
        ("rejected_total", metrics.rejected),
        ("evicted_total", metrics.evicted),
        ("cancelled_total", metrics.cancelled),
        ("panicked_total", metrics.panicked),
        ("pending", metrics.pending as u64),
        ("active", metrics.active as u64),
    ]
    .map(|(name, value)| format!("millpond_{name} {value}\n"))
    .concat()
}
