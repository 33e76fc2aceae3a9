//! Runs the `ipukit` binary as a user would.

mod cache;
mod compile;
mod general;
mod report;
mod run;
mod sandbox;
