//! Drivers: loops round the engine's one step, which decide only how to wait.

mod threads;
