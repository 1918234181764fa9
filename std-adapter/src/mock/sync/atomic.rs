//! Stands in for `std::sync::atomic`.
//!
//! Inside a run every operation is sequentially consistent, whatever ordering it asks for, and
//! `compare_exchange_weak` fails only if the value differs. These types are larger than std's, so
//! they have no `from_ptr`.

use std::fmt;
use std::sync::atomic;
#[allow(deprecated)]
pub use std::sync::atomic::{Ordering, compiler_fence, fence, spin_loop_hint};

use crate::platform::simulation::{Effect, Identity, Member, Point, Value};

/// Methods that are a switch point, and then std's.
macro_rules! operations {
    ($(
        $(#[$attribute:meta])*
        $effect:ident $method:ident($($argument:ident: $type:ty),*) -> $result:ty;
    )+) => {$(
        /// A switch point, and then std's method of this name.
        #[allow(clippy::missing_errors_doc)]
        $(#[$attribute])*
        #[track_caller]
        pub fn $method(&self, $($argument: $type),*) -> $result {
            self.identity.switch(Point::here(stringify!($method)), Effect::$effect);
            let result = self.inner.$method($($argument),*);
            self.record_value();
            result
        }
    )+};
}

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty, $shown:expr) => {
        #[doc = concat!("As [`std::sync::atomic::", stringify!($name), "`].")]
        pub struct $name$(<$pointee>)? {
            identity: Identity,
            inner: atomic::$name$(<$pointee>)?,
        }

        impl$(<$pointee>)? $name$(<$pointee>)? {
            /// Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self {
                    identity: Identity::new(stringify!($name)),
                    inner: atomic::$name::new(value),
                }
            }

            /// The value, when nobody else can reach it.
            pub fn get_mut(&mut self) -> &mut $value {
                self.inner.get_mut()
            }

            /// Gives up the atomic for its value.
            pub const fn into_inner(self) -> $value {
                self.inner.into_inner()
            }

            /// Where the value is. Using that is no switch point.
            pub const fn as_ptr(&self) -> *mut $value {
                self.inner.as_ptr()
            }

            operations! {
                Read load(order: Ordering) -> $value;
                Write store(value: $value, order: Ordering) -> ();
                Write swap(value: $value, order: Ordering) -> $value;
                Write compare_exchange(
                    current: $value, new: $value, success: Ordering, failure: Ordering
                ) -> Result<$value, $value>;
                #[allow(deprecated)]
                #[deprecated = "use `compare_exchange`"]
                Write compare_and_swap(current: $value, new: $value, order: Ordering) -> $value;
            }

            /// As [`compare_exchange`](Self::compare_exchange): a spurious failure would not replay.
            #[allow(clippy::missing_errors_doc)]
            #[track_caller]
            pub fn compare_exchange_weak(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.compare_exchange(current, new, success, failure)
            }

            /// Replaces the value with what `f` makes of it, and tries again if it has changed.
            ///
            /// # Errors
            ///
            /// The value, if `f` gives `None`.
            #[track_caller]
            pub fn fetch_update<F>(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut f: F,
            ) -> Result<$value, $value>
            where
                F: FnMut($value) -> Option<$value>,
            {
                let mut seen = self.load(fetch_order);
                loop {
                    let new = f(seen).ok_or(seen)?;
                    match self.compare_exchange(seen, new, set_order, fetch_order) {
                        Err(changed) => seen = changed,
                        replaced => return replaced,
                    }
                }
            }

            /// Has a report show what the last operation left.
            fn record_value(&self) {
                let shown: fn($value) -> Option<Value> = $shown;
                Member::with(|me| {
                    if let Some(entry) = me.world().history.last_mut() {
                        entry.value = shown(self.inner.load(Ordering::Relaxed));
                    }
                });
            }
        }

        impl$(<$pointee>)? Default for $name$(<$pointee>)? {
            #[track_caller]
            fn default() -> Self {
                Self::new(atomic::$name::default().into_inner())
            }
        }

        impl$(<$pointee>)? From<$value> for $name$(<$pointee>)? {
            #[track_caller]
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$pointee>)? fmt::Debug for $name$(<$pointee>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

macro_rules! updates {
    ($value:ty: $($method:ident)+) => {
        operations! { $(Write $method(value: $value, order: Ordering) -> $value;)+ }
    };
}

macro_rules! integers {
    ($($name:ident $value:ty),+) => {$(
        atomic!($name, $value, |value| Some(Value::Number(value as i128)));

        impl $name {
            updates!($value: fetch_add fetch_sub fetch_max fetch_min);
            updates!($value: fetch_and fetch_nand fetch_or fetch_xor);
        }
    )+};
}

integers!(AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicIsize isize);
integers!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicUsize usize);
#[cfg(target_has_atomic = "64")]
integers!(AtomicI64 i64, AtomicU64 u64);

// An address would make two reports of one seed differ.
atomic!(AtomicPtr<T>, *mut T, |_| None);
atomic!(AtomicBool, bool, |value| Some(Value::Flag(value)));

impl AtomicBool {
    updates!(bool: fetch_and fetch_nand fetch_or fetch_xor);
    operations! { Write fetch_not(order: Ordering) -> bool; }
}

impl<T> fmt::Pointer for AtomicPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// `AtomicBool::new(false)`.
#[allow(clippy::declare_interior_mutable_const)]
#[deprecated = "use `new`"]
pub const ATOMIC_BOOL_INIT: AtomicBool = AtomicBool::new(false);

/// `AtomicIsize::new(0)`.
#[allow(clippy::declare_interior_mutable_const)]
#[deprecated = "use `new`"]
pub const ATOMIC_ISIZE_INIT: AtomicIsize = AtomicIsize::new(0);

/// `AtomicUsize::new(0)`.
#[allow(clippy::declare_interior_mutable_const)]
#[deprecated = "use `new`"]
pub const ATOMIC_USIZE_INIT: AtomicUsize = AtomicUsize::new(0);
