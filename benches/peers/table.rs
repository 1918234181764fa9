//! The results as Markdown.

use crate::contenders::Contender;
use crate::figures::cell;
use crate::race::Standings;

/// Each of `runs` has the same rows. The figures are the first run's.
pub fn print(runs: &[Vec<Standings>]) {
    println!("| Workload | Unit | Millpond | Peers | Ratio | Floor |");
    println!("|---|---|--:|---|---|---|");
    for (index, first) in runs[0].iter().enumerate() {
        let (row, each_run) = (&first.row, runs.iter().map(|run| &run[index]));
        let named =
            |(peer, figure): (Contender, _)| format!("{} {}", peer.name(), cell(Some(figure)));
        let peers = Vec::from_iter(first.peers().into_iter().map(named));
        let ratios = Vec::from_iter(each_run.map(Standings::headline_ratio));
        let verdict = row.floor.map(|floor| {
            let held = ratios.iter().filter(|&&it| it >= Some(floor.ratio)).count();
            let against = floor
                .against
                .map(|peer| format!(" against {}", peer.name()));
            let outcome = match held {
                0 => "**missed**".to_owned(),
                _ if held == runs.len() => "held".to_owned(),
                _ => format!("**{held} of {}**", runs.len()),
            };
            format!("{}{}: {outcome}", floor.ratio, against.unwrap_or_default())
        });
        println!(
            "| {} | {} | {} | {} | {} | {} |",
            row.name,
            row.unit,
            cell(first.figure(Contender::Millpond)),
            peers.join(", "),
            Vec::from_iter(ratios.into_iter().map(cell)).join(", "),
            verdict.unwrap_or_default(),
        );
    }
}
