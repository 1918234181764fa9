//! A reference that starts empty, so that nothing links its target unless something sets it.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr;

use super::atomic::AtomicPtr;
use super::atomic::Ordering::{Acquire, Release};
use super::const_fn;

/// An atomic `Option<&'static T>`, of which the first value stands unless two race.
pub(crate) struct OnceRef<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> OnceRef<T> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self::starting_as(None)
        }
    }

    const_fn! {
        pub(crate) fn starting_as(value: Option<&'static T>) -> Self {
            let pointer = match value {
                Some(value) => ptr::from_ref(value).cast_mut(),
                None => ptr::null_mut(),
            };
            Self(AtomicPtr::new(pointer), PhantomData)
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from a `&'static T` by a store that this acquires.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub(crate) fn set(&self, value: &'static T) {
        if self.get().is_none() {
            self.0.store(ptr::from_ref(value).cast_mut(), Release);
        }
    }
}
