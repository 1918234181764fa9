//! The names of tenants and logs, which clients choose.

use axum::http::HeaderMap;

use crate::refusal::Refusal;

/// The header that names a request's tenant.
pub const TENANT_HEADER: &str = "x-tenant";

/// A longer name gets 400. Cutting it short could make two names one.
pub const MAX_NAME_BYTES: usize = 64;

/// Accepts any short, non-empty text without control characters. Names are compared byte for byte.
pub(crate) fn parse(bytes: &[u8]) -> Result<&str, &'static str> {
    match str::from_utf8(bytes) {
        Err(_) => Err("is not UTF-8"),
        Ok("") => Err("is empty"),
        Ok(name) if name.len() > MAX_NAME_BYTES => Err("is too long"),
        Ok(name) if name.contains(char::is_control) => Err("holds a control character"),
        Ok(name) => Ok(name),
    }
}

/// The requests that name no tenant are together one tenant, whose name is empty.
pub(crate) fn of_tenant(headers: &HeaderMap) -> Result<&str, Refusal> {
    let mut values = headers.get_all(TENANT_HEADER).iter();
    let name = match (values.next(), values.next()) {
        (None, _) => Ok(""),
        (Some(value), None) => parse(value.as_bytes()),
        // One may be the proxy's and the other the client's own.
        (Some(_), Some(_)) => Err("is given twice"),
    };
    name.map_err(|fault| Refusal::BadName("tenant", fault))
}
