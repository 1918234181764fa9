//! Jobs that nobody waits for.

use millpond::layer::Order;

use crate::{global, thread};

/// Has `func` run in the caller's [`ThreadPool`](crate::ThreadPool), or else on the global spawner, even
/// from a Millpond task. A worker runs the jobs that it spawned newest first.
///
/// A panic goes to the pool's panic handler. With none, the process aborts.
pub fn spawn<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    global::for_detached().spawn(thread::spawn_order(), func);
}

/// As [`spawn`], but the jobs start oldest first.
pub fn spawn_fifo<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    global::for_detached().spawn(Order::Fifo, func);
}
