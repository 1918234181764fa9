//! The settings file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use millpond::{Builder, GroupConfig};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use crate::{MAX_BODY_BYTES, name};

/// The keys of `service.toml`, which explains them.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub(crate) max_connections: usize,
    pub(crate) max_total_mib: usize,
    pub(crate) max_tenant_mib: usize,
    pub(crate) header_timeout: Period,
    pub(crate) body_timeout: Period,
    pub(crate) grace_period: Period,
    pub(crate) log_dir: Option<PathBuf>,
    pub(crate) self_test_every: Option<Period>,
    /// Builds a `ThreadPool`, because a `CpuPool` ignores priority.
    pub(crate) pool: Builder,
    pub(crate) requests: GroupConfig,
    pub(crate) every_tenant: GroupConfig,
    pub(crate) tenants: BTreeMap<String, GroupConfig>,
}

/// A duration that is not zero, and is short enough to add to the present time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Period(pub(crate) Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period = millpond::deserialize_duration(deserializer)?;
        if period.is_zero() || period > Duration::from_secs(24 * 60 * 60) {
            return Err(D::Error::custom("it must be above zero, and at most a day"));
        }
        Ok(Self(period))
    }
}

impl Config {
    /// Reads TOML. Each key that it leaves out is as in `service.toml`.
    ///
    /// # Errors
    ///
    /// Bad TOML, an unknown key or a bad value. The message names the line or the key.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Self::merged(text).map_err(|error| anyhow!(abridged(&error.to_string())))
    }

    fn merged(text: &str) -> anyhow::Result<Self> {
        let mut table: Table = include_str!("../service.toml").parse()?;
        table.insert("tenants".into(), Table::new().into());
        lay_over(&mut table, text.parse()?);
        let config: Self = table.try_into()?;

        let body_mib = MAX_BODY_BYTES >> 20;
        for (key, value, least) in [
            ("max_connections", config.max_connections, 1),
            ("max_total_mib", config.max_total_mib, body_mib),
            ("max_tenant_mib", config.max_tenant_mib, body_mib),
        ] {
            ensure!(value >= least, "`{key}` must be at least {least}");
        }
        for tenant in config.tenants.keys() {
            let checked = name::parse(tenant.as_bytes());
            checked.map_err(|fault| anyhow!("a tenant's name {fault}: {tenant:?}"))?;
        }
        Ok(config)
    }
}

fn lay_over(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => lay_over(base, top),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

/// TOML's reports quote a line, key or value in full, whatever it holds.
fn abridged(report: &str) -> String {
    let lines = report.lines().take(8).map(|line| {
        let kept = match line.char_indices().nth(400) {
            Some((end, _)) => &format!("{}...", &line[..end]),
            None => line,
        };
        kept.replace(char::is_control, " ")
    });
    Vec::from_iter(lines).join("\n")
}
