//! What is refused before anything runs.

use std::path::Path;

use millpond_job_runner::{Action, Plan};

use crate::step;

fn parse(text: &str) -> anyhow::Result<Plan> {
    Plan::parse(text, Path::new(""))
}

fn refusal(steps: &[String]) -> String {
    format!("{:#}", parse(&steps.concat()).unwrap_err())
}

fn needing(name: &str, need: &str) -> String {
    step(name, "hash", &format!("needs = ['{need}']"))
}

#[test]
fn a_missing_step_is_named() {
    let error = refusal(&[needing("a", "b")]);
    assert_eq!(error, r#"step "a" needs "b", which is no step"#);
}

#[test]
fn a_cycle_is_named_without_the_steps_that_lead_to_it() {
    let error = refusal(&[needing("a", "b"), needing("b", "c"), needing("c", "b")]);
    assert_eq!(
        error,
        r#"steps wait for each other: "b" needs "c" needs "b""#
    );
    assert!(refusal(&[needing("a", "a")]).ends_with(r#": "a" needs "a""#));
    let reader = step("b", "hash", "").replace("b.in", "./a.out");
    let error = refusal(&[step("a", "hash", "").replace("a.in", "b.out"), reader]);
    assert!(error.ends_with(r#""a" reads the output of "b" reads the output of "a""#));
}

#[test]
fn a_clash_or_a_bad_value_is_named() {
    let a = || step("a", "copy", "");
    let writing = |to| step("b", "copy", "").replace("b.out", to);
    for (steps, expected) in [
        (vec![], "there is no [[step]]"),
        (vec![a(), a()], r#"two steps are named "a""#),
        (vec![a(), writing("./a.out")], r#""a" and "b" both write"#),
        (vec![writing("b.in")], r#""b" overwrites its input"#),
        (vec![writing("")], r#"to = "": it names no file"#),
        (vec![writing("out/")], r#"to = "out/": it names no file"#),
        (vec![writing("out/.")], "it names no file"),
        (vec![writing("~/b")], "`~` is not expanded"),
        (vec![writing("$HOME/b")], "`$` is not expanded"),
        (vec![a(), writing("a.out/b")], r#""b" needs a folder"#),
        (vec![step("a", "copy", "backoff = '5M'")], "ambiguous"),
        (vec![step(" ", "copy", "")], "an empty name"),
        (vec![step("a", "zip", "")], r#""zip" is not one of"#),
        (vec![step("a", "copy", "need = []")], "unknown field `need`"),
        (vec![step("a", "copy", "retries = -1")], "line 6"),
        (vec![step("a", "copy", "backoff = '5'")], "unit"),
        (vec!["max_copies = 0\n".into(), a()], "nonzero"),
    ] {
        let error = refusal(&steps);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_file_may_be_saved_by_windows_and_an_action_typed_in_any_case() {
    let text = format!(
        "\u{feff}{}",
        step("größe", " Copy", "").replace('\n', "\r\n")
    );
    let plan = parse(&text).unwrap();
    let step = &plan.steps()[0];
    assert_eq!((&*step.name, step.action), ("größe", Action::Copy));
}

#[test]
fn a_name_is_shown_as_it_was_typed_but_on_one_line() {
    let error = refusal(&[step("स्थिति e\u{301}", "hash", r#"needs = ["a\nb"]"#)]);
    assert_eq!(
        error,
        "step \"स्थिति e\u{301}\" needs \"a\\nb\", which is no step"
    );
}
