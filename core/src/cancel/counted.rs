//! What a reference-counted source and its tokens share.

use super::flag::Flag;

/// Without `std` there is no lock to keep listeners under, so it is only a flag.
#[derive(Default)]
pub(super) struct Source {
    pub(super) flag: Flag,
}

impl Source {
    pub(super) fn cancel(&self) {
        self.flag.cancel();
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.flag.is_cancelled()
    }
}
