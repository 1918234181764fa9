//! The chart of speed: one bar for each workload, losses included.

use crate::race::Workload;

const WIDTH: usize = 860;
const HEADER: usize = 72;
const LINE: usize = 26;
const BARS_START: f64 = 380.0;
const LONGEST_BAR: f64 = 330.0;
/// Bars stop here, so that one large lead does not flatten the rest.
const LARGEST_RATIO: f64 = 4.0;
const AHEAD: &str = "#1f7a8c";
const BEHIND: &str = "#c8553d";

pub fn draw(results: &[Workload], cores: usize) -> String {
    let bars: Vec<_> = results
        .iter()
        .flat_map(|workload| &workload.standings)
        .filter_map(|standings| {
            let ratios = standings
                .cases()
                .iter()
                .filter_map(|&it| standings.ratio(it));
            let (peer, ratio) = ratios.min_by(|a, b| a.1.total_cmp(&b.1))?;
            Some((&standings.row.title, peer.name(), ratio))
        })
        .collect();
    let scale = LONGEST_BAR / LARGEST_RATIO;
    let bottom = HEADER + bars.len() * LINE;
    let (height, parity) = (bottom + 30, BARS_START + scale);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Millpond's speed relative to the fastest other pool</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>
<text x="20" y="30" font-size="17" font-weight="bold">Millpond's speed relative to the fastest other pool</text>
<text x="20" y="52" fill="#59636e">Median ratios on {cores} cores. Longer is better. Bars stop at {LARGEST_RATIO}.</text>
<path d="M{parity:.1} {top}V{bottom}" stroke="#59636e"/>
<text x="{parity:.1}" y="{caption}" text-anchor="middle" fill="#59636e">equal</text>
"##,
        top = HEADER - 6,
        caption = bottom + 16,
    );
    for (index, (name, peer, ratio)) in bars.into_iter().enumerate() {
        let (top, length) = (HEADER + index * LINE, ratio.min(LARGEST_RATIO) * scale);
        let colour = if ratio >= 1.0 { AHEAD } else { BEHIND };
        svg += &format!(
            r#"<text x="{name_end}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="18" fill="{colour}"/>
<text x="{label:.1}" y="{baseline}">{ratio:.2} × {peer}</text>
"#,
            name_end = BARS_START - 10.0,
            baseline = top + 14,
            label = parity.max(BARS_START + length) + 8.0,
        );
    }
    svg + "</svg>\n"
}
