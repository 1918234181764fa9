//! Durations in a settings file.

use std::fmt;
use std::time::Duration;

use humantime::DurationError;
use serde::de::{self, Deserializer, Visitor};

use super::Setting;

/// Reads a duration of your own settings, spelled as the builders' are.
///
/// It is text with a unit in any letter case, such as `"50ms"`, `"2 Seconds"` or `"1m 30s"`. Unlike a
/// builder's, it may be zero or of any length, and may not be `"never"`. Check its range before you
/// add it to an `Instant`, which can overflow. For an `Option<Duration>`, wrap the duration in a newtype
/// whose field uses this function.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Retry {
///     #[serde(deserialize_with = "millpond::deserialize_duration")]
///     backoff: std::time::Duration,
/// }
/// ```
///
/// # Errors
///
/// A bare number other than `"0"`, since its unit would be a guess, and the unit `M`, which may be
/// minutes or months.
pub fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Duration, D::Error> {
    deserializer.deserialize_str(Text(parse))
}

/// Each duration among the settings is a limit on a task.
impl Setting for Duration {
    type Value = Self;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Text(parse_limit))
    }
}

fn parse_limit(text: &str) -> Result<Duration, String> {
    const TOO_LONG: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    if text.trim().eq_ignore_ascii_case("never") {
        return Ok(Duration::MAX);
    }
    let cause = match parse(text) {
        Ok(Duration::ZERO) => "it must be above zero".to_owned(),
        Ok(limit) if limit >= TOO_LONG => "it must be under 30 days".to_owned(),
        Ok(limit) => return Ok(limit),
        Err(cause) => cause,
    };
    Err(format!(r#"{cause}; for no limit, write "never""#))
}

/// humantime knows its units only in lower case, and those under a second only by short names.
fn parse(text: &str) -> Result<Duration, String> {
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "M") {
        return Err("`M` is ambiguous: write `min` or `months`".to_owned());
    }
    let mut text = text.to_ascii_lowercase();
    for (prefix, short) in [("milli", "ms"), ("micro", "us"), ("nano", "ns")] {
        text = text.replace(&format!("{prefix}seconds"), short);
        text = text.replace(&format!("{prefix}second"), short);
    }
    humantime::parse_duration(&text).map_err(|error| match error {
        // Its own message has an offset into the respelled text.
        DurationError::InvalidCharacter(_) | DurationError::NumberExpected(_) => {
            r#"expected numbers with units, such as "1.5s" or "1m 30s""#.to_owned()
        }
        error => error.to_string(),
    })
}

struct Text(fn(&str) -> Result<Duration, String>);

impl Visitor<'_> for Text {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a duration with a unit, such as "50ms""#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        self.0(text).map_err(|cause| E::custom(format_args!("{text:?}: {cause}")))
    }
}
