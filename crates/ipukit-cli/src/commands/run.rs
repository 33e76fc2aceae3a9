//! `ipukit run`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use ipukit::compiler::CompileError;
use ipukit::device::DeviceInfo;
use ipukit::onnx::Model;
use ipukit::report::units;
use ipukit::tensor::{NamedTensors, Tensor};
use ipukit::{Error, Program, Run, Session, Shapes};
use serde_json::{Value, json};

use crate::advice::advise;
use crate::build_flags::BuildFlags;
use crate::device_flags::{DeviceFlags, wait_reporter};
use crate::exit::Exit;
use crate::expectation::Expectation;
use crate::files::title_of;
use crate::summary::{Summary, unsupported_steps};
use crate::{Context, tensor_files};

/// How many outputs, and how many values of each, the summary shows.
const SHOWN_OUTPUTS: usize = 8;
const SHOWN_VALUES: usize = 3;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ipukit run model.onnx --model --profile
  ipukit run model.onnx --model --inputs in.npz --outputs out.npz --expect reference.npz
  ipukit run model.onnx --model --dim batch=8 --exe-name net --save-exe
  ipukit run --model --exe-name net --load-exe")]
pub(crate) struct Arguments {
    /// The model
    #[arg(value_name = "MODEL.onnx", required_unless_present = "load_exe")]
    path: Option<PathBuf>,

    /// The inputs by name, or a .npy file for a model with one [default: seeded random values]
    #[arg(long, value_name = "X.npz")]
    inputs: Option<PathBuf>,

    /// The seed of the random inputs
    #[arg(long, default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,

    /// Write the outputs
    #[arg(long, value_name = "Y.npz")]
    outputs: Option<PathBuf>,

    /// Compare the outputs with these, and fail if one differs
    #[arg(long, value_name = "Z.npz")]
    expect: Option<PathBuf>,

    /// The error allowed, as a share of an output's largest value [default: 1e-4, or 1e-2 for a
    /// model with 16-bit floats]
    #[arg(long, value_name = "SHARE", requires = "expect", value_parser = parse_tolerance)]
    tolerance: Option<f64>,

    /// Run the saved executable, with no model and no compilation
    #[arg(long, requires = "exe_name", conflicts_with_all = ["save_exe", "dim"])]
    load_exe: bool,

    #[command(flatten)]
    device: DeviceFlags,

    #[command(flatten)]
    build: BuildFlags,
}

/// A program, the file that it came from, and the inputs that the user gave for it.
struct Job {
    source: PathBuf,
    program: Program,
    inputs: Option<NamedTensors>,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let Arguments { build, .. } = arguments;
    let device = build.target.apply_to(arguments.device.choice()?);
    let session = build.session(&device, context)?;
    let mut job = arguments.job(&session, context)?;

    let title = title_of(&job.source);
    let mut written = build.write_files(&mut job.program, &title, context)?;
    let mut summary = Summary::new(&title, &job.program);
    if !summary.fits() {
        summary.add_written(&written);
        return summary.print(&context.console).map(|()| Exit::DoesNotFit);
    }

    let expectation = (arguments.expect.as_deref())
        .map(|path| Expectation::read(path, job.program.plan(), arguments.tolerance))
        .transpose()?;
    let outputs = execute(&session, job, arguments.seed, &mut summary, context)?;
    if let Some(path) = &arguments.outputs {
        context.write_with(path, || tensor_files::write(path, &outputs))?;
        written.push(path.clone());
    }
    let findings = expectation.map(|expectation| expectation.check(&outputs));
    if let Some(findings) = &findings {
        summary.add_field("expect", findings.json());
        summary.add_row("Expected", findings.headline());
    }
    summary.add_written(&written);
    summary.print(&context.console)?;
    findings.map_or(Ok(()), |findings| findings.into_result())?;
    Ok(Exit::Done)
}

impl Arguments {
    fn job(&self, session: &Session, context: &Context) -> Result<Job> {
        let saved = self.build.executable_path().filter(|_| self.load_exe);
        match (saved, &self.path) {
            (Some(saved), unused) => {
                if let Some(path) = unused {
                    let path = path.display();
                    (context.console).note(format!("--load-exe does not read {path}"));
                }
                self.open(session, saved)
            }
            (None, Some(path)) => self.compile(session, path, context),
            (None, None) => unreachable!("clap requires one of the two"),
        }
    }

    fn open(&self, session: &Session, source: PathBuf) -> Result<Job> {
        let program = session.open(&source).map_err(advise)?;
        let inputs = self.read_inputs(|| Ok(tensor_files::names_of(&program.plan().inputs)))?;
        Ok(Job {
            source,
            program,
            inputs,
        })
    }

