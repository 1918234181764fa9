//! The results as Markdown, a row at a time.

use std::num::NonZeroUsize;

use crate::contenders::Contender;
use crate::figures::cell;
use crate::race::Standings;

pub fn print_header(cores: usize, rounds: NonZeroUsize) {
    println!("{cores} cores, {rounds} rounds. Figures are medians, and lower is better.");
    println!("A ratio is the best peer's figure over Millpond's, taken round by round.\n");
    let names = Contender::ALL.map(Contender::name).join(" | ");
    println!("| Workload | Unit | {names} | Ratio | Floor |");
    println!("|---|---|{}--:|---|", "--:|".repeat(Contender::ALL.len()));
}

pub fn print_row(standings: &Standings) {
    let Standings { row, .. } = standings;
    let figures = Contender::ALL.map(|contender| cell(standings.figure(contender)));
    let ratio = standings.best_peer().and_then(|peer| standings.ratio(peer));
    println!(
        "| {} | {} | {} | {} | {} |",
        row.name,
        row.unit,
        figures.join(" | "),
        cell(ratio),
        verdict(standings).unwrap_or_default(),
    );
}

fn verdict(standings: &Standings) -> Option<String> {
    let floor = standings.row.floor?;
    let ratio = standings.ratio(floor.against.or(standings.best_peer())?)?;
    let verdict = if ratio >= floor.ratio {
        "met"
    } else {
        "missed"
    };
    Some(match floor.against {
        Some(peer) => format!(
            "{} against {}: {verdict} ({ratio:.2})",
            floor.ratio,
            peer.name()
        ),
        None => format!("{}: {verdict}", floor.ratio),
    })
}
