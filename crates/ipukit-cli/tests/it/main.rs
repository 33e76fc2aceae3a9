//! Runs the `ipukit` binary as a user would.

mod cache;
mod general;
mod report;
mod sandbox;
