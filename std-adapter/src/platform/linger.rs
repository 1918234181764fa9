//! A short spin before sleeping, kept up only while it pays.

pub(super) fn linger(mut ready: impl FnMut() -> bool) -> bool {
    (0..200).any(|_| {
        std::hint::spin_loop();
        ready()
    })
}
