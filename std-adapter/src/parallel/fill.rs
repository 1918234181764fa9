//! A `Vec` that several threads fill in place, a part each.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};

use super::chunks::Items;

/// Makes a `Vec` of `len` values. `fill` is given one empty part to cut up, and must return the pieces
/// full.
pub(super) fn in_parts<T, E>(
    len: usize,
    fill: impl for<'a> FnOnce(Part<'a, T>) -> Result<Vec<Part<'a, T>>, E>,
) -> Result<Vec<T>, E> {
    let mut values = Vec::with_capacity(len);
    let slots = &mut values.spare_capacity_mut()[..len];
    let parts = fill(Part { slots, filled: 0 })?;
    assert_eq!(parts.iter().map(|part| part.filled).sum::<usize>(), len);
    parts.into_iter().for_each(mem::forget);
    // SAFETY: `fill` works for any lifetime, so the parts it returns are pieces of this one, which
    // do not overlap. Between them they held `len` values, and have now given those up.
    unsafe { values.set_len(len) };
    Ok(values)
}

/// Owns the values in its first `filled` slots.
pub(super) struct Part<'a, T> {
    slots: &'a mut [MaybeUninit<T>],
    filled: usize,
}

impl<T> Part<'_, T> {
    #[inline]
    pub(super) fn fill(mut self, values: impl Iterator<Item = T>) -> Self {
        for (slot, value) in self.slots[self.filled..].iter_mut().zip(values) {
            slot.write(value);
            self.filled += 1;
        }
        self
    }
}

impl<T: Send> Items for Part<'_, T> {
    fn len(&self) -> usize {
        self.slots.len()
    }

    fn take_front(&mut self, len: usize) -> Self {
        assert_eq!(self.filled, 0);
        let slots = self.slots.take_front(len);
        Self { slots, filled: 0 }
    }
}

impl<T> Drop for Part<'_, T> {
    fn drop(&mut self) {
        let values = &raw mut self.slots[..self.filled] as *mut [T];
        // SAFETY: those slots have been written, and nothing else owns their values.
        unsafe { values.drop_in_place() };
    }
}
