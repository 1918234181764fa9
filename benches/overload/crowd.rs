//! What a great many groups cost, in memory and in time for each task.

use millpond::{Group, GroupBuilder};

use crate::contenders::{Millpond, Pool};
use crate::figures::{cell, quantile};
use crate::load::Hold;
use crate::{heap, tally};

const FEW: usize = 100;
const MANY: usize = 100_000;
/// The same for few groups as for many, so that only their number differs.
const TASKS: u64 = 2 * MANY as u64;

type Terms = fn(GroupBuilder) -> GroupBuilder;

pub fn report(workers: usize, rounds: usize) {
    println!(
        "\n| 100,000 groups | Bytes each: idle | With a task | Idle again \
         | ns/task: 100 groups | 100,000 | Ratio |"
    );
    println!("|---|{}", "--:|".repeat(6));
    let kinds: [(_, Terms); 2] = [
        ("weighted", |group| group.weight(1)),
        ("serial lanes", |group| group.max_running(1)),
    ];
    for (name, terms) in kinds {
        let (few, many) = (Millpond::start(workers), Millpond::start(workers));
        let few_groups = groups(&few, FEW, terms);
        let (idle, many_groups) = heap::growth(|| groups(&many, MANY, terms));
        let [queued, drained] = growth_when_busy(&many, &many_groups);
        let bytes = [idle, idle + queued, idle + queued + drained];

        cost(&few, &few_groups); // A warm-up, as the others have had.
        let round = |_| {
            let (few, many) = (cost(&few, &few_groups), cost(&many, &many_groups));
            [few, many, many / few]
        };
        let readings: Vec<_> = (0..rounds).map(round).collect();
        let median = |of: usize| quantile(&Vec::from_iter(readings.iter().map(|r| r[of])), 0.5);

        let figures = [
            bytes.map(|all| all as f64 / MANY as f64),
            [0, 1, 2].map(median),
        ];
        let cells: Vec<_> = figures.concat().into_iter().map(Some).map(cell).collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
}

fn groups(Millpond(pool): &Millpond, count: usize, terms: Terms) -> Vec<Group> {
    let group = |_| terms(pool.group()).build().unwrap();
    (0..count).map(group).collect()
}

/// The heap's growth from queueing a task in every group, and then from running them.
fn growth_when_busy(pool: &Millpond, groups: &[Group]) -> [isize; 2] {
    let hold = Hold::workers(pool, pool.0.thread_count());
    let (queued, ()) = heap::growth(|| groups.iter().for_each(|group| group.post(|| ()).unwrap()));
    let (drained, ()) = heap::growth(|| {
        hold.release();
        pool.0.wait_idle().unwrap();
        // A pool keeps a burst's memory for a moment.
        std::thread::sleep(std::time::Duration::from_secs(1));
    });
    [queued, drained]
}

/// Times dealing tasks round `groups` behind held workers, so that all are busy, and draining them.
fn cost(pool: &Millpond, groups: &[Group]) -> f64 {
    let hold = Hold::workers(pool, pool.0.thread_count());
    tally::time(TASKS, || {
        for (n, group) in (1..TASKS + 1).zip(groups.iter().cycle()) {
            group.post(move || tally::record(n)).unwrap();
        }
        hold.release();
    })
}
