//! The host memory that this process has used.

use anyhow::{Context, Result};

/// The most memory that has been resident at once. Linux only.
pub(crate) fn peak_resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status").context("memory needs Linux")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    Ok(1024 * kibibytes.context("no VmHWM in /proc/self/status")?)
}
