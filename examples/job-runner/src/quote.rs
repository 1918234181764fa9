//! Showing the user's own text.

use std::fmt::Display;

/// In quotes and on one line. `Debug` would also escape the marks that many scripts are written with.
pub fn quoted(text: impl Display) -> String {
    let shown = |c: char| match c.is_control() || c == '"' {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    format!(
        "\"{}\"",
        String::from_iter(text.to_string().chars().map(shown))
    )
}
