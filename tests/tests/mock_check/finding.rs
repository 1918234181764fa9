//! Every bug of the corpus is found, and no fixed twin is blamed.

use millpond::mock::Runner;

use crate::corpus::{PROGRAMS, STALLS, Twin};

/// The numbers of the lines in the function `name` that a report must give.
fn marked_lines(name: &str) -> Vec<usize> {
    let lines = (1..).zip(include_str!("corpus.rs").lines());
    let body = lines.skip_while(|(_, line)| !line.starts_with(&format!("fn {name}(")));
    let body = body.take_while(|&(_, line)| line != "}");
    let marked = body.filter(|(_, line)| line.ends_with("// !"));
    marked.map(|(number, _)| number).collect()
}

#[test]
fn every_bug_is_found_and_its_lines_are_named() {
    for &(name, program) in PROGRAMS {
        let runner = Runner::new().stalls(STALLS);
        let found = runner.try_check(0..1000, move || program(Twin::Buggy));
        let failure = found.expect_err(name);
        let report = failure.to_string();
        println!("--- {name}\n{report}");
        assert!(failure.preemptions() <= 2, "{name}");
        assert!(!report.contains("std-adapter"), "{name}");

        let places = report.split("corpus.rs:").skip(1);
        let named =
            places.filter_map(|it| it.split(|c: char| !c.is_numeric()).next()?.parse().ok());
        let (named, marked) = (Vec::from_iter(named), marked_lines(name));
        assert!(!marked.is_empty(), "{name} marks no line");
        for line in marked {
            assert!(named.contains(&line), "{name}: line {line} is not named");
        }
    }
}

/// `MILLPOND_SCALE=100` makes it 10,000 seeds.
#[test]
fn no_fixed_twin_fails() {
    let scale: u64 = std::env::var("MILLPOND_SCALE").map_or(1, |it| it.parse().unwrap());
    for &(_, program) in PROGRAMS {
        let runner = Runner::new().stalls(STALLS).spurious_wakes(true);
        runner.check(0..100 * scale, move || program(Twin::Fixed));
    }
}
