//! Tests through the real FFI, against the test double in `../double`.
#![cfg(unix)]

#[path = "../double/compile.rs"]
mod compile;
mod conformance;
#[allow(unsafe_code)]
mod double;
mod faults;
mod loading;
mod running;
mod sample;
