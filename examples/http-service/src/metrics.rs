//! The counters, in Prometheus's text format.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use millpond::Metrics;

use crate::Service;

type Reading = fn(&Metrics) -> u64;

const SERIES: [(&str, Reading); 9] = [
    ("submitted_total", |m| m.submitted),
    ("completed_total", |m| m.completed),
    ("rejected_total", |m| m.rejected),
    ("evicted_total", |m| m.evicted),
    ("expired_total", |m| m.expired),
    ("cancelled_total", |m| m.cancelled),
    ("panicked_total", |m| m.panicked),
    ("pending", |m| m.pending as u64),
    ("active", |m| m.active as u64),
];

pub(crate) async fn page(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let pool = service.pool.metrics();
    let groups = service.tenants.groups();
    let tenants: Vec<_> = groups
        .iter()
        .map(|group| (escape(group.name().unwrap_or_default()), group.metrics()))
        .collect();

    let mut page = String::new();
    for (series, read) in SERIES {
        page += &format!("millpond_{series} {}\n", read(&pool));
        for (name, metrics) in &tenants {
            let value = read(metrics);
            page += &format!("millpond_tenant_{series}{{tenant=\"{name}\"}} {value}\n");
        }
    }
    let self_test = &service.self_test;
    for (outcome, count) in [("passed", &self_test.passed), ("failed", &self_test.failed)] {
        page += &format!("self_test_{outcome}_total {}\n", count.load(Relaxed));
    }
    // A name may look like HTML, and a browser must not take it for that.
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], page)
}

/// Keeps a name inside its label's quotes. The format's third escape is for a newline, which no
/// name holds.
fn escape(name: &str) -> String {
    name.replace('\\', r"\\").replace('"', r#"\""#)
}
