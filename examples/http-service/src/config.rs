//! The settings file.

use std::collections::BTreeMap;
use std::time::Duration;

use millpond::{Builder, GroupConfig};
use serde::{Deserialize, Deserializer, de};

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    // Required, since a pool with no settings would have no bound.
    pool: Builder,
    max_tenants: Option<usize>,
    #[serde(default, deserialize_with = "period")]
    self_test_every: Option<Duration>,
    every_tenant: Option<GroupConfig>,
    #[serde(default)]
    tenants: BTreeMap<String, GroupConfig>,
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let period = humantime::parse_duration(&String::deserialize(deserializer)?);
    period.map(Some).map_err(de::Error::custom)
}

impl Config {
    /// Reads TOML. `max_tenants` and `every_tenant`, if they are left out, are as in `service.toml`.
    ///
    /// # Errors
    ///
    /// Bad TOML, an unknown key, a bad value, or no table `pool`. The message quotes the line.
    pub fn parse(text: &str) -> Result<Self, toml::de::Error> {
        let (file, usual): (File, File) = (toml::from_str(text)?, toml::from_str(BUILT_IN)?);
        let settings = Settings {
            max_tenants: file.max_tenants.or(usual.max_tenants).unwrap_or_default(),
            self_test_every: file.self_test_every,
            every_tenant: file.every_tenant.or(usual.every_tenant).unwrap_or_default(),
            tenants: file.tenants,
        };
        let pool = file.pool;
        Ok(Self { pool, settings })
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
