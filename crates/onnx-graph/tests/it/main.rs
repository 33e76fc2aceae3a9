//! Tests of the public API.

mod emit;
