//! The README's chart: answers in time, and their latency, against offered load.

use crate::arrivals::{SERVICE, millis};
use crate::sweep::{Curve, LOADS, MAX_DELAY, PATIENCE, Point, Server};

const WIDTH: usize = 860;
const HEIGHT: usize = 450;
const TOP: f64 = 108.0;
const BOTTOM: f64 = 328.0;
const PANEL_WIDTH: f64 = 340.0;
const MUTED: &str = "#59636e";

struct Panel {
    title: &'static str,
    left: f64,
    figure: fn(&Point) -> f64,
    /// From a figure to its height, where 1 is the top.
    scale: fn(f64) -> f64,
    ticks: &'static [f64],
    unit: &'static str,
}

const IN_TIME: Panel = Panel {
    title: "Answers in time, as a share of capacity",
    left: 66.0,
    figure: |point| point.in_time,
    scale: |percent| percent / 100.0,
    ticks: &[0.0, 25.0, 50.0, 75.0, 100.0],
    unit: "%",
};

const LATENCY: Panel = Panel {
    title: "Median latency of answers (log scale)",
    left: 496.0,
    figure: |point| point.median,
    scale: |millis| millis.log10() / 3.0,
    ticks: &[1.0, 10.0, 100.0, 1000.0],
    unit: " ms",
};

pub fn draw(curves: &[Curve], workers: usize) -> String {
    let [service, patience, max_delay] = [SERVICE, PATIENCE, MAX_DELAY].map(millis);
    let plural = if workers == 1 { "" } else { "s" };
    let (line, label) = (LATENCY.y(patience), LATENCY.left + PANEL_WIDTH);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Answers in time, and their latency, against offered load</title>
<rect width="{WIDTH}" height="{HEIGHT}" rx="6" fill="#ffffff"/>
<text x="20" y="30" font-size="17" font-weight="bold">When more requests arrive than a pool can serve</text>
<text x="20" y="52" fill="{MUTED}">Requests of {service} ms, on {workers} worker{plural}. Clients wait {patience} ms. Pools that shed a request do so once it has waited {max_delay} ms.</text>
<path d="M{left} {line:.1}h{PANEL_WIDTH}" stroke="{MUTED}" stroke-dasharray="2 3"/>
<text x="{label}" y="{above:.1}" font-size="11" text-anchor="end" fill="{MUTED}">clients leave</text>
"##,
        left = LATENCY.left,
        above = line - 7.0,
    );
    for panel in [IN_TIME, LATENCY] {
        svg += &panel.axes();
        // Millpond comes first, and is drawn on top.
        for curve in curves.iter().rev() {
            let at = |(load, point)| (panel.x(load), panel.y((panel.figure)(point)));
            let points: Vec<_> = LOADS.into_iter().zip(&curve.points).map(at).collect();
            svg += &trace(curve.server, &points, &points);
        }
    }
    for (index, Curve { server, .. }) in curves.iter().enumerate() {
        let x = IN_TIME.left + (index / 2) as f64 * 270.0;
        let y = BOTTOM + 74.0 + (index % 2) as f64 * 24.0;
        svg += &trace(*server, &[(x, y), (x + 40.0, y)], &[(x + 20.0, y)]);
        svg += &text((x + 48.0, y + 4.0), "", server.name());
    }
    svg + "</svg>\n"
}

impl Panel {
    fn x(&self, load: f64) -> f64 {
        let [least, .., most] = LOADS;
        self.left + PANEL_WIDTH * (load - least) / (most - least)
    }

    fn y(&self, figure: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * (self.scale)(figure).clamp(0.0, 1.0)
    }

    fn axes(&self) -> String {
        let (left, middle) = (self.left, self.left + PANEL_WIDTH / 2.0);
        let anchored = |anchor| format!(r#" text-anchor="{anchor}" fill="{MUTED}""#);
        let mut svg = text((left, TOP - 20.0), r#" font-weight="bold""#, self.title);
        for &tick in self.ticks {
            let (y, label) = (self.y(tick), format!("{tick}{}", self.unit));
            svg += &format!("<path d=\"M{left} {y:.1}h{PANEL_WIDTH}\" stroke=\"#d1d9e0\"/>\n");
            svg += &text((left - 10.0, y + 4.0), &anchored("end"), &label);
        }
        for load in LOADS {
            let at = (self.x(load), BOTTOM + 22.0);
            svg += &text(at, &anchored("middle"), &load.to_string());
        }
        let caption = "offered load, in times capacity";
        svg + &text((middle, BOTTOM + 42.0), &anchored("middle"), caption)
    }
}

fn text((x, y): (f64, f64), attributes: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\"{attributes}>{text}</text>\n")
}

/// Several curves coincide, so each pool has a hollow mark of its own that shows through the others.
fn trace(server: Server, line: &[(f64, f64)], marks: &[(f64, f64)]) -> String {
    const DOT: &str = "m-2 0a2 2 0 0 0 4 0a2 2 0 0 0-4 0";
    const SQUARE: &str = "m-5-5h10v10h-10z";
    const CROSS: &str = "m-5-5l10 10m0-10l-10 10";
    let (colour, width, dashes, mark) = match server {
        Server::Millpond => ("#1f7a8c", 3.0, "none", DOT),
        Server::MillpondFifo => (MUTED, 1.5, "none", DOT),
        Server::Tokio => ("#c8553d", 1.5, "none", SQUARE),
        Server::Rayon => ("#c8553d", 1.5, "none", CROSS),
        Server::TokioSkipping => ("#b07d00", 1.5, "5 4", SQUARE),
        Server::RayonSkipping => ("#b07d00", 1.5, "5 4", CROSS),
    };
    let pair = |&(x, y): &(f64, f64)| format!("{x:.1} {y:.1}");
    let line = Vec::from_iter(line.iter().map(pair)).join("L");
    let marks = String::from_iter(marks.iter().map(|at| format!("M{}{mark}", pair(at))));
    format!(
        r#"<g fill="none" stroke="{colour}" stroke-width="{width}"><path d="M{line}" stroke-dasharray="{dashes}"/><path d="{marks}"/></g>
"#
    )
}
