//! Fails if the files of a crate, or its top-level folders, import one another in a circle.
//!
//! The arguments are `src` folders.

mod resolve;
mod scan;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::process::ExitCode;

/// From importer to imported, with an example of why.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for src in std::env::args().skip(1) {
        let (files, folders) = graphs(Path::new(&src));
        let tangles = report(&src, "files", &files) + report(&src, "top-level modules", &folders);
        if tangles == 0 {
            println!("{src}: no import circle");
        } else {
            status = ExitCode::FAILURE;
        }
    }
    status
}

fn graphs(src: &Path) -> (Graph, Graph) {
    let (mut files, mut folders) = (Graph::new(), Graph::new());
    for alternative in [false, true] {
        let modules = scan::scan(src, alternative);
        let file = |path: &scan::Segments| {
            let file = modules[path]
                .file
                .strip_prefix(src)
                .expect("a file under src");
            file.display().to_string()
        };
        let top = |file: &str| file.split(['/', '.']).next().unwrap_or(file).to_owned();
        for path in modules.keys() {
            for (definer, name) in resolve::imports(&modules, path) {
                let (from, to) = (file(path), file(&definer));
                let why = format!("{from} uses {name} from {to}");
                link(&mut folders, top(&from), top(&to), &why);
                link(&mut files, from, to, &why);
            }
        }
    }
    (files, folders)
}

fn link(graph: &mut Graph, from: String, to: String, why: &str) {
    if from != to {
        graph
            .entry(from)
            .or_default()
            .entry(to)
            .or_insert(why.into());
    }
}

/// Prints the shortest circle through each node that is on one, and returns how many there are.
fn report(src: &str, nodes: &str, graph: &Graph) -> usize {
    let mut circles = BTreeSet::new();
    for mut circle in graph
        .keys()
        .filter_map(|start| shortest_circle(graph, start))
    {
        let least = (0..circle.len()).min_by_key(|&index| circle[index]);
        circle.rotate_left(least.unwrap_or(0));
        circle.push(circle[0]);
        circles.insert(circle);
    }
    for circle in &circles {
        println!("{src}: a circle of {nodes}: {}", circle.join(" -> "));
        for step in circle.windows(2) {
            println!("    {}", graph[step[0]][step[1]]);
        }
    }
    circles.len()
}

fn shortest_circle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut seen, mut routes) = (BTreeSet::new(), VecDeque::from([vec![start]]));
    while let Some(route) = routes.pop_front() {
        for next in graph
            .get(*route.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}
