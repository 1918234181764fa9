//! Reading a request's body, within the limits on memory and time.
//!
//! A group's bound counts tasks, and a request becomes one only after its upload. So bodies need a
//! limit of their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::refusal::Refusal;
use crate::{Service, name};

/// A larger body gets 413.
pub const MAX_BODY_BYTES: usize = 8 << 20;

/// A request that has been admitted and read.
pub(crate) struct Upload {
    pub(crate) body: Vec<u8>,
    pub(crate) room: Room,
}

impl FromRequest<Arc<Service>> for Upload {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, Refusal> {
        let tenant = name::of_tenant(request.headers())?;
        // A chunked body does not say how long it will be.
        let length = match request.body().size_hint().exact() {
            Some(length) if length > MAX_BODY_BYTES as u64 => return Err(Refusal::TooLarge),
            Some(length) => length as usize,
            None => MAX_BODY_BYTES,
        };
        let room = Room::reserve(service, tenant, length)?;
        let reading = read(request.into_body(), length);
        let body = timeout(service.config.body_timeout.0, reading).await;
        let body = body.map_err(|_| Refusal::TooSlow)??;
        Ok(Self { body, room })
    }
}

async fn read(mut body: Body, most: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::with_capacity(most);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::BrokenBody)?;
        let data: Bytes = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > most {
            return Err(Refusal::TooLarge);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// The bytes reserved by each tenant that has any.
pub(crate) type Reserved = Mutex<HashMap<String, usize>>;

/// Memory that is counted against a tenant until this is dropped.
pub(crate) struct Room {
    reserved: Arc<Reserved>,
    pub(crate) tenant: String,
    bytes: usize,
}

impl Room {
    fn reserve(service: &Service, tenant: &str, length: usize) -> Result<Self, Refusal> {
        // An empty body counts too, so that a tenant's entry lasts as long as its requests.
        let bytes = length.max(1);
        let fits = |used: usize, mib: usize| (used + bytes).div_ceil(1 << 20) <= mib;
        let mut reserved = service.reserved.lock().unwrap();
        let own = reserved.get(tenant).copied().unwrap_or(0);
        let (total, config) = (reserved.values().sum(), &service.config);
        if !fits(own, config.max_tenant_mib) || !fits(total, config.max_total_mib) {
            service.counters.uploads_refused.inc();
            return Err(Refusal::NoRoom);
        }
        reserved.insert(tenant.to_owned(), own + bytes);
        Ok(Self {
            reserved: Arc::clone(&service.reserved),
            tenant: tenant.to_owned(),
            bytes,
        })
    }

    /// Keeps the room until `reply` has been sent, since a client may be slow to read it.
    pub(crate) fn hold_for(self, reply: Vec<u8>) -> Bytes {
        struct Held(Vec<u8>, #[expect(dead_code)] Room);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Bytes::from_owner(Held(reply, self))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut reserved = self.reserved.lock().unwrap();
        match reserved.get_mut(&self.tenant) {
            Some(own) if *own > self.bytes => *own -= self.bytes,
            _ => _ = reserved.remove(&self.tenant),
        }
    }
}
