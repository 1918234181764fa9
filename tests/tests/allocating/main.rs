//! Tests that count allocations.

mod allocation;
mod child_tokens;
mod group_queues;
mod idle_memory;
mod keys_and_sets;
mod polled;
mod retention;
mod static_scheduler;

#[global_allocator]
static ALLOCATOR: millpond_tests::CountingAllocator = millpond_tests::CountingAllocator;
