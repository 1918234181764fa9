//! Joins, loops, pipelines and scopes, in a pool that is watched, resized, cleared and stopped meanwhile.

use std::thread;

use millpond::{PipelineError, Priority, Spawner, TaskError, TaskOptions, ThreadPool};

use crate::elastic;

/// Ends with the pool shut down.
pub fn split_work(pool: &ThreadPool) {
    let capped = pool.group().max_running(2).build().unwrap();
    let weighted = pool.group().weight(2).build().unwrap();
    let options = TaskOptions::new().label("split").priority(Priority::High);
    let spawners = [pool.with(options), capped.spawner(), weighted.spawner()];
    thread::scope(|scope| {
        let clients = spawners.map(|it| scope.spawn(move || (0..4).for_each(|_| split(&it))));
        elastic::resize(pool);
        assert!(
            pool.running()
                .iter()
                .all(|task| task.label.is_none_or(|it| it == "split"))
        );
        match fastrand::u8(0..4) {
            0 => _ = pool.clear(),
            1 => pool.stop(),
            _ => {}
        }
        clients.into_iter().for_each(|it| it.join().unwrap());
    });
    pool.shutdown();
    let m = pool.metrics();
    let ended = m.completed + m.cancelled + m.evicted + m.rejected;
    assert_eq!((m.submitted, m.pending, m.active), (ended, 0, 0), "{m:?}");
}

/// Counts to a random number in one of the ways, which must give that number or say why not.
fn split(spawner: &Spawner) {
    let levels = fastrand::u32(0..8);
    let (items, mut sunk) = (vec![levels; fastrand::usize(0..40)], 0);
    let tree = |&levels: &u32| leaves(levels);
    let counted = match fastrand::u8(0..4) {
        0 => Ok(spawner.join(|| items.iter().map(tree).sum(), || ()).0),
        1 => spawner.parallel_reduce(&items, 0, tree, |a, b| a + b),
        2 => {
            let sum = spawner.scope(|scope| {
                let handles = Vec::from_iter(items.iter().map(|it| scope.submit(|| tree(it))));
                handles.into_iter().map(|it| it.join()).sum()
            });
            sum.and_then(|sum| sum)
        }
        _ => {
            let sink = |count| {
                sunk += count;
                Ok::<_, ()>(())
            };
            match spawner.pipeline(&items).run(tree, sink) {
                Err(PipelineError::Task(error)) => Err(error),
                _ => Ok(sunk),
            }
        }
    };
    match counted {
        Ok(count) => assert_eq!(count, items.len() << levels),
        Err(error) => assert!(matches!(error, TaskError::Cancelled | TaskError::Evicted)),
    }
}

fn leaves(levels: u32) -> usize {
    if levels == 0 {
        match fastrand::u16(0..1024) {
            0 => millpond::blocking(thread::yield_now),
            1..32 => thread::yield_now(),
            _ => {}
        }
        return 1;
    }
    let (left, right) = millpond::join(|| leaves(levels - 1), || leaves(levels - 1));
    left + right
}
