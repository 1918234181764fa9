//! A group for each tenant, up to a limit.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use millpond::{Group, ThreadPool};

use crate::refusal::Refusal;
use crate::tenant_name::TenantName;

/// Against 1 for the self-test, and 1 for all the requests that name no tenant.
const WEIGHT: u32 = 10;

/// A request holds a clone of the `Arc` until it is answered, so the count tells who is busy.
type Groups = BTreeMap<String, Arc<Group>>;

pub(crate) struct Tenants {
    groups: Mutex<Groups>,
    limit: usize,
}

impl Tenants {
    pub(crate) fn new(limit: usize) -> Self {
        let groups = Mutex::default();
        Self { groups, limit }
    }

    /// The tenant's group, which keeps its place for as long as the result is held.
    pub(crate) fn admit(
        &self,
        pool: &ThreadPool,
        name: &TenantName,
    ) -> Result<Arc<Group>, Refusal> {
        let name = name.as_str();
        let mut groups = self.lock();
        if let Some(group) = groups.get(name) {
            return Ok(Arc::clone(group));
        }
        if groups.len() >= self.limit {
            // Otherwise the first names ever seen would keep every other out for good.
            let idle = groups.iter().find(|(_, g)| Arc::strong_count(g) == 1);
            let idle = idle.ok_or(Refusal::TooManyTenants)?.0.clone();
            groups.remove(&idle);
        }
        let group = pool.group().name(name).weight(WEIGHT).build();
        let group = Arc::new(group.expect("the weight is in range"));
        groups.insert(name.to_owned(), Arc::clone(&group));
        Ok(group)
    }

    /// Every group, in order of name. Holding these makes no tenant look busy.
    pub(crate) fn groups(&self) -> Vec<Group> {
        self.lock().values().map(|g| Group::clone(g)).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Groups> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
