//! The backlog of the hosted pools: growable queues, tuned to keep cores off each other's cache lines.

mod age;
mod begun;
mod chunks;
mod condemned;
mod detours;
mod directory;
mod favourite;
mod groups;
mod hosted;
mod mortals;
mod pace;
mod patrol;
mod pick;
mod side;
mod two_sided;
mod ungrouped;

pub(crate) use self::begun::Kind;
pub(crate) use self::groups::{GroupLayer, Terms, Weight};
pub(crate) use self::hosted::{Footing, HostedBacklog};
pub(crate) use self::two_sided::TwoSided;
