//! Tests of the public API.

mod check;
mod size;
mod split;
