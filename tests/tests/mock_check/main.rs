//! `mock::check`, on ordinary code.

mod corpus;
mod finding;

/// What the corpus is written with.
mod kit {
    pub use millpond::ThreadPool;
    pub use millpond::mock::{sync, thread};
}
