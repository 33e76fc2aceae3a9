//! One module for each subcommand.

mod cache;
mod completions;
mod devices;
mod report;

use anyhow::Result;
use clap::Subcommand;

use crate::Context;
use crate::exit::Exit;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List devices and who holds them
    Devices(devices::Arguments),
    /// Summarise a profile or a saved executable, or draw it as a page or a trace
    Report(report::Arguments),
    /// List, verify or prune the cache of executables and profiles
    Cache(cache::Arguments),
    /// Print a completion script for a shell
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Devices(arguments) => devices::run(&arguments, context),
            Self::Report(arguments) => report::run(&arguments, context),
            Self::Cache(arguments) => cache::run(&arguments, context),
            Self::Completions(arguments) => completions::run(&arguments, context),
        }
    }
}
