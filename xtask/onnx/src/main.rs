//! The development tasks that need the whole ONNX pipeline.
//!
//! `cargo xtask` forwards to the subcommands `conformance`, `bench-run` and `bench-cache`.

mod bench_arena;
mod bench_cache;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Arenas of compiled models, against their peaks
    BenchArena(bench_arena::Arguments),
    /// Cache lookups and warm compiles
    BenchCache(bench_cache::Arguments),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BenchArena(arguments) => bench_arena::run(&arguments),
        Task::BenchCache(arguments) => bench_cache::run(&arguments),
    }
}
