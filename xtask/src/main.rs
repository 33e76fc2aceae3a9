//! Development tasks: CI, benchmarks, bindings and the shim.

fn main() {}
