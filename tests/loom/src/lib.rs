//! Loom models of `ThreadPool` and the static `Scheduler`. Empty unless built with `--cfg loom`.
//!
//! No model has a timeout, so a lost wake shows as loom's deadlock report.
#![cfg(all(loom, test))]

mod models;
mod platform;
mod pool;
