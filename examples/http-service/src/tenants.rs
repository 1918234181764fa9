//! A group for each tenant: always for those that are listed, and for others up to a limit.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use millpond::{Group, GroupBuilder, GroupConfig, ThreadPool};

use crate::Settings;
use crate::refusal::Refusal;
use crate::tenant_name::TenantName;

/// A request holds a clone of the `Arc` until it is answered, so the count tells who is busy.
type Groups = BTreeMap<String, Arc<Group>>;

pub(crate) struct Tenants {
    listed: Groups,
    others: Mutex<Groups>,
    limit: usize,
    common: GroupConfig,
}

impl Tenants {
    /// Every table is tried now, so that a bad one stops the start, and not a request.
    pub(crate) fn new(pool: &ThreadPool, settings: Settings) -> io::Result<Self> {
        let mut tenants = Self {
            listed: Groups::new(),
            others: Mutex::default(),
            limit: settings.max_tenants,
            common: settings.every_tenant,
        };
        let trial = tenants.group(pool, "").build();
        trial.map_err(|fault| io::Error::other(format!("[every_tenant]: {fault}")))?;
        for (name, config) in settings.tenants {
            let bad = |fault| io::Error::other(format!("[tenants.{name:?}]: {fault}"));
            TenantName::parse(name.as_bytes()).map_err(|fault| bad(format!("the name {fault}")))?;
            let group = tenants.group(pool, &name).config(config).build();
            let group = group.map_err(|fault| bad(fault.to_string()))?;
            tenants.listed.insert(name, Arc::new(group));
        }
        Ok(tenants)
    }

    /// The tenant's group, which keeps its place for as long as the result is held.
    pub(crate) fn admit(
        &self,
        pool: &ThreadPool,
        name: &TenantName,
    ) -> Result<Arc<Group>, Refusal> {
        let name = name.as_str();
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(group) = self.listed.get(name).or(others.get(name)) {
            return Ok(Arc::clone(group));
        }
        if others.len() >= self.limit {
            // Otherwise the first names ever seen would keep every other out for good.
            let idle = others.iter().find(|(_, g)| Arc::strong_count(g) == 1);
            let idle = idle.ok_or(Refusal::TooManyTenants)?.0.clone();
            others.remove(&idle);
        }
        let group = self.group(pool, name).build();
        let group = Arc::new(group.expect("these settings were tried at the start"));
        others.insert(name.to_owned(), Arc::clone(&group));
        Ok(group)
    }

    fn group(&self, pool: &ThreadPool, name: &str) -> GroupBuilder {
        pool.group().name(name).config(self.common.clone())
    }
}
