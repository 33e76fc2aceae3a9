//! The development tasks that need the whole ONNX pipeline.
//!
//! `cargo xtask` forwards to the subcommands `conformance`, `bench-run` and `bench-cache`.

mod bench_cache;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Cache lookups and warm compiles
    BenchCache(bench_cache::Arguments),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BenchCache(arguments) => bench_cache::run(&arguments),
    }
}
