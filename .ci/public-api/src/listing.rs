//! One item a line, with the members of an `impl` indented under it.

use std::collections::{BTreeSet, HashSet};

use public_api::{Builder, PublicApi};

const THREAD_TRAITS: [&str; 2] = ["core::marker::Send", "core::marker::Sync"];
const OTHER_AUTO_TRAITS: [&str; 3] = [
    "core::marker::Unpin",
    "core::panic::unwind_safe::RefUnwindSafe",
    "core::panic::unwind_safe::UnwindSafe",
];
/// Stable code cannot name these.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze", "core::marker::UnsafeUnpin"];

/// Lists the first crate. The others give the public paths of the types that it takes from them.
pub fn list(rustdoc_files: &[&str]) -> public_api::Result<String> {
    let read = |file| {
        Builder::from_rustdoc_json(file)
            .omit_blanket_impls(true)
            .build()
    };
    let apis = rustdoc_files
        .iter()
        .map(read)
        .collect::<Result<Vec<_>, _>>()?;
    let public_paths = BTreeSet::from_iter(apis.iter().flat_map(declared_types));

    let (mut listing, mut impls) = (String::new(), HashSet::new());
    for item in apis[0].items() {
        let mut line = item.to_string();
        if line.contains("pub struct ") {
            // Whether private fields have names is private too.
            line = line.replace("(_)", "");
        }
        line = with_public_paths(&line, &public_paths);
        if line.starts_with("impl") || line.starts_with("unsafe impl") {
            impls.insert(item.id());
            let Some(header) = impl_header(&line) else {
                continue;
            };
            line = header;
        } else if item.parent_id().is_some_and(|id| impls.contains(&id)) {
            listing += "    ";
        }
        listing += &line;
        listing += "\n";
    }
    Ok(listing)
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

fn declared_types(api: &PublicApi) -> impl Iterator<Item = String> {
    api.items().filter_map(|item| {
        let line = item.to_string();
        let keywords = [" struct ", " enum ", " union ", " trait ", " type "];
        let (_, rest) = keywords
            .iter()
            .find_map(|keyword| line.split_once(keyword))?;
        // For an associated type, this is the type that has it.
        up_to_type(rest).map(str::to_owned)
    })
}

/// The path as far as its first capitalised segment.
fn up_to_type(path: &str) -> Option<&str> {
    let start = path.find(char::is_uppercase)?;
    let end = path[start..].find(|c: char| !c.is_alphanumeric() && c != '_');
    Some(&path[..end.map_or(path.len(), |end| start + end)])
}

/// Rustdoc names a type by where it is defined. One that has no public path becomes `_`.
fn with_public_paths(line: &str, public_paths: &BTreeSet<String>) -> String {
    let declares_itself = ["pub use ", "pub const millpond", "pub static "]
        .iter()
        .any(|start| line.starts_with(start));
    let rename = |(index, word): (usize, &str)| {
        let ours = word.starts_with("millpond") && !(declares_itself && index == 2);
        let Some(path) = up_to_type(word).filter(|path| ours && !public_paths.contains(*path))
        else {
            return word.to_owned();
        };
        let ends = |path: &str| {
            let (first, last) = (path.split("::").next(), path.rsplit("::").next());
            [first, last].map(|end| end.map(str::to_owned))
        };
        let public = public_paths
            .iter()
            .find(|public| ends(public) == ends(path));
        word.replacen(path, public.map_or("_", String::as_str), 1)
    };
    line.split_inclusive(|c| !is_in_path(c))
        .enumerate()
        .map(rename)
        .collect()
}

/// An `impl` line with only the conditions that bind a user, or `None` if it promises nothing.
fn impl_header(line: &str) -> Option<String> {
    let (head, conditions) = split_conditions(line);
    let implements = |traits: &[&str]| {
        traits
            .iter()
            .any(|name| head.contains(&format!(" {name} for ")))
    };
    if head.contains(" !") || implements(&UNSTABLE_TRAITS) {
        return None;
    }
    let auto = implements(&THREAD_TRAITS) || implements(&OTHER_AUTO_TRAITS);
    let binds_user = |condition: &&String| {
        let (subject, bound) = condition.split_once(": ").unwrap_or_default();
        // Derives and the compiler write a condition for the type of each private field.
        let is_parameter = head.split(" for ").next().is_some_and(|generics| {
            generics
                .split([' ', '<', '>', ','])
                .any(|word| word.trim_end_matches(':') == subject)
        });
        let is_associated = subject.starts_with('<');
        if auto {
            (is_parameter && OTHER_AUTO_TRAITS.contains(&bound))
                || ((is_parameter || is_associated) && THREAD_TRAITS.contains(&bound))
        } else {
            is_parameter || is_associated
        }
    };
    let kept = Vec::from_iter(conditions.iter().filter(binds_user).map(String::as_str));
    Some(if kept.is_empty() {
        head.to_owned()
    } else {
        format!("{head} where {}", kept.join(", "))
    })
}

/// Splits off a `where` clause, as conditions of one bound each.
fn split_conditions(line: &str) -> (&str, BTreeSet<String>) {
    let (head, clause) = line.split_once(" where ").unwrap_or((line, ""));
    let mut conditions = BTreeSet::new();
    for predicate in split_outside_brackets(clause, ',') {
        if let Some((subject, bounds)) = predicate.split_once(": ") {
            conditions.extend(
                split_outside_brackets(bounds, '+').map(|bound| format!("{subject}: {bound}")),
            );
        }
    }
    (head, conditions)
}

fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut depth, mut previous) = (0, ' ');
    let at_separator = move |c| {
        match c {
            '<' | '(' | '[' => depth += 1,
            '>' if previous == '-' => {}
            '>' | ')' | ']' => depth -= 1,
            _ => {}
        }
        previous = c;
        c == separator && depth == 0
    };
    text.split(at_separator).map(str::trim)
}
