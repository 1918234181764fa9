//! Counts primes on a CPU pool while the context's own thread stays free to report progress.

use millpond::{IoContext, TaskError, when_all};

fn count_primes_below(limit: u32) -> usize {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (2..limit).filter(is_prime).count()
}

fn main() -> Result<(), TaskError> {
    let context = IoContext::new();

    let tasks = [1_000_000, 100_000, 10_000].map(|limit| {
        let handle = context.handle();
        context.spawn(async move {
            let job = handle.cpu_pool().submit(move || count_primes_below(limit));
            let primes = job.await?;
            println!("{primes} primes below {limit}");
            Ok::<_, TaskError>(primes)
        })
    });
    context.post(|| println!("the jobs are queued, and this thread is free"))?;

    let counts = context.block_on(when_all(tasks));
    let counts: Result<Vec<_>, _> = counts.into_iter().map(|count| count?).collect();
    println!("in the order asked for: {:?}", counts?);
    Ok(())
}