    fn compile(&self, session: &Session, path: &Path, context: &Context) -> Result<Job> {
        let mut inputs = self.read_inputs(|| {
            let model = Model::load(path)?;
            Ok(model.inputs().iter().map(|it| it.name.clone()).collect())
        })?;
        let shapes = inputs.as_ref().map(Shapes::of).unwrap_or_default();
        let mut shapes = self.build.dims.apply_to(shapes)?;
        let mut program = session.compile(path, &shapes);
        // Exporters make shapes constant, so the common case is spared this second look.
        if let Some(inputs) = inputs.as_mut().filter(|_| has_blocked_ops(&program)) {
            shapes.bind_needed_constants(&Model::load(path)?, inputs);
            for name in shapes.constants.keys() {
                let note = format!("input {name:?} is compiled in, since an op needs its value");
                context.console.note(note);
            }
            if !shapes.constants.is_empty() {
                program = session.compile(path, &shapes);
            }
        }
        Ok(Job {
            source: path.to_owned(),
            program: program.map_err(advise)?,
            inputs,
        })
    }

    fn read_inputs(
        &self,
        names: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<Option<NamedTensors>> {
        let path = self.inputs.as_deref();
        path.map(|path| tensor_files::read(path, names)).transpose()
    }
}

fn has_blocked_ops(program: &Result<Program, Error>) -> bool {
    match program {
        Ok(program) => unsupported_steps(program.plan()).next().is_some(),
        Err(error) => matches!(error, Error::Compile(CompileError::Import(_))),
    }
}

/// Holds the device for just as long as the run takes.
fn execute(
    session: &Session,
    job: Job,
    seed: u64,
    summary: &mut Summary,
    context: &Context,
) -> Result<NamedTensors> {
    let console = &context.console;
    let inputs = match job.inputs {
        Some(inputs) => inputs,
        None => {
            console.note(format!(
                "no --inputs given, so the inputs are random (seed {seed})"
            ));
            job.program.random_inputs(seed)?
        }
    };
    let loaded = session.load_reporting(job.program, wait_reporter(console));
    let mut runner = loaded.map_err(advise)?;
    let start = Instant::now();
    let run = runner.run(&inputs).map_err(advise)?;
    let run_seconds = start.elapsed().as_secs_f64();

    for input in &run.converted_inputs {
        let (name, from, to) = (&input.name, input.from, input.to);
        console.note(format!(
            "converted input {name:?} from {from} to {to}; every value fits"
        ));
    }
    describe_run(summary, runner.device(), &run, run_seconds);
    if let Err(error) = runner.close() {
        console.note(format!(
            "the run finished, but its device failed to detach: {error}"
        ));
    }
    Ok(run.outputs)
}

fn describe_run(summary: &mut Summary, device: &DeviceInfo, run: &Run, run_seconds: f64) {
    let output_json = |(name, tensor): (&String, &Tensor)| json!({ "name": name, "type": tensor.data_type().to_string(), "shape": tensor.shape() });
    summary.add_field("device", device.device_type.to_string());
    summary.add_field("device_id", device.id.0);
    summary.add_field("simulated", device.is_simulated());
    summary.add_field("run_seconds", run_seconds);
    summary.add_field(
        "outputs",
        run.outputs.iter().map(output_json).collect::<Value>(),
    );

    summary.replace_target(device.to_string());
    let place = if device.is_simulated() {
        "this machine's CPU"
    } else {
        "the device"
    };
    summary.add_row(
        "Ran",
        format!("in {} on {place}", units::seconds(run_seconds)),
    );
    let mut lines: Vec<_> = run
        .outputs
        .iter()
        .take(SHOWN_OUTPUTS)
        .map(describe_output)
        .collect();
    if let hidden @ 1.. = run.outputs.len() - lines.len() {
        lines.push(format!("and {hidden} more"));
    }
    summary.add_row("Outputs", lines.join("\n"));
}

fn describe_output((name, tensor): (&String, &Tensor)) -> String {
    let mut values = tensor.iter_f64s();
    let decimals = if tensor.data_type().is_float() { 4 } else { 0 };
    let shown = values.by_ref().take(SHOWN_VALUES);
    let mut shown: Vec<_> = shown.map(|value| format!("{value:.decimals$}")).collect();
    if values.next().is_some() {
        shown.push("...".into());
    }
    format!(
        "{} {}: {}",
        name.escape_debug(),
        tensor.tensor_type(),
        shown.join(", ")
    )
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    let share = text
        .parse()
        .ok()
        .filter(|share| (0.0..f64::INFINITY).contains(share));
    share.ok_or("give a number that is not negative, such as 1e-3")
}
