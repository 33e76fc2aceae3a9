//! `cargo xtask bench run`: run time against onnxruntime, and peak host memory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ipukit::onnx::Model;
use ipukit::tensor::NamedTensors;
use ipukit::tensor::numpy::write_npz;
use ipukit::{DeviceChoice, Runner, Session};

use crate::bench_cache::shapes_for;
use crate::memory::peak_resident_bytes;

const TARGET_TIME_RATIO: f64 = 2.0;
const TARGET_WEIGHT_FACTOR: f64 = 2.5;
const TARGET_EXTRA_MB: f64 = 100.0;
const ROUNDS: usize = 10;
/// Each side runs several times in a row, so that it finds its weights in the cache.
const RUNS_PER_ROUND: usize = 3;

#[derive(Args)]
#[command(bin_name = "cargo xtask bench run")]
pub(crate) struct Arguments {
    /// The models, such as MiniLM and ResNet-50
    #[arg(value_name = "MODEL.onnx", required = true)]
    models: Vec<PathBuf>,

    /// A Python that has numpy and onnxruntime
    #[arg(long, value_name = "FILE", default_value = "python3")]
    python: PathBuf,

    /// Compile and run once, and print this process's peak memory in bytes
    #[arg(long, hide = true)]
    memory_only: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let session = Session::new(DeviceChoice::model().with_pod_folder(scratch.path().join("pod")));
    if arguments.memory_only {
        let mut loaded = Loaded::new(&session, &arguments.models[0])?;
        loaded.runner.run(&loaded.inputs)?;
        println!("{}", peak_resident_bytes()?);
        return Ok(());
    }
    println!(
        "{:<24} {:>9} {:>12} {:>6} {:>7} {:>11} {:>10} {:>10}",
        "model", "ipukit", "onnxruntime", "ratio", "target", "weights", "peak", "target"
    );
    for model in &arguments.models {
        let peak_mb = peak_bytes_of_run(model)? / 1e6;
        let mut loaded = Loaded::new(&session, model)?;
        let inputs_file = scratch.path().join("inputs.npz");
        write_npz(&inputs_file, &loaded.inputs)?;
        let mut peer = Command::new(&arguments.python);
        peer.args(["-c", include_str!("peer.py")])
            .arg(model)
            .arg(inputs_file);
        let [ours, theirs] = loaded.race(&mut peer)?.map(|seconds| seconds * 1e3);
        let weights_mb = loaded.weight_bytes as f64 / 1e6;
        println!(
            "{:<24} {ours:>6.1} ms {theirs:>9.1} ms {:>6.2} {:>7} {weights_mb:>8.0} MB \
             {peak_mb:>7.0} MB {:>7.0} MB",
            model.file_name().unwrap_or_default().display(),
            ours / theirs,
            TARGET_TIME_RATIO,
            TARGET_WEIGHT_FACTOR * weights_mb + TARGET_EXTRA_MB,
        );
    }
    println!(
        "Times are the best of {} runs on one thread. Targets are upper limits.",
        ROUNDS * RUNS_PER_ROUND
    );
    Ok(())
}

struct Loaded {
    runner: Runner,
    inputs: NamedTensors,
    weight_bytes: u64,
}

impl Loaded {
    fn new(session: &Session, model: &Path) -> Result<Self> {
        let program = session.compile(model, &shapes_for(&Model::load(model)?))?;
        Ok(Self {
            inputs: program.random_inputs(0)?,
            weight_bytes: program.plan().stages.iter().map(|s| s.weight_bytes).sum(),
            runner: session.load(program)?,
        })
    }

    /// The best seconds of this and of the peer. They take turns, so both meet the same noise.
    fn race(&mut self, peer: &mut Command) -> Result<[f64; 2]> {
        const ADVICE: &str = "onnxruntime did not run; give --python with numpy and onnxruntime";
        let mut peer = peer
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context(ADVICE)?;
        let mut requests = peer.stdin.take().context(ADVICE)?;
        let mut answers = BufReader::new(peer.stdout.take().context(ADVICE)?).lines();
        let [mut ours, mut theirs] = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            for _ in 0..RUNS_PER_ROUND {
                writeln!(requests).context(ADVICE)?;
                theirs = theirs.min(answers.next().context(ADVICE)??.parse()?);
            }
            for _ in 0..RUNS_PER_ROUND {
                let start = Instant::now();
                self.runner.run(&self.inputs)?;
                ours = ours.min(start.elapsed().as_secs_f64());
            }
        }
        drop(requests);
        peer.wait()?;
        Ok([ours, theirs])
    }
}

/// Measured in a fresh process, because a peak cannot be taken back.
fn peak_bytes_of_run(model: &Path) -> Result<f64> {
    let mut child = Command::new(std::env::current_exe()?);
    child.args(["bench-run", "--memory-only"]).arg(model);
    let output = child.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{model:?} did not run");
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
