//! The results that `peers.tsv` records for each graph.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};

#[derive(Default)]
pub(super) struct Reference {
    pub(super) seconds: Option<f64>,
    pub(super) sum_liveness: Option<Vec<f64>>,
    pub(super) best_known_peak: Option<f64>,
    pub(super) peak_lower_bound: Option<f64>,
}

/// The references by graph name; none if the folder has no `peers.tsv`.
pub(super) fn load(folder: &Path) -> Result<HashMap<String, Reference>> {
    let path = folder.join("peers.tsv");
    if !path.exists() {
        return Ok(HashMap::new());
    }
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.trim().is_empty());
    let header = lines
        .next()
        .map_or("", |(_, line)| line.trim_start_matches('\u{feff}'));
    lines
        .map(|(number, line)| {
            parse_row(header, line).with_context(|| format!("{}, line {number}", path.display()))
        })
        .collect()
}

fn parse_row(header: &str, line: &str) -> Result<(String, Reference)> {
    let field = |name: &str| {
        let (_, value) = header
            .split('\t')
            .zip(line.split('\t'))
            .find(|(column, _)| *column == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    };
    let number = |name: &str| {
        field(name)
            .map(str::parse)
            .transpose()
            .with_context(|| format!("{name} is not a number"))
    };
    let levels =
        field("poprithms_sum_liveness").map(|levels| levels.split(',').map(str::parse).collect());
    let reference = Reference {
        seconds: number("poprithms_seconds")?,
        sum_liveness: levels
            .transpose()
            .context("poprithms_sum_liveness is not a list of numbers")?,
        best_known_peak: number("best_known_peak")?,
        peak_lower_bound: number("peak_lower_bound")?,
    };
    Ok((
        field("graph")
            .context("the graph column is missing")?
            .to_owned(),
        reference,
    ))
}
