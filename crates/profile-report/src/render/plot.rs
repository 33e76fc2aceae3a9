//! The small plot of live memory for terminals.

use crate::program::Program;
use crate::units::bytes;

const ROWS: u64 = 4;
const COLUMNS: usize = 32;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LEVELS_PER_ROW: u64 = BLOCKS.len() as u64 - 1;

pub(crate) fn memory_plot(program: &Program) -> String {
    let ours: Vec<u64> = program.steps().map(|(_, step)| step.live_bytes).collect();
    let theirs = &program.input_order_live_bytes;
    if ours.is_empty() {
        return String::new();
    }
    let top = ours.iter().chain(theirs).copied().max().unwrap_or(0);
    let (left, right) = (bar_heights(theirs, top), bar_heights(&ours, top));
    let mut lines = Vec::new();
    for row in (0..ROWS).rev() {
        let label = match row {
            _ if row == ROWS - 1 => bytes(top),
            0 => "0".into(),
            _ => String::new(),
        };
        let (left, right) = (draw_row(&left, row), draw_row(&right, row));
        lines.push(format!("{label:>10} │{left} │{right}"));
    }
    let left = format!(
        "input order, peak {}",
        bytes(program.input_order_peak_bytes)
    );
    let right = format!("our order, peak {}", bytes(program.peak_bytes()));
    lines.push(format!("{:12}{left:COLUMNS$}  {right}", ""));
    let lines = lines.iter();
    lines.flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Each column shows the highest of its steps, so that no peak is lost.
fn bar_heights(live_bytes: &[u64], top: u64) -> [u64; COLUMNS] {
    std::array::from_fn(|column| {
        let start = column * live_bytes.len() / COLUMNS;
        let end = ((column + 1) * live_bytes.len() / COLUMNS).max(start + 1);
        let steps = live_bytes.get(start..end).unwrap_or_default();
        let highest = steps.iter().copied().max().unwrap_or(0);
        let share = highest as f64 / top.max(1) as f64;
        (share * (ROWS * LEVELS_PER_ROW) as f64).ceil() as u64
    })
}

fn draw_row(heights: &[u64], row: u64) -> String {
    let block = |height: &u64| {
        let level = height.saturating_sub(row * LEVELS_PER_ROW);
        BLOCKS[level.min(LEVELS_PER_ROW) as usize]
    };
    heights.iter().map(block).collect()
}
