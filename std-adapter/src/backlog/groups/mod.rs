//! Groups: queues of their own on a pool's workers, and the order in which they get a worker.
//!
//! All of it is under one lock, which a pool with no busy group never takes. `table` holds the groups,
//! each with a `queue`. `shares` chooses among those with a weight and the share that all other work
//! has in common, and `rota` within that. `layer` is what the engine and the workers call.

mod crowd;
mod layer;
mod meters;
mod queue;
mod record;
mod rota;
mod shares;
mod table;

pub(crate) use self::layer::GroupLayer;
pub(crate) use self::record::Terms;
pub(crate) use self::shares::Weight;
