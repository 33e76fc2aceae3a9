//! `ipukit completions`.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::exit::Exit;
use crate::{Cli, Context};

#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(ipukit completions bash)
  ipukit completions fish > ~/.config/fish/completions/ipukit.fish")]
pub(crate) struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "ipukit", &mut script);
    let script = String::from_utf8(script)?;
    context
        .console
        .print_result(|| json!({ "script": script }), || script.clone())?;
    Ok(Exit::Done)
}
