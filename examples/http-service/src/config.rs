//! The settings file.

use std::collections::BTreeMap;
use std::time::Duration;

use millpond::{Builder, GroupConfig};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

/// What a settings file holds. The default is `service.toml`, which is built in.
#[derive(Debug)]
pub struct Config {
    /// The table `pool`. It is a `ThreadPool` because a `CpuPool` ignores priority.
    pub pool: Builder,
    /// The other keys.
    pub settings: Settings,
}

/// How the service shares its pool.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many tenants that are not listed may have requests in progress at once. One more gets 503.
    pub max_tenants: usize,
    /// How often the background self-test runs, if at all.
    pub self_test_every: Option<Duration>,
    /// What each tenant's group starts from.
    pub every_tenant: GroupConfig,
    /// The tenants that always have a place, and what is different for each.
    pub tenants: BTreeMap<String, GroupConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    pool: Builder,
    max_tenants: usize,
    #[serde(deserialize_with = "period")]
    self_test_every: Option<Duration>,
    every_tenant: GroupConfig,
    tenants: BTreeMap<String, GroupConfig>,
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    millpond::deserialize_duration(deserializer).map(Some)
}

impl Config {
    /// Reads TOML. Each key that it leaves out is as in `service.toml`.
    ///
    /// # Errors
    ///
    /// Bad TOML, an unknown key or a bad value. The message quotes the line.
    pub fn parse(text: &str) -> Result<Self, toml::de::Error> {
        // Alone first, since merged tables have no lines for an error to name.
        toml::from_str::<File>(text)?;
        let mut merged = BUILT_IN.parse()?;
        lay_over(&mut merged, text.parse()?);
        let file: File = merged.try_into()?;
        let settings = Settings {
            max_tenants: file.max_tenants,
            self_test_every: file.self_test_every,
            every_tenant: file.every_tenant,
            tenants: file.tenants,
        };
        let pool = file.pool;
        Ok(Self { pool, settings })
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

const BUILT_IN: &str = include_str!("../service.toml");

impl Default for Config {
    fn default() -> Self {
        Self::parse(BUILT_IN).expect("the built-in settings are valid")
    }
}

impl Default for Settings {
    fn default() -> Self {
        Config::default().settings
    }
}
