//! Room for closures, fixed at compile time.

use crate::task::Limits;

/// The layout of a closure of `BYTES` bytes.
#[repr(C, align(8))]
pub(super) struct Closure<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Closure<BYTES> {
    /// Fails the build unless an `F` fits.
    pub(super) fn assert_fits<F>() {
        const {
            assert!(
                size_of::<F>() <= BYTES,
                "this closure is too large to store inline: capture less, or raise CLOSURE_BYTES"
            );
            assert!(
                align_of::<F>() <= align_of::<Self>(),
                "this closure is too strictly aligned to store inline: the most is 8 bytes"
            );
        }
    }
}

/// What a task may need beside its closure: limits, a reference to its result slot, and up to a
/// word that aligns them.
const EXTRAS: usize = size_of::<Limits>() + 2 * size_of::<usize>();

/// Room for the largest task. It is all bytes, since a move need not copy padding.
#[repr(C)]
pub(super) struct Buffer<const BYTES: usize>([u8; BYTES], [u8; EXTRAS]);
