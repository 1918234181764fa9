//! The names that `top`, `perf` and debuggers show.
#![cfg(all(target_os = "linux", not(miri)))]

use std::{fs, thread};

use millpond::ThreadPool;
use millpond_tests::{watchdog, worker};

#[test]
fn the_kernels_name_for_a_worker_ends_with_its_number() {
    let _watchdog = watchdog();
    for (name, number, in_kernel) in [
        ("short", 1, "short-1"),
        ("thirteen-long", 9, "thirteen-long-9"),
        ("thirteen-long", 10, "thirteen-lon-10"),
        ("thumbnail-renderer", 2, "thumbnail-ren-2"),
        ("обработчик", 3, "обрабо-3"),
    ] {
        let builder = ThreadPool::builder().thread_count(10).thread_name(name);
        let pool = builder.build().unwrap();
        let names = pool.submit_with(worker(number), || {
            let comm = fs::read("/proc/thread-self/comm").unwrap();
            let comm = String::from_utf8_lossy(&comm).trim_end().to_owned();
            (comm, thread::current().name().unwrap().to_owned())
        });
        let expected = (in_kernel.to_owned(), format!("{name}-{number}"));
        assert_eq!(names.join(), Ok(expected));
    }
}
