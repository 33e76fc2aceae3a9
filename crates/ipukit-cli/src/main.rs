//! The `ipukit` command. It uses the `ipukit` facade and nothing beneath it.

mod advice;
mod build_flags;
mod commands;
mod console;
mod device_flags;
mod exit;
mod expectation;
mod files;
mod logging;
mod progress;
mod summary;
mod table;
mod tensor_files;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::anyhow;
use clap::{ArgAction, Parser};
use ipukit::WriteGate;

use crate::commands::Command;
use crate::console::Console;
use crate::exit::Exit;

/// Will this ONNX model fit on a Graphcore IPU, on how many, and in what op order?
#[derive(Parser)]
#[command(name = "ipukit", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object on standard output, and nothing else
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,

    /// Show each phase and its time on standard error; repeat for more detail
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

const AFTER_HELP: &str = "\
Examples:
  ipukit compile model.onnx --dim batch=8 --ipus auto --report report.html
  ipukit run model.onnx --model --inputs in.npz --expect out.npz
  ipukit schedule graph.json --objective peak

Exit codes: 0 done, 1 failed, 2 usage, 3 does not fit, 4 no device.";

/// What every command needs from the process.
struct Context {
    console: Console,
    /// Every file write passes through this, so that Ctrl-C leaves no partial file.
    writes: WriteGate,
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| exit_for_usage(&error));
    let context = Context {
        console: Console::new(cli.json),
        writes: WriteGate::default(),
    };
    logging::install(cli.verbose, context.console.progress());
    exit_on_interrupt(&context);

    let outcome = report_panics(|| cli.command.run(&context));
    let exit = outcome.unwrap_or_else(|error| {
        context.console.print_error(&error);
        Exit::for_error(&error)
    });
    exit.into()
}

/// Prints help or a usage error as clap does, and keeps the promise of `--json`.
fn exit_for_usage(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let message = error.to_string();
        Console::new(true).print_json_error(message.trim_start_matches("error: ").trim_end());
    }
    error.exit()
}

/// The operating system releases held devices when the process ends, so only writes need care.
fn exit_on_interrupt(context: &Context) {
    let (writes, progress) = (context.writes.clone(), context.console.progress());
    let exit = || std::process::exit(Exit::Interrupted as i32);
    let mut is_repeated = false;
    let installed = ctrlc::set_handler(move || {
        // A write to a pipe may never end, so a second Ctrl-C does not wait.
        if std::mem::replace(&mut is_repeated, true) {
            exit();
        }
        progress.clear();
        let writes = writes.clone();
        std::thread::spawn(move || writes.close_and(exit));
    });
    if let Err(error) = installed {
        tracing::debug!(%error, "no Ctrl-C handler");
    }
}

/// Kernels turn the panics of their library into errors, so a panic is shown only if it gets here.
fn report_panics(run: impl FnOnce() -> anyhow::Result<Exit>) -> anyhow::Result<Exit> {
    let last_panic = Arc::new(Mutex::new(String::new()));
    let recorder = Arc::clone(&last_panic);
    std::panic::set_hook(Box::new(move |panic| {
        if let Ok(mut message) = recorder.lock() {
            *message = panic.to_string();
        }
    }));
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        let message = last_panic.lock().map(|message| message.clone());
        let message = message.unwrap_or_default();
        Err(anyhow!(
            "this is a bug in ipukit, please report it: {message}"
        ))
    })
}
