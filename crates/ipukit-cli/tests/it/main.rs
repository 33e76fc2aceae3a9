//! Runs the `ipukit` binary as a user would.

mod general;
mod sandbox;
