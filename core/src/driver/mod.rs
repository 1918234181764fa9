//! Drivers: loops round the engine's one step, which decide only how to wait.

#[cfg(feature = "std")]
mod elastic;
mod threads;
