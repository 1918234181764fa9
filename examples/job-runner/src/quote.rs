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
        String::from_iter(shortened(&text.to_string()).chars().map(shown))
    )
}

/// Without its middle, if it is too long to read.
pub(crate) fn shortened(text: &str) -> String {
    const EACH_END: usize = 150;
    let mut starts = text.char_indices().map(|(at, _)| at);
    match (starts.nth(EACH_END), starts.nth_back(EACH_END)) {
        (Some(head), Some(tail)) => format!("{}…{}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}
