//! Runs a plan exactly as written.
//!
//! Between steps an activation exists only at its planned place in its stage's arena. Nothing here
//! corrects or works around a plan, so a wrong one computes wrong values, unless shadow memory
//! stops it first.

mod arena;
mod error;
mod shadow;
mod stage;
mod step;

use std::collections::BTreeMap;

use bytes::Bytes;
use device_core::provider::Program;
use device_core::{DeviceError, DeviceInfo, DeviceType, RunOutput, Target};
use host_tensor::{NamedTensors, Tensor, TensorType};
use ipu_executable::{Action, Executable, Plan, Stage, TensorKind};

pub use error::{EngineError, MemoryFault};
use stage::LoadedStage;

/// Whether reads of activations are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryChecks {
    Off,
    Shadow,
}

pub(crate) struct ModelProgram {
    executable: Executable,
    inputs: BTreeMap<String, TensorType>,
    /// One for each stage of the plan, so never empty.
    stages: Vec<LoadedStage>,
    estimated_cycles: Option<u64>,
}

impl ModelProgram {
    pub(crate) fn load(
        image: Bytes,
        device: &DeviceInfo,
        checks: MemoryChecks,
    ) -> Result<Self, DeviceError> {
        let executable = Executable::from_image(image).map_err(DeviceError::invalid_image)?;
        let plan = executable.plan();
        check_tile_memory(plan, &device.target)?;
        executable
            .check_target(&device.target)
            .map_err(DeviceError::invalid_image)?;
        check_runnable(plan)?;

        let stages = (0..plan.stages.len()).map(|ipu| LoadedStage::load(&executable, ipu, checks));
        let inputs = plan.inputs.iter().map(|port| {
            (
                port.name.clone(),
                plan.tensor(port.tensor).tensor_type.clone(),
            )
        });
        // One batch passes through every stage in turn. Validation has bounded this sum.
        let cycles = plan.stages.iter().map(Stage::estimated_cycles).sum();
        Ok(Self {
            inputs: inputs.collect(),
            stages: stages.collect::<Result<_, _>>()?,
            estimated_cycles: (device.device_type != DeviceType::Cpu).then_some(cycles),
            executable,
        })
    }

    fn run_stages(&mut self, inputs: &NamedTensors) -> Result<(), EngineError> {
        let plan = self.executable.plan();
        self.stages.iter_mut().for_each(LoadedStage::begin_run);
        for port in &plan.inputs {
            self.stages[0].receive(port.tensor, inputs[&port.name].bytes());
        }
        let mut previous: Option<&LoadedStage> = None;
        for (stage, planned) in self.stages.iter_mut().zip(&plan.stages) {
            if let Some(previous) = previous {
                for &tensor in &planned.receives {
                    stage.receive(
                        tensor,
                        previous.send(plan, tensor, "the copy to the next IPU")?,
                    );
                }
            }
            stage.run(plan)?;
            previous = Some(stage);
        }
        Ok(())
    }

    fn collect_outputs(&self) -> Result<NamedTensors, DeviceError> {
        let plan = self.executable.plan();
        let last = &self.stages[self.stages.len() - 1];
        let outputs = plan.outputs.iter().map(|port| {
            let storage = plan.storage_of(port.tensor);
            let bytes = match plan.tensor(storage).kind {
                TensorKind::Weight => self.executable.weight(storage),
                _ => Bytes::copy_from_slice(last.send(plan, storage, "the copy to the host")?),
            };
            let tensor = Tensor::new(plan.tensor(port.tensor).tensor_type.clone(), bytes);
            Ok((port.name.clone(), tensor.map_err(DeviceError::provider)?))
        });
        outputs.collect()
    }
}

impl Program for ModelProgram {
    fn inputs(&self) -> &BTreeMap<String, TensorType> {
        &self.inputs
    }

    fn run(&mut self, inputs: &NamedTensors) -> Result<RunOutput, DeviceError> {
        self.run_stages(inputs)?;
        Ok(RunOutput::new(
            self.collect_outputs()?,
            self.estimated_cycles,
        ))
    }
}

/// Holds the plan to this device's tiles, whatever it says of its own target.
fn check_tile_memory(plan: &Plan, device: &Target) -> Result<(), DeviceError> {
    // With another number of tiles the plan's figures do not apply, and its target is refused.
    let same_tiles = plan.target.tiles_per_ipu() == device.tiles_per_ipu();
    let Some(available_bytes) = device.bytes_per_tile().filter(|_| same_tiles) else {
        return Ok(());
    };
    let mut needs = (0..).zip(plan.stages.iter().map(Stage::bytes_per_tile));
    match needs.find(|&(_, needed_bytes)| needed_bytes > available_bytes) {
        Some((ipu, needed_bytes)) => Err(DeviceError::OutOfMemory {
            ipu,
            needed_bytes,
            available_bytes,
        }),
        None => Ok(()),
    }
}

/// Lists all that cannot run at once, before any time goes into building kernels.
fn check_runnable(plan: &Plan) -> Result<(), EngineError> {
    let problems = plan.steps().filter_map(|step| match &step.action {
        Action::Kernel(_) | Action::View => None,
        Action::Unsupported(reason) => Some(format!("{}: {reason}", error::describe(step))),
        _ => Some(error::describe(step)),
    });
    let steps: Vec<_> = problems.collect();
    if steps.is_empty() {
        Ok(())
    } else {
        Err(EngineError::Unsupported { steps })
    }
}
