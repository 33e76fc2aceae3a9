//! The arena of every stage against its schedule's peak, over models, shapes and targets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ipukit::compiler::{CompileOptions, IpuCount, Shapes, compile};
use ipukit::device::Target;
use ipukit::executable::Stage;
use ipukit::onnx::{Dim, Model};
use ipukit::planner::{Buffer, PackOptions, pack};

/// The size of the named dimensions that lead a shape, and that of the others.
const BATCH_AND_LENGTH: [(usize, usize); 4] = [(1, 16), (1, 64), (3, 24), (32, 32)];
const TILES_AND_IPUS: [(u32, u32); 4] = [(1472, 1), (1472, 4), (100, 2), (4, 1)];

#[derive(Args)]
pub(crate) struct Arguments {
    /// ONNX files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

#[derive(Default)]
struct Tally {
    stages: usize,
    at_peak: usize,
    missed: usize,
    worst_ratio: f64,
    slowest: Duration,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let models = models(&arguments.paths)?;
    ensure!(!models.is_empty(), "there are no ONNX files there");
    println!("Target: every arena is within 1% or one grain of its stage's peak.\n");
    println!(
        "{:<24}{:>7}{:>9}{:>13}{:>12}  target",
        "model", "stages", "at peak", "worst ratio", "slowest ms"
    );
    for path in models {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let Tally {
            stages,
            at_peak,
            missed,
            worst_ratio,
            slowest,
        } = measure(&path).with_context(|| format!("cannot measure {}", path.display()))?;
        let verdict = if missed == 0 { "met" } else { "MISSED" };
        let slowest = slowest.as_secs_f64() * 1e3;
        println!("{name:<24}{stages:>7}{at_peak:>9}{worst_ratio:>13.4}{slowest:>12.1}  {verdict}");
    }
    Ok(())
}

fn models(paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut models = BTreeSet::new();
    for path in paths {
        if path.is_file() {
            models.insert(path.clone());
            continue;
        }
        for entry in path
            .read_dir()
            .with_context(|| format!("cannot list {}", path.display()))?
        {
            models.insert(entry?.path());
        }
    }
    models.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "onnx")
    });
    Ok(models)
}

fn measure(path: &Path) -> Result<Tally> {
    let model = Model::load(path)?;
    let mut all_shapes = BATCH_AND_LENGTH
        .map(|(batch, length)| shapes(&model, batch, length))
        .to_vec();
    all_shapes.dedup();
    let mut tally = Tally::default();
    for shapes in &all_shapes {
        for (tiles, ipus) in TILES_AND_IPUS {
            let target = Target::ipu2().with_tiles(tiles)?;
            let options = CompileOptions::default().with_ipus(IpuCount::Exactly(ipus));
            for stage in &compile(&model, shapes, &target, &options)?.plan().stages {
                tally.add(stage)?;
            }
        }
    }
    Ok(tally)
}

fn shapes(model: &Model, batch: usize, length: usize) -> Shapes {
    let mut shapes = Shapes::default();
    for input in model.inputs() {
        for (axis, dim) in input.dims.iter().flatten().enumerate() {
            if let Dim::Named(name) = dim {
                shapes = shapes.with_dim(name, if axis == 0 { batch } else { length });
            }
        }
    }
    shapes
}

impl Tally {
    fn add(&mut self, stage: &Stage) -> Result<()> {
        let (arena, peak) = (stage.arena_grains, stage.peak_grains);
        self.stages += 1;
        self.at_peak += usize::from(arena == peak);
        self.missed += usize::from(arena - peak > (peak / 100).max(1));
        self.worst_ratio = self.worst_ratio.max(arena as f64 / peak as f64);
        self.slowest = self.slowest.max(time_placement(stage)?);
        Ok(())
    }
}

/// Places the stage's buffers again, to time that apart from the rest of the compile.
fn time_placement(stage: &Stage) -> Result<Duration> {
    let buffers: Vec<_> = (stage.buffers.iter())
        .map(|buffer| {
            Buffer::new(
                buffer.steps.start as i64..buffer.steps.end as i64,
                buffer.size_grains,
            )
        })
        .collect();
    let start = Instant::now();
    pack(&buffers, &PackOptions::default())?;
    Ok(start.elapsed())
}
