//! Each library of parallel loops behind the same few calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub trait Body: Fn(&u64) -> u64 + Copy + Send + Sync + 'static {}
impl<F: Fn(&u64) -> u64 + Copy + Send + Sync + 'static> Body for F {}

pub trait Looper: Sized {
    fn each(&mut self, len: usize, f: impl Fn(usize) + Sync + Send);
    fn map(&mut self, items: &[u64], f: impl Body) -> Vec<u64>;
    fn sum(&mut self, items: &[u64], f: impl Body) -> u64;

    /// Calls `f` on a worker, where the library lets a worker start a loop.
    fn on_worker(&mut self, f: impl FnOnce(&mut Self) -> f64 + Send) -> f64 {
        f(self)
    }
}

impl Looper for Arc<millpond::ThreadPool> {
    fn each(&mut self, len: usize, f: impl Fn(usize) + Sync + Send) {
        self.parallel_for(0..len, f).unwrap();
    }

    fn map(&mut self, items: &[u64], f: impl Body) -> Vec<u64> {
        self.parallel_map(items, f).unwrap()
    }

    fn sum(&mut self, items: &[u64], f: impl Body) -> u64 {
        self.parallel_reduce(items, 0, f, |a, b| a + b).unwrap()
    }

    fn on_worker(&mut self, f: impl FnOnce(&mut Self) -> f64 + Send) -> f64 {
        self.clone().install(|| f(self))
    }
}

mod on_rayon {
    use rayon::prelude::*;

    use super::{Arc, Body, Looper};

    impl Looper for Arc<rayon::ThreadPool> {
        fn each(&mut self, len: usize, f: impl Fn(usize) + Sync + Send) {
            self.install(|| (0..len).into_par_iter().for_each(f));
        }

        fn map(&mut self, items: &[u64], f: impl Body) -> Vec<u64> {
            self.install(|| items.par_iter().map(f).collect())
        }

        fn sum(&mut self, items: &[u64], f: impl Body) -> u64 {
            self.install(|| items.par_iter().map(f).sum())
        }

        fn on_worker(&mut self, f: impl FnOnce(&mut Self) -> f64 + Send) -> f64 {
            self.clone().install(|| f(self))
        }
    }
}

/// Micropool runs paralight's iterators, of an older version, on threads of its own.
macro_rules! looper {
    ($Pool:ty, |$pool:ident| $threads:expr) => {
        impl Looper for $Pool {
            fn each(&mut self, len: usize, f: impl Fn(usize) + Sync + Send) {
                let $pool = self;
                (0..len)
                    .into_par_iter()
                    .with_thread_pool($threads)
                    .for_each(f);
            }

            fn map(&mut self, items: &[u64], f: impl Body) -> Vec<u64> {
                let ($pool, mut values) = (self, vec![0; items.len()]);
                let pairs = (values.par_iter_mut(), items.par_iter()).zip_eq();
                pairs
                    .with_thread_pool($threads)
                    .for_each(|(value, item)| *value = f(item));
                values
            }

            fn sum(&mut self, items: &[u64], f: impl Body) -> u64 {
                let $pool = self;
                items.par_iter().with_thread_pool($threads).map(f).sum()
            }
        }
    };
}

mod on_paralight {
    use paralight::prelude::*;

    use super::{Body, Looper};

    looper!(ThreadPool, |pool| pool);
}

mod on_micropool {
    use micropool::iter::*;

    use super::{Body, Looper};

    looper!(micropool::ThreadPool, |pool| pool.split_by_threads());
}

impl Looper for forkunion::ThreadPool {
    fn each(&mut self, len: usize, f: impl Fn(usize) + Sync + Send) {
        self.for_slices(len, |slice, len| {
            (slice.task_index..slice.task_index + len).for_each(&f);
        });
    }

    fn map(&mut self, items: &[u64], f: impl Body) -> Vec<u64> {
        let mut values = vec![0; items.len()];
        let start = values.as_ptr().addr();
        self.for_slices_mut(&mut values, |_, slice| {
            let first = (slice.as_ptr().addr() - start) / size_of::<u64>();
            slice
                .iter_mut()
                .zip(&items[first..])
                .for_each(|(value, item)| *value = f(item));
        });
        values
    }

    fn sum(&mut self, items: &[u64], f: impl Body) -> u64 {
        let sum = AtomicU64::new(0);
        self.for_slices(items.len(), |slice, len| {
            sum.fetch_add(
                items[slice.task_index..][..len].iter().map(f).sum(),
                Relaxed,
            );
        });
        sum.into_inner()
    }
}
