//! A group's settings, apart from any pool.

use std::time::Duration;

use super::builder::GroupBuilder;
use crate::config::configurable;
use crate::{Platform, QueuePolicy, RejectionPolicy};

/// Each key is a method of [`GroupBuilder`].
macro_rules! group_config {
    ($($key:ident: $Value:ty,)+) => {
        /// A group's settings, read from a file, for [`GroupBuilder::config`].
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct GroupConfig {
            $($key: Option<$Value>,)+
        }

        impl GroupConfig {
            $(fn $key(mut self, value: $Value) -> Self {
                self.$key = Some(value);
                self
            })+
        }

        configurable! {
            /// Reads what a [`GroupBuilder`] can be told.
            GroupConfig { $($key: $Value,)+ }
        }

        impl<P: Platform> GroupBuilder<P> {
            /// Sets what `config` has, as if by calling those methods now, and leaves the rest.
            pub fn config(mut self, config: GroupConfig) -> Self {
                $(if let Some(value) = config.$key {
                    self = self.$key(value);
                })+
                self
            }
        }
    };
}

group_config! {
    name: String,
    weight: u32,
    max_running: usize,
    max_queue_size: usize,
    queue_policy: QueuePolicy,
    rejection_policy: RejectionPolicy,
    max_queue_delay: Duration,
    adaptive_lifo: bool,
}
