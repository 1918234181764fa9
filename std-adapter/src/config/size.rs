//! Sizes in a settings file.

use std::fmt;

use bytesize::ByteSize;
use serde::de::{self, Deserializer, Unexpected, Visitor};

use super::Setting;

/// A number of bytes, or text with a unit.
pub(crate) struct Bytes;

impl Setting for Bytes {
    type Value = usize;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl Visitor<'_> for Bytes {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a number of bytes, or a size with a unit, such as "8MiB""#)
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<usize, E> {
        // bytesize saturates, so this also catches text that overflows.
        let size = isize::try_from(bytes).map_err(|_| E::custom("the size is too large"))?;
        Ok(size.unsigned_abs())
    }

    fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<usize, E> {
        match u64::try_from(bytes) {
            Ok(bytes) => self.visit_u64(bytes),
            Err(_) => Err(E::invalid_value(Unexpected::Signed(bytes), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<usize, E> {
        match text.parse() {
            Ok(ByteSize(bytes)) => self.visit_u64(bytes),
            Err(_) => Err(E::invalid_value(Unexpected::Str(text), &self)),
        }
    }
}
