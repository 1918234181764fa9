//! Tests that need no real threads: most run on the mock, under many schedules.

mod alarm_thread;
mod async_races;
mod cancelled_counts;
mod costs;
mod dead_tasks;
mod doomed_tasks;
mod group_caps;
mod group_shares;
mod helping_order;
mod long_tasks;
mod mock;
mod mock_pools;
mod names;
mod overload;
mod percentiles;
mod punctuality;
mod serialization;
mod slow_neighbours;
mod timers_at_stop;
mod waiting_for_room;
