//! The pool's metrics and the service's own, in the OpenMetrics text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;

use crate::Service;
use crate::refusal::Refusal;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn page(
    State(service): State<Arc<Service>>,
) -> Result<impl IntoResponse, Refusal> {
    let mut page = String::new();
    (service.pool.write_prometheus("millpond", &mut page))
        // Last, since this one ends the page.
        .and_then(|()| encode(&mut page, &service.own_metrics))
        .map_err(|_| Refusal::Failed)?;
    let headers = [
        (header::CONTENT_TYPE, OPEN_METRICS),
        // A name may look like HTML, and a browser must not take it for that.
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, page))
}
