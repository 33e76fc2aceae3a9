//! Benchmarks. Each prints its figures beside their targets, as ratios within one run.

use anyhow::Result;
use clap::Subcommand;

use crate::Forwarded;

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// Run time and host memory of the IPU model, against onnxruntime
    Run(Forwarded),
    /// Cache lookups and warm compiles
    Cache(Forwarded),
}

impl Bench {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Run(task) => task.run_as("bench-run"),
            Self::Cache(task) => task.run_as("bench-cache"),
        }
    }
}
