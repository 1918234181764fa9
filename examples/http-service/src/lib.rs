//! An HTTP service that gzips request bodies for several tenants, on one pool. See its README.
//!
//! One group holds all the requests, and bounds them. Inside it is a group for each tenant, and
//! inside that a lane for each of the tenant's logs.

mod config;
mod counters;
mod gzip;
mod log_file;
mod name;
mod refusal;
mod routes;
mod self_test;
mod server;
mod upload;

use std::sync::Arc;
use std::{fs, mem};

use anyhow::Context;
use millpond::{Group, ThreadPool};

pub use crate::config::Config;
use crate::counters::Counters;
pub use crate::name::{MAX_NAME_BYTES, TENANT_HEADER};
pub use crate::server::serve;
pub use crate::upload::MAX_BODY_BYTES;

/// What the handlers share.
pub struct Service {
    /// Runs the requests' tasks.
    pub pool: ThreadPool,
    requests: Group,
    /// These handles keep the listed tenants' settings and metrics while they are idle.
    _listed: Vec<Group>,
    reserved: Arc<upload::Reserved>,
    counters: Counters,
    config: Config,
}

impl Service {
    /// Starts the pool. Every table is tried now, so that a bad one stops the start and not a request.
    ///
    /// # Errors
    ///
    /// If a table makes no pool or group, or `log_dir` cannot be made.
    pub fn start(mut config: Config) -> anyhow::Result<Arc<Self>> {
        let pool = mem::take(&mut config.pool).build().context("[pool]")?;
        let requests = pool.group().config(config.requests.clone()).build();
        let requests = requests.context("[requests]")?;
        let tenant = || requests.group().config(config.every_tenant.clone());
        tenant().build().context("[every_tenant]")?;
        let listed = config.tenants.iter().map(|(name, own)| {
            let group = tenant().name(name).config(own.clone()).get_or_build(name);
            group.with_context(|| format!("[tenants.{name:?}]"))
        });
        let _listed = listed.collect::<anyhow::Result<_>>()?;

        if let Some(folder) = &config.log_dir {
            fs::create_dir_all(folder).context("cannot make `log_dir`")?;
        }
        let counters = Counters::new();
        if let Some(period) = config.self_test_every {
            self_test::schedule(&pool, period.0, &counters)?;
        }
        Ok(Arc::new(Self {
            pool,
            requests,
            _listed,
            reserved: Arc::default(),
            counters,
            config,
        }))
    }

    /// The group of this tenant. For one that is not listed, it lasts while it has work and has no
    /// name, so clients cannot add series to the metrics.
    pub fn tenant(&self, name: &str) -> Group {
        let settings = self.config.every_tenant.clone();
        let group = self.requests.group().config(settings).get_or_build(name);
        group.expect("these settings were tried at the start")
    }
}
