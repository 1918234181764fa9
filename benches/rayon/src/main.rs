//! Times rayon on whichever core it was built with. `run` starts it, and compares what it prints: for
//! each row the contender, the name, the median in microseconds, and a digest of the output.

mod loops;
mod programs;
mod race;

use millpond::ThreadPool;

use crate::race::Race;

fn main() {
    let mut args = std::env::args().skip(1);
    let contender = args.next().unwrap_or_default();
    let pool = match contender.as_str() {
        "rayon" | "patched" => None,
        "millpond-pool" => Some(ThreadPool::new(0)),
        _ => panic!("the first argument is rayon, patched or millpond-pool"),
    };
    if let Some(pool) = &pool {
        pool.spawner().set_global().expect("nothing has run yet");
    }
    let is_patched = rayon::scope(|_| millpond::this_worker::inside());
    assert_eq!(
        is_patched,
        contender != "rayon",
        "built with the wrong core"
    );

    let race = Race {
        contender,
        filters: args.collect(),
    };
    programs::run(&race);
    loops::run(&race);
    loops::urgent_wait(&race, pool.as_ref());
}
