//! How work shares a pool: waits, lanes, long jobs and tenants. Most state exact times on the mock.

mod cancelling;
mod common;
mod giving_way;
mod install;
mod join_chains;
mod keys;
mod lanes;
mod nested_groups;
mod overtaking;
mod parallel_jobs;
mod stopping;
mod time_given_away;
mod waits;
