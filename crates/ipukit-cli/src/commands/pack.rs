//! `ipukit pack`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow};
use clap::Args;
use ipukit::planner::{
    BufferTable, PackError, PackOptions, Placement, Verdict, Violation, pack, parse_size,
};
use ipukit::report::units;
use serde_json::{Value, json};

use crate::Context;
use crate::exit::Exit;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ipukit pack buffers.csv
  ipukit pack buffers.csv --capacity 1MiB --output placed.csv
  ipukit pack buffers.csv --effort 10 --json")]
pub(crate) struct Arguments {
    /// Columns id,lower,upper,size with half-open lifetimes; optionally alignment and offset
    #[arg(value_name = "BUFFERS.csv")]
    path: PathBuf,

    /// The memory available, such as 1048576 or 1MiB; exit with 3 if no fit is found
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    capacity: Option<u64>,

    /// Write the buffers with their offsets, if they fit
    #[arg(long, value_name = "FILE.csv")]
    output: Option<PathBuf>,

    /// Multiply the search's work budget; 0 makes one greedy pass
    #[arg(long, value_name = "N", default_value_t = 1)]
    effort: u64,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let path = &arguments.path;
    arguments.check_paths_differ()?;
    let table = read(path).with_context(|| format!("cannot read {}", path.display()))?;
    point_out_surprises(&table, context);

    let mut options = PackOptions::default();
    options.capacity = arguments.capacity;
    options.work_budget = options.work_budget.saturating_mul(arguments.effort);
    let start = Instant::now();
    let placement = pack(table.buffers(), &options)
        .map_err(|error| with_lines(error, &table))
        .with_context(|| format!("cannot pack {}", path.display()))?;
    let seconds = start.elapsed().as_secs_f64();

    let fits = placement.verdict() == Verdict::Fits;
    match &arguments.output {
        Some(output) if fits => {
            let mut csv = Vec::new();
            table.write(placement.offsets(), &mut csv)?;
            context.write_file(output, csv)?;
            context.console.note(format!("wrote {}", output.display()));
        }
        Some(output) => context
            .console
            .note(format!("no fit, so {} was not written", output.display())),
        None => {}
    }
    context.console.print_result(
        || to_json(&placement, arguments.capacity, seconds),
        || summary(&placement, arguments.capacity, seconds),
    )?;
    Ok(if fits { Exit::Done } else { Exit::DoesNotFit })
}

impl Arguments {
    /// The output pins every buffer and drops other columns, so it must not replace the input.
    fn check_paths_differ(&self) -> Result<()> {
        let output = self
            .output
            .as_ref()
            .and_then(|path| path.canonicalize().ok());
        if output.is_some() && output == self.path.canonicalize().ok() {
            return Err(
                Exit::Usage.because(anyhow!("--output is the input file; use another name"))
            );
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<BufferTable> {
    Ok(BufferTable::read(File::open(path)?)?)
}

/// Says where the file was read in a way that its author may not have meant.
fn point_out_surprises(table: &BufferTable, context: &Context) {
    let console = &context.console;
    for column in table.ignored_columns() {
        console.warn(format!("the column {column:?} is ignored"));
    }
    if table.has_inclusive_ends() {
        console.note("the end column is inclusive, as in MiniMalloc; name it upper if it is not");
    }
    let buffers = table.buffers();
    if buffers.is_empty() {
        console.warn("the file has a header but no buffers");
    }
    if let Some(index) = buffers.iter().position(|buffer| buffer.lifetime.is_empty()) {
        console.warn(format!(
            "line {}: the buffer is never live, because lifetimes are half-open; \
             if upper bounds are meant to be inclusive, name that column end",
            table.lines()[index]
        ));
    }
    if buffers.iter().any(|buffer| buffer.fixed_offset.is_some()) {
        console.note("buffers with an offset stay there; empty the cell to let one move");
    }
}

/// The library names buffers by index, but people look for them by line.
fn with_lines(error: PackError, table: &BufferTable) -> anyhow::Error {
    let name = |index: usize| format!("{:?} on line {}", table.ids()[index], table.lines()[index]);
    match error {
        PackError::FixedOffsets(Violation::Overlap {
            first,
            second,
            time,
        }) => {
            anyhow!(
                "the offsets of {} and {} make them overlap at time {time}",
                name(first),
                name(second)
            )
        }
        PackError::FixedOffsets(Violation::Misaligned { buffer }) => {
            anyhow!(
                "the offset of {} is not a multiple of its alignment",
                name(buffer)
            )
        }
        PackError::Overflow { buffer } => {
            anyhow!(
                "the sizes up to {} add up to the limit of 8 EiB or more",
                name(buffer)
            )
        }
        other => other.into(),
    }
}

fn to_json(placement: &Placement, capacity: Option<u64>, seconds: f64) -> Value {
    json!({
        "fits": placement.verdict() == Verdict::Fits,
        "verdict": match placement.verdict() {
            Verdict::Fits => "fits",
            Verdict::CannotFit => "cannot-fit",
            Verdict::NoFitFound => "no-fit-found",
        },
        "capacity": capacity,
        "arena_bytes": placement.arena_size(),
        "lower_bound": placement.lower_bound(),
        "optimal": placement.is_optimal(),
        "seconds": seconds,
        "offsets": placement.offsets(),
    })
}

fn summary(placement: &Placement, capacity: Option<u64>, seconds: f64) -> String {
    let (arena, bound) = (placement.arena_size(), placement.lower_bound());
    let quality = if placement.is_optimal() {
        "proven to be the smallest".to_owned()
    } else {
        format!(
            "{:.2}% above the bound",
            100.0 * (arena - bound) as f64 / bound as f64
        )
    };
    let buffers = units::count(placement.offsets().len() as u64);
    let mut lines = vec![
        format!(
            "buffers   {buffers}, placed and checked in {}",
            units::seconds(seconds)
        ),
        format!("arena     {}, exact; {quality}", size(arena)),
        format!("max load  {}, a proven lower bound", size(bound)),
    ];
    if let Some(capacity) = capacity {
        lines.push(format!("capacity  {}", size(capacity)));
        lines.push(conclusion(placement, capacity));
    }
    lines.join("\n")
}

fn conclusion(placement: &Placement, capacity: u64) -> String {
    let (arena, bound) = (placement.arena_size(), placement.lower_bound());
    match placement.verdict() {
        Verdict::Fits => format!("Fits, with {} to spare.", size(capacity - arena)),
        Verdict::CannotFit if bound > capacity => {
            format!(
                "Proven not to fit: the max load is {} over the capacity.",
                size(bound - capacity)
            )
        }
        Verdict::CannotFit => {
            "Proven not to fit: an exhaustive search shows that no placement is small enough."
                .to_owned()
        }
        Verdict::NoFitFound => format!(
            "No fit found within the work budget; the best is {} over. One may exist: try a higher --effort.",
            size(arena - capacity)
        ),
    }
}

/// Every digit is shown, since a fit can depend on the last one.
fn size(bytes: u64) -> String {
    if bytes < 1024 {
        units::bytes(bytes)
    } else {
        format!("{} B ({})", units::count(bytes), units::bytes(bytes))
    }
}
