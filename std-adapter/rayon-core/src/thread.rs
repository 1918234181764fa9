//! The threads of a pool from rayon's builder: how they are started, and their handlers.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::abort;
use std::sync::Arc;
use std::{fmt, io};

use millpond::layer::{self, Order};

type Handler<A> = Option<Box<dyn Fn(A) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub(crate) start: Handler<usize>,
    pub(crate) exit: Handler<usize>,
    pub(crate) panic: Handler<Box<dyn Any + Send>>,
}

impl Handlers {
    /// Aborts if there is no panic handler, or that panics too.
    pub(crate) fn report(&self, payload: Box<dyn Any + Send>) {
        let Some(handler) = &self.panic else { abort() };
        catch_unwind(AssertUnwindSafe(|| handler(payload))).unwrap_or_else(|_| abort());
    }

    fn call(&self, handler: &Handler<usize>, index: usize) {
        if let Some(handler) = handler
            && let Err(payload) = catch_unwind(AssertUnwindSafe(|| handler(index)))
        {
            self.report(payload);
        }
    }
}

/// A thread's place in its pool. Its exit handler can ask for it, though that runs outside any job.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) index: usize,
    pub(crate) count: usize,
    pub(crate) order: Order,
}

thread_local! {
    static SEAT: Cell<Option<Seat>> = const { Cell::new(None) };
}

pub(crate) fn seat() -> Option<Seat> {
    SEAT.get()
}

/// The order of the calling thread's `spawn`.
#[inline]
pub(crate) fn spawn_order() -> Order {
    SEAT.get().map_or(Order::Lifo, |seat| seat.order)
}

/// One worker of a new pool, for a [spawn handler](crate::ThreadPoolBuilder::spawn_handler) to run.
pub struct ThreadBuilder {
    pub(crate) name: Option<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) seat: Seat,
    pub(crate) handlers: Arc<Handlers>,
    pub(crate) worker: layer::Thread,
}

impl ThreadBuilder {
    /// Its place in the pool, from 0.
    pub fn index(&self) -> usize {
        self.seat.index
    }

    /// What [`thread_name`](crate::ThreadPoolBuilder::thread_name) gave for it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What [`stack_size`](crate::ThreadPoolBuilder::stack_size) was set to.
    pub fn stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// Works for the pool on the calling thread, until the pool has been dropped and has no work left.
    pub fn run(self) {
        let (handlers, index) = (self.handlers, self.seat.index);
        let outer = SEAT.replace(Some(self.seat));
        if handlers.start.is_some() {
            self.worker.enter(|| handlers.call(&handlers.start, index));
        }
        self.worker.run();
        handlers.call(&handlers.exit, index);
        SEAT.set(outer);
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBuilder")
            .field("index", &self.seat.index)
            .field("name", &self.name)
            .field("stack_size", &self.stack_size)
            .finish()
    }
}

/// How a builder starts threads. It and the two types below cannot be named from outside.
pub trait ThreadSpawn {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

#[derive(Debug, Default)]
pub struct DefaultSpawn;

impl ThreadSpawn for DefaultSpawn {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        layer::Thread::spawn(thread.name.clone(), thread.stack_size, || thread.run())
    }
}

#[derive(Debug)]
pub struct CustomSpawn<F>(pub(crate) F);

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        (self.0)(thread)
    }
}
