//! Finds what a listing has lost since a release.

use std::collections::BTreeSet;

use crate::listing::split_conditions;

/// An item, with the `impl` that it is in or that it is.
struct Entry<'a> {
    head: &'a str,
    conditions: BTreeSet<String>,
    member: &'a str,
}

fn entries(listing: &str) -> impl Iterator<Item = Entry<'_>> {
    let mut owner = "";
    listing.lines().map(move |line| {
        let member = line.strip_prefix("    ").unwrap_or_else(|| {
            owner = line;
            ""
        });
        let (head, conditions) = split_conditions(owner);
        Entry {
            head,
            conditions,
            member,
        }
    })
}

/// The released items that are gone, or that have gained a condition. Losing one breaks nobody.
pub fn lost(released: &str, current: &str) -> Vec<String> {
    let current = Vec::from_iter(entries(current));
    let is_kept = |old: &Entry<'_>| {
        current.iter().any(|new| {
            (new.head, new.member) == (old.head, old.member)
                && new.conditions.is_subset(&old.conditions)
        })
    };
    let lines = released.lines().zip(entries(released));
    lines
        .filter(|(_, old)| !is_kept(old))
        .map(|(line, _)| line.trim().to_owned())
        .collect()
}
