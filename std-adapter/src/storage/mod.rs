//! Storage that grows as it fills, and gives memory back as it drains.

mod agenda;
mod heap;
mod lane;

pub(crate) use self::agenda::GrowableAgenda;
pub(crate) use self::heap::GrowableHeap;
