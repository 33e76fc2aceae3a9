//! Tests of the public API, in one binary.

mod damage;
mod keys;
mod links;
mod lookup;
mod maintenance;
mod options;
mod processes;
mod profiles;
mod support;
