//! The service over real connections, each test on a free loopback port of its own.

mod harness;
mod limits;
mod logs;
mod names;
mod settings;
mod sharing;
mod stopping;
