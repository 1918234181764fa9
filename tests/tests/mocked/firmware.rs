//! What only the static schedulers have: work items, reserved slots, and clocks that tick.

mod reservations;
mod sensor_node;
mod ticks;
mod work_items;

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
