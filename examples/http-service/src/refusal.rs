//! The answers that a request gets in place of its result.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use millpond::TaskError;

use crate::MAX_BODY_BYTES;

/// None holds a client's text, so none can echo it.
pub(crate) enum Refusal {
    /// What was named, and what is wrong with the name.
    BadName(&'static str, &'static str),
    BrokenBody,
    NoLogs,
    TooSlow,
    TooLarge,
    NoRoom,
    Shed(TaskError),
    Failed(anyhow::Error),
}

impl From<TaskError> for Refusal {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Panicked(panic) => Self::Failed(anyhow::anyhow!("{panic}")),
            error => Self::Shed(error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, reason) = match self {
            Self::BadName(what, fault) => (400, format!("the {what}'s name {fault}")),
            Self::BrokenBody => (400, "the body is malformed or incomplete".into()),
            Self::NoLogs => (404, "this service keeps no logs".into()),
            Self::TooSlow => (408, "the upload took too long".into()),
            Self::TooLarge => (413, format!("the body is over {MAX_BODY_BYTES} bytes")),
            Self::NoRoom => (503, "too many uploads are in progress".into()),
            Self::Shed(error) => (503, error.to_string()),
            Self::Failed(error) => {
                eprintln!("a request failed: {error:#}");
                (500, "the service failed".into())
            }
        };
        let retry = (status == 503).then_some([(header::RETRY_AFTER, "1")]);
        let status = StatusCode::from_u16(status).expect("each has three digits");
        (status, retry, reason + "\n").into_response()
    }
}
