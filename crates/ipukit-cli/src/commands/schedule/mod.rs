//! `ipukit schedule`: orders the ops of a graph, or the nodes of a model.

mod outcome;

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use clap::Args;
use ipukit::Shapes;
use ipukit::compiler::{CompileError, schedule_model};
use ipukit::onnx::{Flavor, Model, Step};
use ipukit::report::units::count;
use ipukit::scheduler::{
    Graph, JsonError, Objective, Options, Phase, Progress, TieBreaker, check, schedule,
};

use self::outcome::{Outcome, Peaks};
use crate::Context;
use crate::advice::advise;
use crate::build_flags::DimFlags;
use crate::exit::Exit;
use crate::files::title_of;

/// The key of `ir_version`, with which ONNX files begin. No JSON text does.
const FIRST_ONNX_BYTE: u8 = 0x08;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ipukit schedule poprithms_shift_graph_0.json --bound
  ipukit schedule graph.json --objective peak --json > order.json
  ipukit schedule model.onnx --dim batch=8")]
pub(crate) struct Arguments {
    /// A graph in poprithms' JSON format, or an ONNX model
    #[arg(value_name = "GRAPH.json|MODEL.onnx")]
    path: PathBuf,

    /// Lower the sum of live bytes over all steps, or their peak [default: sum for JSON, peak for
    /// ONNX]
    #[arg(long, value_name = "sum|peak")]
    objective: Option<Objective>,

    /// How the starting order chooses among ready ops
    #[arg(long, value_name = "fifo|greedy|random", default_value_t)]
    tie_breaker: TieBreaker,

    /// Stop improving after this long; the order may then differ between runs
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    time_limit: Option<Duration>,

    /// Stop improving after this many moves
    #[arg(long, value_name = "N")]
    swap_limit: Option<u64>,

    /// Seed for every random choice [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The most threads to use; the order is the same for any number [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Skip the passes that can take quadratic time above this many ops [default: 100000]
    #[arg(long, value_name = "OPS")]
    closure_threshold: Option<usize>,

    /// Also prove a lower bound on the peak, as the peak objective always does
    #[arg(long)]
    bound: bool,

    #[command(flatten)]
    dims: DimFlags,

    /// Write the graph to the first free poprithms_shift_graph_N.json in this existing folder
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    dump_dir: Option<PathBuf>,

    /// Write the graph for Graphviz
    #[arg(long, value_name = "FILE.dot", help_heading = "Output")]
    dot: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let shapes = arguments.dims.apply_to(Shapes::default())?;
    let outcome = if is_onnx(&arguments.path) {
        arguments.order_model(&shapes, context)?
    } else if shapes.dims.is_empty() {
        arguments.order_graph(context)?
    } else {
        let error =
            anyhow!("--dim is for ONNX models, and graph JSON has no dimensions; remove it");
        return Err(Exit::Usage.because(error));
    };
    let text = || outcome.text(&title_of(&arguments.path));
    context.console.print_result(|| outcome.json(), text)?;
    Ok(Exit::Done)
}

impl Arguments {
    fn order_graph(&self, context: &Context) -> Result<Outcome> {
        let graph = Graph::load(&self.path).map_err(|error| match error {
            JsonError::Io { .. } => anyhow!(error),
            _ => anyhow!(error).context(format!("cannot read {} as a graph", self.path.display())),
        })?;
        // Before the search, so that a graph with a cycle can be inspected.
        self.write_graph(&graph, context)?;
        let objective = self.objective.unwrap_or(Objective::Sum);
        let schedule = schedule(&graph, &self.options(objective, context))?;
        let input_order = check(&graph, &Vec::from_iter(graph.ops())).ok();
        Ok(Outcome {
            order: schedule.order().iter().map(|op| op.index()).collect(),
            noun: "ops",
            objective,
            peaks: Peaks {
                ours: schedule.peak_bytes(),
                input_order: input_order.as_ref().map(|order| order.peak_bytes()),
                lower_bound: schedule.peak_lower_bound(),
            },
            input_order,
            schedule,
        })
    }

    fn order_model(&self, shapes: &Shapes, context: &Context) -> Result<Outcome> {
        let model = Model::load(&self.path)?;
        let imported = model.import(&shapes.import_options());
        let imported = imported.map_err(|error| advise(CompileError::from(error)))?;
        let objective = self.objective.unwrap_or(Objective::Peak);
        let found = schedule_model(&imported, &self.options(objective, context)).map_err(advise)?;
        let graph = &found.scheduling_graph;
        self.write_graph(graph, context)?;

        let steps: Vec<_> = found.nodes.iter().copied().map(Step::new).collect();
        let reordered = model.reorder(&imported, &steps, Flavor::Onnx)?;
        for warning in reordered.warnings() {
            context.console.warn(warning);
        }
        Ok(Outcome {
            order: reordered.node_order().to_vec(),
            noun: "nodes",
            objective,
            input_order: check(graph, &Vec::from_iter(graph.ops())).ok(),
            peaks: Peaks {
                ours: found.peak_bytes,
                input_order: Some(found.input_order_peak_bytes),
                lower_bound: found.peak_lower_bound,
            },
            schedule: found.schedule,
        })
    }

    fn options(&self, objective: Objective, context: &Context) -> Options {
        let spinner = context.console.progress();
        let mut options = Options::default()
            .with_objective(objective)
            .with_tie_breaker(self.tie_breaker)
            .with_time_limit(self.time_limit)
            .with_swap_limit(self.swap_limit)
            .with_threads(self.threads.map_or(0, NonZeroUsize::get))
            .with_bound(self.bound)
            .with_progress(move |progress| spinner.set_detail(describe(progress)));
        if let Some(seed) = self.seed {
            options = options.with_seed(seed);
        }
        if let Some(ops) = self.closure_threshold {
            options = options.with_transitive_closure_threshold(ops);
        }
        options
    }

    fn write_graph(&self, graph: &Graph, context: &Context) -> Result<()> {
        if let Some(folder) = &self.dump_dir {
            let path = context.writes.pass(|| graph.dump(folder))?;
            context.console.note(format!("wrote {}", path.display()));
        }
        if let Some(path) = &self.dot {
            context.write_file(path, graph.to_dot().context("cannot draw the graph")?)?;
        }
        Ok(())
    }
}

/// Goes by the extension, or else by the first byte. A pipe cannot be read twice, so it is JSON.
fn is_onnx(path: &Path) -> bool {
    let begins_as_onnx = || {
        let mut first = [0];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut first));
        read.is_ok() && first == [FIRST_ONNX_BYTE]
    };
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("onnx") || (path.is_file() && begins_as_onnx())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds: &f64| *seconds >= 0.0);
    let seconds = seconds.ok_or("give a number of seconds that is not negative, such as 2.5")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn describe(progress: &Progress) -> String {
    let doing = match progress.phase {
        Phase::Sum => "lowering sum-liveness",
        Phase::Peak => "lowering the peak",
        Phase::Bound => "proving the bound",
        _ => "building starting orders",
    };
    format!("{doing}, {} moves", count(progress.swaps))
}
