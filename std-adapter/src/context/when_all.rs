//! Awaiting many futures at once.

/// Drives `futures` together, waits for every one, and gives their outputs in input order.
///
/// The iterator is consumed by this call, not by the first poll. A failure is an output like any
/// other, and stops nothing. No futures give an empty list. It works on any executor.
///
/// ```
/// use millpond::{IoContext, when_all};
///
/// let context = IoContext::new();
/// let jobs = (1..=3).map(|n| context.cpu_pool().submit(move || n * n));
/// assert_eq!(context.block_on(when_all(jobs)), [Ok(1), Ok(4), Ok(9)]);
/// ```
#[doc(alias = "join_all")]
pub fn when_all<F: Future>(
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Vec<F::Output>> {
    futures_util::future::join_all(futures)
}
