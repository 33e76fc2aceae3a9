//! `ipukit report`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use clap::Args;
use ipukit::report::Profile;
use serde_json::json;

use crate::Context;
use crate::exit::Exit;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ipukit report profile.pop
  ipukit report reports/ --html report.html
  ipukit report model.poplar --trace trace.json --json")]
pub(crate) struct Arguments {
    /// A profile.pop from ipukit or Poplar, a folder that holds one, or a saved executable
    path: PathBuf,

    /// Write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write one batch's estimated timeline, for Perfetto
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    arguments.check_paths_differ()?;
    let profile = Profile::read(&arguments.path)?;
    // The trace comes first because a profile may have none, and then nothing should be written.
    if let Some(path) = &arguments.trace {
        context.write_file(path, profile.trace().context("cannot draw a trace")?)?;
        context.console.note(format!("wrote {}", path.display()));
    }
    if let Some(path) = &arguments.html {
        context.write_file(path, profile.html())?;
        context.console.note(format!("wrote {}", path.display()));
    }
    let json = || json!(profile.overview());
    context.console.print_result(json, || profile.summary())?;
    Ok(Exit::Done)
}

impl Arguments {
    /// A slip of the hand must not replace the profile, or one output with the other.
    fn check_paths_differ(&self) -> Result<()> {
        let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
        let mut taken = vec![resolve(&self.path)?];
        taken.extend(resolve(&self.path.join("profile.pop")));
        for output in [&self.html, &self.trace].into_iter().flatten() {
            let resolved = resolve(output)?;
            if taken.contains(&resolved) {
                let path = output.display();
                let error = anyhow!("{path} is already the input or an output; use another name");
                return Err(Exit::Usage.because(error));
            }
            taken.push(resolved);
        }
        Ok(())
    }
}
