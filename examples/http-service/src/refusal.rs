//! The answers that a request gets in place of its result.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use millpond::TaskError;

/// None holds a tenant's name, so none can echo a client's text.
pub(crate) enum Refusal {
    BadName(&'static str),
    TooManyTenants,
    Shed(TaskError),
    Failed,
}

impl From<TaskError> for Refusal {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Rejected(_) | TaskError::Evicted | TaskError::Expired => Self::Shed(error),
            _ => Self::Failed,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::BadName(fault) => {
                let reason = format!("the tenant's name {fault}\n");
                (StatusCode::BAD_REQUEST, reason).into_response()
            }
            Self::TooManyTenants => retry_later("too many tenants are busy"),
            Self::Shed(error) => retry_later(&error.to_string()),
            Self::Failed => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

fn retry_later(reason: &str) -> Response {
    let retry = [(header::RETRY_AFTER, "1")];
    (
        StatusCode::SERVICE_UNAVAILABLE,
        retry,
        format!("{reason}\n"),
    )
        .into_response()
}
