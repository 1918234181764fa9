//! Makes a failing program smaller. Taking something out of a program never lets it deadlock.

use millpond::Priority;

use crate::program::{Op, Program};
use crate::{Failure, attempt};

/// How many schedules a smaller program gets to fail in the same way.
const SCHEDULES: u64 = 6;

pub fn shrink(mut program: Program, mut failure: Failure) -> Failure {
    let mut try_to = |program: &mut Program, change: &dyn Fn(&mut Program)| {
        let mut smaller = program.clone();
        change(&mut smaller);
        let seeds = (program.seed..).take(if smaller == *program {
            0
        } else {
            SCHEDULES as _
        });
        let mut failures = seeds.filter_map(|seed| Some((seed, attempt(&smaller, seed).err()?)));
        if let Some((seed, next)) = failures.find(|(_, it)| it.rule == failure.rule) {
            (*program, failure) = (Program { seed, ..smaller }, next);
        }
    };
    for id in (0..program.tasks.len()).chain(0..program.tasks.len()) {
        if !program.reachable().contains(&id) {
            continue;
        }
        for index in (0..program.tasks[id].body.len()).rev() {
            try_to(&mut program, &|it| {
                let body = &mut it.tasks[id].body;
                if let Op::Blocking(inner) = body.remove(index) {
                    body.splice(index..index, inner);
                }
            });
        }
        try_to(&mut program, &|it| {
            let task = &mut it.tasks[id];
            (task.deadline, task.budget, task.token, task.panics) = (None, None, None, false);
            (task.priority, task.allow_after_stop) = (Priority::Normal, false);
        });
    }
    try_to(&mut program, &|it| it.setup.spurious_wakes = false);
    try_to(&mut program, &|it| it.setup.overtake_after = None);
    try_to(&mut program, &|it| it.setup.refused_threads = 0..0);
    try_to(&mut program, &|it| it.setup.spares = None);
    failure
}
