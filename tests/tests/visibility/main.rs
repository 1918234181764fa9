//! What an operator can read off a pool, and tell it from a file.

mod common;
mod open_metrics;
mod post_sizes;
mod running;
mod settings;
mod timeline;
mod windows;
