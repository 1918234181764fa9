//! What each request does. The server drops a handler's future when its client leaves, and
//! `cancel_on_drop` passes that on to the task.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use flate2::Compression;
use millpond::{Priority, TaskError, blocking};
use prometheus_client::encoding::text::encode;

use crate::gzip::gzip;
use crate::refusal::Refusal;
use crate::upload::Upload;
use crate::{Service, log_file, name};

pub(crate) fn router(service: Arc<Service>) -> Router {
    let interactive = |state, upload| compress(state, upload, Priority::High, Compression::fast());
    let batch = |state, upload| compress(state, upload, Priority::Low, Compression::best());
    Router::new()
        .route("/interactive", post(interactive))
        .route("/batch", post(batch))
        .route("/logs/{log}", post(append))
        .route("/metrics", get(metrics))
        .with_state(service)
}

async fn compress(
    State(service): State<Arc<Service>>,
    upload: Upload,
    priority: Priority,
    level: Compression,
) -> Result<impl IntoResponse, Refusal> {
    let done = service.counters.compressed_bytes.clone();
    let tenant = service.tenant(&upload.room.tenant);
    let task = tenant.submit_with(priority, move || {
        gzip(&upload.body, level, &done).map(|member| upload.room.hold_for(member))
    });
    let reply = task.cancel_on_drop().await??;
    Ok(([(header::CONTENT_TYPE, "application/gzip")], reply))
}

async fn append(
    State(service): State<Arc<Service>>,
    Path(log): Path<String>,
    upload: Upload,
) -> Result<StatusCode, Refusal> {
    let root = service.config.log_dir.clone().ok_or(Refusal::NoLogs)?;
    name::parse(log.as_bytes()).map_err(|fault| Refusal::BadName("log", fault))?;
    let done = service.counters.compressed_bytes.clone();
    // The lane keeps a log's writes in order. It is inside the tenant's group, so a tenant gains
    // nothing by using many logs.
    let lane = service.tenant(&upload.room.tenant).lane(&log);
    let task = lane.submit(move || {
        let Upload { body, room } = upload;
        let member = gzip(&body, Compression::default(), &done)?;
        let write = || log_file::append(&root, &room.tenant, &log, &member);
        Ok::<_, TaskError>(blocking(write))
    });
    let written = task.cancel_on_drop().await??;
    written.map_err(|error| Refusal::Failed(error.into()))?;
    Ok(StatusCode::NO_CONTENT)
}

async fn metrics(State(service): State<Arc<Service>>) -> Result<impl IntoResponse, Refusal> {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let mut page = String::new();
    (service.pool.write_prometheus("millpond", &mut page))
        // Last, since this one ends the page.
        .and_then(|()| encode(&mut page, &service.counters.registry))
        .map_err(|error| Refusal::Failed(error.into()))?;
    let headers = [
        (header::CONTENT_TYPE, OPEN_METRICS),
        // A name may look like HTML, and a browser must not take it for that.
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, page))
}
