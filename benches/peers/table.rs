//! The results as Markdown.

use crate::contenders::Contender;
use crate::figures::cell;
use crate::race::Workload;
use crate::standings::Case;

pub fn markdown(workloads: &[Workload]) -> String {
    let mut table = "| Name | Workload | Unit | Millpond | Ratio | Peers |\n".to_owned();
    table += "|---|---|---|--:|--:|---|\n";
    for workload in workloads {
        for standings in &workload.standings {
            let each_case = |figure: &dyn Fn(Case) -> Option<f64>| {
                let cells = standings.cases().iter().map(|&case| cell(figure(case)));
                Vec::from_iter(cells).join(" / ")
            };
            let figures = |contender| each_case(&|case| standings.figure(contender, case));
            let named = |peer: Contender| format!("{} {}", peer.name(), figures(peer));
            table += &format!(
                "| `{}` | {} | {} | {} | {} | {} |\n",
                workload.name,
                standings.row.title,
                standings.row.unit,
                figures(Contender::Millpond),
                each_case(&|case| Some(standings.ratio(case)?.1)),
                Vec::from_iter(standings.peers().into_iter().map(named)).join(", "),
            );
        }
    }
    table
}
