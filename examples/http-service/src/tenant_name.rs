//! Reading a tenant's name from a request.

use axum::extract::OptionalFromRequestParts;
use axum::http::request::Parts;

use crate::refusal::Refusal;

/// The header that names a request's tenant.
pub const TENANT_HEADER: &str = "x-tenant";

/// A longer name gets 400. Cutting it short could make two tenants one.
pub const MAX_NAME_BYTES: usize = 64;

/// Any short, non-empty text without control characters. Names are compared byte for byte.
pub(crate) struct TenantName(String);

impl TenantName {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        match str::from_utf8(bytes) {
            Err(_) => Err("is not UTF-8"),
            Ok("") => Err("is empty"),
            Ok(name) if name.len() > MAX_NAME_BYTES => Err("is too long"),
            Ok(name) if name.contains(char::is_control) => Err("holds a control character"),
            Ok(name) => Ok(Self(name.to_owned())),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for TenantName {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Option<Self>, Refusal> {
        let mut values = request.headers.get_all(TENANT_HEADER).iter();
        let name = match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some(value), None) => Self::parse(value.as_bytes()).map(Some),
            // One may be the proxy's and the other the client's own.
            (Some(_), Some(_)) => Err("is given twice"),
        };
        name.map_err(Refusal::BadName)
    }
}
