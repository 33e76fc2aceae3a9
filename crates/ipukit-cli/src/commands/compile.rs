//! `ipukit compile`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use ipukit::compiler::{self, DimLimit, MaxDim};
use ipukit::device::DeviceType;
use ipukit::executable::Plan;
use ipukit::onnx::{Flavor, Model, Saved};
use ipukit::{DeviceChoice, Shapes};

use crate::Context;
use crate::advice::advise;
use crate::build_flags::BuildFlags;
use crate::device_flags::device_error;
use crate::exit::Exit;
use crate::files::title_of;
use crate::summary::Summary;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ipukit compile model.onnx --dim batch=8 --report report.html
  ipukit compile model.onnx --dim batch=8 --ipus auto --target bow
  ipukit compile model.onnx --dim sequence=128 --max-dim batch
  ipukit compile model.onnx --emit-onnx reordered.onnx")]
pub(crate) struct Arguments {
    /// The model. Its weight file is read only to save or cache an executable
    #[arg(value_name = "MODEL.onnx")]
    path: PathBuf,

    /// Find the largest value of this dimension that fits
    #[arg(long, value_name = "NAME")]
    max_dim: Option<String>,

    /// Write the model with its nodes in the scheduled order
    #[arg(long, value_name = "FILE")]
    emit_onnx: Option<PathBuf>,

    /// Also add the attributes that make this runtime follow the plan
    #[arg(
        long,
        value_name = "RUNTIME",
        requires = "emit_onnx",
        ignore_case = true
    )]
    emit_onnx_for: Option<Runtime>,

    /// Compile for the IPU model, which is the default
    #[arg(long, conflicts_with = "hardware")]
    model: bool,

    /// Also run the vendor's compiler, for real IPUs. It needs the SDK and the shim, but no IPU
    #[arg(long)]
    hardware: bool,

    #[command(flatten)]
    build: BuildFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Popart,
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let Arguments { path, build, .. } = arguments;
    let device = arguments.device()?;
    let session = build.session(&device, context)?;
    let mut shapes = build.dims.apply_to(Shapes::default())?;

    let search = match &arguments.max_dim {
        Some(name) => Some((name, arguments.search(name, &device, &shapes)?)),
        None => None,
    };
    if let Some((_, found)) = &search {
        shapes.dims = found.compiled.plan().dims.clone();
    }

    let mut program = session.compile(path, &shapes).map_err(advise)?;
    let title = title_of(path);
    let mut written = build.write_files(&mut program, &title, context)?;
    if let Some(destination) = &arguments.emit_onnx {
        arguments.emit(destination, &shapes, program.plan(), context)?;
        written.push(destination.clone());
    }

    let mut summary = Summary::new(&title, &program);
    if let Some((name, found)) = &search {
        summary.add_field("max_dim", found.value.unwrap_or(0));
        summary.add_row("Largest", describe_search(name, found));
    }
    summary.add_written(&written);
    summary.print(&context.console)?;
    Ok(Exit::Done)
}

impl Arguments {
    fn device(&self) -> Result<DeviceChoice> {
        let device_type = if self.hardware {
            DeviceType::OfflineIpu
        } else {
            DeviceType::IpuModel
        };
        let choice = DeviceChoice::from_env().map_err(device_error)?;
        Ok(self.build.target.apply_to(choice.with_type(device_type)))
    }

    fn search(&self, name: &str, device: &DeviceChoice, shapes: &Shapes) -> Result<MaxDim> {
        let chip = device.target().map_err(device_error)?;
        let options = self.build.options(device)?;
        compiler::max_dim(&Model::load(&self.path)?, shapes, name, &chip, &options).map_err(advise)
    }

    fn emit(
        &self,
        destination: &Path,
        shapes: &Shapes,
        plan: &Plan,
        context: &Context,
    ) -> Result<()> {
        let flavor = match self.emit_onnx_for {
            Some(Runtime::Popart) => Flavor::Popart,
            None => Flavor::Onnx,
        };
        let model = Model::load(&self.path)?;
        let reordered = compiler::reorder_model(&model, shapes, plan, flavor).map_err(advise)?;
        for warning in reordered.warnings() {
            context.console.warn(warning);
        }
        let mut saved = Saved::default();
        context.write_with(destination, || {
            saved = reordered.save(destination)?;
            Ok(())
        })?;
        for path in &saved.missing_weight_files {
            (context.console).warn(format!("the written model needs its weights at {path:?}"));
        }
        for path in &saved.weight_files {
            (context.console).note(format!("the written model reads its weights from {path:?}"));
        }
        Ok(())
    }
}

fn describe_search(name: &str, found: &MaxDim) -> String {
    let Some(value) = found.value else {
        return format!("no value of {name} fits");
    };
    match &found.limit {
        DimLimit::Memory => format!("{name}={value}; larger values do not fit"),
        DimLimit::Model(error) => {
            format!("{name}={value}; beyond it the model is invalid:\n{error}")
        }
        _ => format!("{name}={value}, where the search stops"),
    }
}
