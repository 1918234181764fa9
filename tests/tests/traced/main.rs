//! Tests of spans. They have a process of their own, since a subscriber changes what every task costs.

mod span_ownership;
mod spans;
