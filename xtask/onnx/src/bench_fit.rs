//! `bench fit`: the cost of an answer for full-size models, and the cycle estimate against
//! published throughput.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use ipukit::executable::Plan;
use ipukit::{CompileOptions, DeviceChoice, IpuCount, Session, Shapes};

use crate::memory::peak_resident_bytes;

const SEQUENCE: usize = 128;

/// Model, batch and IPUs.
const COMPILED: [(&str, usize, u32); 4] = [
    ("resnet50-fp16", 32, 1),
    ("bert-base-fp16", 16, 1),
    ("gpt2-large-fp16", 1, 1),
    ("gpt2-large-fp16", 1, 2),
];

/// Model, batch, published items per second on one IPU, and whether the cost model's constants
/// were fitted on the point. `docs/performance.md` names the sources.
const PUBLISHED: [(&str, usize, f64, bool); 6] = [
    ("resnet50-fp16", 4, 7062.0, true),
    ("resnet50-fp16", 32, 13542.0, true),
    ("bert-base-fp16", 16, 4817.0, true),
    ("resnet50-fp16", 1, 3119.0, false),
    ("resnet50-fp16", 80, 15541.0, false),
    ("bert-base-fp16", 128, 5672.0, false),
];

#[derive(Args)]
pub(crate) struct Arguments {
    /// The data folder, which holds onnx/weightless
    data: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let folder = arguments.data.join("onnx/weightless");
    println!("Compiling for ipu2 without weights (targets: under 3 s and 500 MB each)");
    println!("model            batch  IPUs  verdict       seconds  most MB so far");
    for (model, batch, ipus) in COMPILED {
        let start = Instant::now();
        let plan = compile(&folder, model, batch, "ipu2", ipus)?;
        let seconds = start.elapsed().as_secs_f64();
        let verdict = plan.analysis.verdict.to_string();
        let megabytes = peak_resident_bytes()? / 1_000_000;
        println!("{model:16} {batch:5} {ipus:5}  {verdict:12} {seconds:8.2} {megabytes:15}");
    }

    println!("\nEstimated against published time per batch on ipu21 (target: within 20%)");
    println!("model            batch  published ms  estimated ms   error  fitted on");
    for (model, batch, items_per_second, is_fitted) in PUBLISHED {
        let published = 1e3 * batch as f64 / items_per_second;
        let estimated = 1e3 * compile(&folder, model, batch, "ipu21", 1)?.estimated_seconds();
        let error = 100.0 * (estimated / published - 1.0);
        let fitted = if is_fitted { "yes" } else { "no" };
        println!("{model:16} {batch:5} {published:13.3} {estimated:13.3} {error:+6.1}%  {fitted}");
    }
    Ok(())
}

fn compile(folder: &Path, model: &str, batch: usize, target: &str, ipus: u32) -> Result<Plan> {
    let mut shapes = Shapes::default().with_dim("batch", batch);
    if !model.starts_with("resnet") {
        shapes = shapes.with_dim("sequence", SEQUENCE);
    }
    let options = CompileOptions::default().with_ipus(IpuCount::Exactly(ipus));
    let session = Session::new(DeviceChoice::model().with_target(target)).with_options(options);
    let program = session.compile(folder.join(format!("{model}.onnx")), &shapes)?;
    Ok(program.plan().clone())
}
