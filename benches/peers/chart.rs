//! The two bar charts of the README, as SVG.

use crate::contenders::Contender;
use crate::figures::cell;
use crate::race::Workload;
use crate::standings::Standings;

const WIDTH: usize = 900;
const HEADER: usize = 72;
const LINE: usize = 26;
const BARS_START: f64 = 430.0;
const LONGEST_BAR: f64 = 310.0;
const TEAL: &str = "#1f7a8c";
const RED: &str = "#c8553d";

/// One row for each kind of work, whether Millpond wins it or not.
const SPEED_ROWS: &str = "posts posts-4 fan-out overload batch round-trip requests groups lanes spawn yield ping-pong scope posts-1us trickle tree quicksort for-cheap for-uneven pipeline";
/// Bars stop here, so that one large lead does not flatten the rest.
const LARGEST_RATIO: f64 = 6.0;

struct Bar {
    name: String,
    /// From 0 to 1.
    length: f64,
    colour: &'static str,
    label: String,
}

fn first_row<'a>(workloads: &'a [Workload], name: &str) -> &'a Standings {
    &workloads
        .iter()
        .find(|it| it.name == name)
        .unwrap()
        .standings[0]
}

pub fn speed(workloads: &[Workload], cores: usize) -> String {
    let bar = |name| {
        let standings = first_row(workloads, name);
        let ratios = standings
            .cases()
            .iter()
            .filter_map(|&it| standings.ratio(it));
        let (peer, ratio) = ratios.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Bar {
            name: standings.row.title.replace('`', ""),
            length: ratio.min(LARGEST_RATIO) / LARGEST_RATIO,
            colour: if ratio >= 1.0 { TEAL } else { RED },
            label: format!("{ratio:.2} × {}", peer.name()),
        })
    };
    draw(
        "Millpond's speed relative to the fastest other pool",
        &format!(
            "On {cores} cores, near or far, whichever is worse. Longer is better, and red is slower. Bars stop at {LARGEST_RATIO}."
        ),
        Vec::from_iter(SPEED_ROWS.split(' ').filter_map(bar)),
    )
}

pub fn urgent(workloads: &[Workload], cores: usize) -> String {
    let mut bars = Vec::new();
    for (name, job) in [
        ("urgent-tree", "behind a tree of joins"),
        ("urgent-loops", "behind a parallel loop on each worker"),
    ] {
        for (pool, colour) in [(Contender::Millpond, TEAL), (Contender::Rayon, RED)] {
            let millis = first_row(workloads, name).figure(pool, None).unwrap() / 1000.0;
            bars.push(Bar {
                name: format!("{job}: {}", pool.name()),
                length: millis,
                colour,
                label: format!("{} ms", cell(Some(millis))),
            });
        }
    }
    let longest = bars.iter().map(|bar| bar.length).fold(0.0, f64::max);
    bars.iter_mut().for_each(|bar| bar.length /= longest);
    draw(
        "An urgent task's wait behind a parallel job",
        &format!(
            "The median on {cores} cores. Each job takes 200 ms, in pieces of 0.5 ms. Shorter is better."
        ),
        bars,
    )
}

fn draw(title: &str, caption: &str, bars: Vec<Bar>) -> String {
    let height = HEADER + bars.len() * LINE + 12;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>
<text x="20" y="30" font-size="17" font-weight="bold">{title}</text>
<text x="20" y="52" fill="#59636e">{caption}</text>
"##
    );
    for (index, bar) in bars.into_iter().enumerate() {
        let Bar {
            name,
            colour,
            label,
            ..
        } = bar;
        let (top, length) = (HEADER + index * LINE, (bar.length * LONGEST_BAR).max(1.0));
        svg += &format!(
            r#"<text x="{name_end}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="18" fill="{colour}"/>
<text x="{label_start:.1}" y="{baseline}">{label}</text>
"#,
            name_end = BARS_START - 10.0,
            baseline = top + 14,
            label_start = BARS_START + length + 8.0,
        );
    }
    svg + "</svg>\n"
}
