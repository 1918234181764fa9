//! A scope outlives its tasks, and hides no failure of theirs.

use crate::journal::{Journal, ScopeRecord, Verdict, ensure};
use crate::outcomes::Ending;
use crate::program::Program;

/// `endings` holds those that each task may have had.
pub fn check(program: &Program, journal: &Journal, endings: &[Vec<Ending>]) -> Verdict {
    for (id, (scope, record)) in program.scopes.iter().zip(&journal.scopes).enumerate() {
        let Some(ScopeRecord { wait, ending }) = *record else {
            continue;
        };
        let mut tasks = journal.tasks[scope.tasks.clone()].iter();
        ensure!(
            tasks.all(|task| task.drops[0] < wait.to),
            "scope {id} returned before its closures were dropped"
        );
        let endings = &endings[scope.tasks.clone()];
        let some_task = |ending| endings.iter().any(|its| its.contains(&ending));
        let truthful = if some_task(Ending::Panicked) {
            ending == Ending::Panicked
        } else if scope.cancel_after.is_some() {
            ending == Ending::Cancelled
        } else if ending == Ending::Completed {
            endings.iter().all(|its| *its == [Ending::Completed])
        } else {
            some_task(ending)
        };
        ensure!(truthful, "scope {id} gave {ending:?} for {endings:?}");
    }
    Ok(())
}
