//! A `Vec` that several threads fill in place, a part each.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::slice::ChunksMut;

/// Makes a `Vec` of `len` values. `fill` is given its parts, and must return them all, full.
pub(super) fn in_parts<T, E>(
    len: usize,
    part_len: usize,
    fill: impl for<'a> FnOnce(Parts<'a, T>) -> Result<Vec<Part<'a, T>>, E>,
) -> Result<Vec<T>, E> {
    let mut values = Vec::with_capacity(len);
    let slots = &mut values.spare_capacity_mut()[..len];
    let parts = fill(Parts(slots.chunks_mut(part_len)))?;
    assert_eq!(parts.iter().map(|part| part.filled).sum::<usize>(), len);
    parts.into_iter().for_each(mem::forget);
    // SAFETY: `fill` works for any lifetime, so the parts it returns are these, which do not
    // overlap. Between them they held `len` values, and have now given those up.
    unsafe { values.set_len(len) };
    Ok(values)
}

/// The empty parts, in order.
pub(super) struct Parts<'a, T>(ChunksMut<'a, MaybeUninit<T>>);

impl<'a, T> Iterator for Parts<'a, T> {
    type Item = Part<'a, T>;

    fn next(&mut self) -> Option<Part<'a, T>> {
        self.0.next().map(|slots| Part { slots, filled: 0 })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> ExactSizeIterator for Parts<'_, T> {}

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

impl<T> Drop for Part<'_, T> {
    fn drop(&mut self) {
        let values = &raw mut self.slots[..self.filled] as *mut [T];
        // SAFETY: those slots have been written, and nothing else owns their values.
        unsafe { values.drop_in_place() };
    }
}
