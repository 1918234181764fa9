//! Tests that need no real threads: most run on the mock, under many schedules.

mod alarm_thread;
mod async_races;
mod cancelled_counts;
mod costs;
mod dead_tasks;
mod doomed_tasks;
mod firmware;
mod forks;
mod group_caps;
mod group_shares;
mod helping_order;
mod long_tasks;
mod loops;
mod mock;
mod mock_pools;
mod names;
mod overload;
mod percentiles;
mod pipelines;
mod punctuality;
mod scoped_handles;
mod serialization;
mod slow_neighbours;
mod stored_forms;
mod timers_at_stop;
mod waiting_for_room;
