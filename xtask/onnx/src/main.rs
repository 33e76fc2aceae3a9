//! The development tasks that need the whole ONNX pipeline.
//!
//! `cargo xtask` forwards to the subcommands `conformance`, `bench-run` and `bench-cache`.

fn main() {}
