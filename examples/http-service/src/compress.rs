//! The routes that compress.

use std::io::{self, Write};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use millpond::{Priority, TaskContext, TaskOptions};

use crate::Service;
use crate::refusal::Refusal;
use crate::tenant_name::TenantName;

/// How much is compressed between two looks at whether the client is still there.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) async fn interactive(
    State(service): State<Arc<Service>>,
    tenant: Option<TenantName>,
    body: Bytes,
) -> Result<Response, Refusal> {
    let options = TaskOptions::from(Priority::High).label("interactive");
    compress(&service, tenant, options, Compression::fast(), body).await
}

pub(crate) async fn batch(
    State(service): State<Arc<Service>>,
    tenant: Option<TenantName>,
    body: Bytes,
) -> Result<Response, Refusal> {
    let options = TaskOptions::from(Priority::Low).label("batch");
    compress(&service, tenant, options, Compression::best(), body).await
}

async fn compress(
    service: &Service,
    tenant: Option<TenantName>,
    options: TaskOptions,
    level: Compression,
    body: Bytes,
) -> Result<Response, Refusal> {
    // After the upload, so that a slow client holds no tenant's place.
    let group = tenant.map(|name| service.tenants.admit(&service.pool, &name));
    let group = group.transpose()?;
    let spawner = match &group {
        Some(group) => group.spawner(),
        None => service.pool.spawner(),
    };
    // The server drops this future when the client goes away, and that cancels the task.
    let task = spawner
        .handle_with(options, move |task| gzip(&body, level, task))
        .cancel_on_drop();
    let gzipped = task.await?.map_err(|_| Refusal::Failed)?;
    Ok(([(header::CONTENT_TYPE, "application/gzip")], gzipped).into_response())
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
