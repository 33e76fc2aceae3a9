//! One module for each subcommand.

mod completions;

use anyhow::Result;
use clap::Subcommand;

use crate::Context;
use crate::exit::Exit;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print a completion script for a shell
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Completions(arguments) => completions::run(&arguments, context),
        }
    }
}
