//! Tests of the public API.

mod low_level;
mod annotated;
mod dump;
