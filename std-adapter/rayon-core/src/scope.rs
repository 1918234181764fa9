//! Jobs that may borrow, and that a call waits for.
#![allow(unsafe_code)]

use std::ptr;

use millpond::layer::{self, Order, Pool};

use crate::broadcast::BroadcastContext;
use crate::{global, thread};

/// Writes a kind of scope, and the two functions that open one.
macro_rules! scope {
    ($(#[$doc:meta])* $Scope:ident, $spawn:ident, $order:expr, $scope:ident, $in_place:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        #[repr(transparent)]
        pub struct $Scope<'scope>(layer::Scope<'scope>);

        impl<'scope> $Scope<'scope> {
            fn wrap<'a>(scope: &'a layer::Scope<'scope>) -> &'a Self {
                // SAFETY: `Self` is a transparent wrapper of it.
                unsafe { &*ptr::from_ref(scope).cast() }
            }

            pub(crate) fn open<R>(pool: &Pool, op: impl FnOnce(&Self) -> R) -> R {
                pool.scope(|scope| op(Self::wrap(scope)))
            }

            /// Has `body` run before the scope ends. It is given the scope, to spawn more.
            pub fn $spawn<BODY>(&self, body: BODY)
            where
                BODY: FnOnce(&$Scope<'scope>) + Send + 'scope,
            {
                self.0.spawn($order, |scope| body(Self::wrap(scope)));
            }

            /// Has `body` run on each of the pool's threads before the scope ends.
            pub fn spawn_broadcast<BODY>(&self, body: BODY)
            where
                BODY: Fn(&$Scope<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
            {
                self.0.spawn_broadcast(move |scope, index, count| {
                    body(Self::wrap(scope), BroadcastContext::new(index, count));
                });
            }
        }

        #[doc = concat!("Runs `op` in the current pool with a [`", stringify!($Scope), "`], and waits for its jobs.")]
        ///
        /// # Panics
        ///
        /// With the first panic of `op` or of a job, once all have ended.
        pub fn $scope<'scope, OP, R>(op: OP) -> R
        where
            OP: FnOnce(&$Scope<'scope>) -> R + Send,
            R: Send,
        {
            global::enter(|_| $in_place(op))
        }

        #[doc = concat!("As [`", stringify!($scope), "()`], but `op` runs on the calling thread.")]
        ///
        /// # Panics
        ///
        /// With the first panic of `op` or of a job, once all have ended.
        pub fn $in_place<'scope, OP, R>(op: OP) -> R
        where
            OP: FnOnce(&$Scope<'scope>) -> R,
        {
            $Scope::open(&global::current(), op)
        }
    };
}

scope! {
    /// Spawns jobs that may borrow for `'scope`. A worker runs those that it spawned newest first.
    Scope, spawn, thread::spawn_order(), scope, in_place_scope
}

scope! {
    /// Spawns jobs that may borrow for `'scope`, and that start oldest first.
    ScopeFifo, spawn_fifo, Order::Fifo, scope_fifo, in_place_scope_fifo
}
