//! Several tenants on one service, over real connections.

mod harness;
mod names;
mod settings;
mod sharing;
