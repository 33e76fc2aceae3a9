//! Tests of the public API.

mod annotated;
mod dump;
mod low_level;
