//! A closure of any type, for the peers, which carry only one.
#![allow(unsafe_code)]

use core::mem::MaybeUninit;

type Closure = MaybeUninit<[u32; 4]>;

#[repr(C)]
pub struct Item {
    call: unsafe fn(&Closure),
    closure: Closure,
}

impl Item {
    #[inline(always)]
    pub fn new<F: FnOnce() + Send + 'static>(task: F) -> Self {
        const { assert!(size_of::<F>() <= 16 && align_of::<F>() <= 4) };
        let mut item = Self {
            // SAFETY: it is called once, on the `F` that is written below.
            call: |closure| unsafe { closure.as_ptr().cast::<F>().read()() },
            closure: Closure::uninit(),
        };
        // SAFETY: `F` fits, as asserted.
        unsafe { item.closure.as_mut_ptr().cast::<F>().write(task) };
        item
    }

    /// Takes a reference, which spares the peers a copy.
    ///
    /// # Safety
    ///
    /// Neither this item nor a copy of it is run again.
    #[inline(always)]
    pub unsafe fn run(&self) {
        // SAFETY: `new` made the function for this closure, which the caller gives up.
        unsafe { (self.call)(&self.closure) }
    }
}
