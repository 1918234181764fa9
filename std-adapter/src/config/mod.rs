//! Reading settings from a file, by the names of the methods that set them.
//!
//! A derived `Deserialize` would leave it to the format to say which key has a bad value, and JSON
//! does not.

mod duration;
mod size;

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

pub use self::duration::deserialize_duration;
pub(crate) use self::size::Bytes;
use crate::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};

/// What a table of settings is read into.
pub(crate) trait Configurable: Default {
    const KEYS: &[&str];

    /// Reads the value of `key`, which is one of `KEYS`, from `table`.
    fn set<'de, A: MapAccess<'de>>(self, key: &str, table: &mut A) -> Result<Self, A::Error>;
}

/// How a setting's value is written.
pub(crate) trait Setting {
    type Value;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Value, D::Error>;
}

/// For types that are written as serde reads them.
macro_rules! plain_settings {
    ($($Type:ty),+) => {$(
        impl Setting for $Type {
            type Value = Self;

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize(deserializer)
            }
        }
    )+};
}

plain_settings!(bool, u32, usize, String);
plain_settings!(Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy);

/// Implements `Deserialize` for a type that has a method like a builder's for each key.
macro_rules! configurable {
    ($(#[$attr:meta])* $Type:ident { $($key:ident: $Value:ty,)+ }) => {
        impl $crate::config::Configurable for $Type {
            const KEYS: &[&str] = &[$(stringify!($key)),+];

            fn set<'de, A>(self, key: &str, table: &mut A) -> Result<Self, A::Error>
            where
                A: serde::de::MapAccess<'de>,
            {
                Ok(match key {
                    $(stringify!($key) => match $crate::config::value::<$Value, A>(key, table)? {
                        Some(value) => self.$key(value),
                        None => self,
                    },)+
                    _ => unreachable!("`{key}` is not among the keys"),
                })
            }
        }

        $(#[$attr])*
        ///
        /// The keys are the names of the methods:
        ///
        $(#[doc = concat!("- `", stringify!($key), "`")])+
        ///
        /// Each is optional, and a null leaves it unset. A duration is text with a unit, such as `"50ms"`
        /// or `"2 seconds"`, above zero and under 30 days, or else `"never"`. A size is a number of bytes,
        /// or text such as `"8MiB"`. An unknown key, a repeated one or a bad value is an error that names the key.
        /// What `build` checks, it checks then.
        impl<'de> serde::Deserialize<'de> for $Type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::config::table(stringify!($Type), deserializer)
            }
        }
    };
}
pub(crate) use configurable;

pub(crate) fn table<'de, T: Configurable, D: Deserializer<'de>>(
    name: &'static str,
    deserializer: D,
) -> Result<T, D::Error> {
    deserializer.deserialize_struct(name, T::KEYS, Table(PhantomData))
}

pub(crate) fn value<'de, T: Setting, A: MapAccess<'de>>(
    key: &str,
    table: &mut A,
) -> Result<Option<T::Value>, A::Error> {
    table.next_value_seed(ValueOf(key, PhantomData::<T>))
}

struct Table<T>(PhantomData<T>);

impl<'de, T: Configurable> Visitor<'de> for Table<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<T, A::Error> {
        let (mut settings, mut seen) = (T::default(), Vec::new());
        while let Some(key) = table.next_key_seed(KeyAmong(T::KEYS))? {
            if seen.contains(&key) {
                return Err(de::Error::duplicate_field(key));
            }
            seen.push(key);
            settings = settings.set(key, &mut table)?;
        }
        Ok(settings)
    }
}

// These two fail while the format is still at the key or the value, so that it can say where that is.

struct KeyAmong(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for KeyAmong {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for KeyAmong {
    type Value = &'static str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a setting")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let key = self.0.iter().copied().find(|&key| key == text);
        key.ok_or_else(|| E::unknown_field(text, self.0))
    }
}

struct ValueOf<'a, T>(&'a str, PhantomData<T>);

impl<'de, T: Setting> DeserializeSeed<'de> for ValueOf<'_, T> {
    type Value = Option<T::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let read = Option::<Read<T>>::deserialize(deserializer).map_err(|error| {
            let (key, cause) = (self.0, error.to_string());
            de::Error::custom(format_args!("bad value for `{key}`: {}", cause.trim_end()))
        })?;
        Ok(read.map(|Read(value)| value))
    }
}

struct Read<T: Setting>(T::Value);

impl<'de, T: Setting> Deserialize<'de> for Read<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}
