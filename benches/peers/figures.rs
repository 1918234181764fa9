//! From readings to the figures in a table.

/// By nearest rank.
pub fn quantile(readings: &[f64], quantile: f64) -> f64 {
    let mut sorted = readings.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() as f64 * quantile).ceil() as usize - 1]
}

pub fn cell(figure: Option<f64>) -> String {
    match figure {
        None => "-".to_owned(),
        Some(figure @ ..10.0) => format!("{figure:.2}"),
        Some(figure @ ..100.0) => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.0}"),
    }
}
