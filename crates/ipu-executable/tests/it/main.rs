//! Tests of the public API, in one binary.

mod damage;
mod round_trip;
mod support;
mod validation;
