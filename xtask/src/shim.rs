//! Building or type-checking the C++ shim.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Args;

use crate::cargo::{self, workspace_root};

const SOURCE_FOLDER: &str = "crates/ipu-hw-provider/shim";
/// Strict, with the SDK's headers included as system ones so that only the shim is judged.
const CHECK_FLAGS: [&str; 4] = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror"];

#[derive(Args)]
pub(crate) struct Shim {
    /// Only check the types: needs headers, but no libraries
    #[arg(long)]
    check: bool,
    /// Folders of headers, besides those that the SDK's enable scripts put in CPATH
    #[arg(long, value_name = "DIR", num_args = 1..)]
    include: Vec<PathBuf>,
    /// Where to put the library [default: target/libipukit_shim.so]
    #[arg(long, value_name = "FILE", conflicts_with = "check")]
    output: Option<PathBuf>,
}

impl Shim {
    pub(crate) fn run(&self) -> Result<()> {
        let default_output = || workspace_root().join("target/libipukit_shim.so");
        let output = std::path::absolute(self.output.clone().unwrap_or_else(default_output))?;
        let mut compiler = self.compiler()?;
        if self.check {
            cargo::run(compiler.args(CHECK_FLAGS)).context("the shim does not type-check")?;
            println!("the shim type-checks; nothing was linked or run");
        } else {
            fs::create_dir_all(output.parent().context("--output names no file")?)?;
            cargo::run(compiler.arg("-o").arg(&output)).context(
                "cannot build the shim; source the enable scripts of Poplar and PopART first",
            )?;
            println!("built it; now set IPUKIT_SHIM={}", output.display());
        }
        Ok(())
    }

    /// The command that `ipukit shim-source` hands out, without its output. `CXX` is honoured.
    fn compiler(&self) -> Result<Command> {
        let folder = workspace_root().join(SOURCE_FOLDER);
        let line = fs::read_to_string(folder.join("build-command.txt"))?;
        let mut words = line.split_whitespace().take_while(|&word| word != "-o");
        let program = words.next().context("build-command.txt is empty")?;
        let mut compiler = Command::new(env::var_os("CXX").unwrap_or_else(|| program.into()));
        compiler.current_dir(folder);
        compiler.args(words.filter(|word| !(self.check && is_for_linker(word))));
        for include in &self.include {
            let folder = include
                .canonicalize()
                .with_context(|| format!("no folder {}", include.display()))?;
            compiler.arg("-isystem").arg(folder);
        }
        Ok(compiler)
    }
}

fn is_for_linker(flag: &str) -> bool {
    flag == "-shared" || flag.starts_with("-l")
}
