//! Futures on the workers, sleeps, and sets of handles.

mod combinations;
mod endings;
mod joins;
mod memory;
mod observed;
mod polls;
mod props;
mod runtimes;
mod sets;
mod sleeps;

#[global_allocator]
static ALLOCATOR: millpond_tests::CountingAllocator = millpond_tests::CountingAllocator;
