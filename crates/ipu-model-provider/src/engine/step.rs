//! A step that computes, with its kernel built and its weights bound.

use bytes::Bytes;
use ipu_executable::{Executable, Step, TensorId, TensorKind};
use onnx_graph::{Kernel, KernelError, KernelInput};

use super::arena::Arena;

pub(super) struct KernelStep {
    /// The position among all the steps of the stage, views included.
    pub(super) position: usize,
    kernel: Kernel,
    /// For each input, the activation that owns its bytes, or `None` for a weight.
    operands: Vec<Option<TensorId>>,
}

impl KernelStep {
    pub(super) fn load(
        executable: &Executable,
        position: usize,
        step: &Step,
        spec: &[u8],
    ) -> Result<Self, KernelError> {
        let plan = executable.plan();
        let type_of = |id: TensorId| plan.tensor(id).tensor_type.clone();
        let bind = |&input: &TensorId| {
            let storage = plan.storage_of(input);
            match plan.tensor(storage).kind {
                TensorKind::Weight => (
                    None,
                    KernelInput::weight(type_of(input), executable.weight(storage)),
                ),
                _ => (Some(storage), KernelInput::activation(type_of(input))),
            }
        };
        let (operands, inputs): (_, Vec<_>) = step.inputs.iter().map(bind).unzip();
        let outputs: Vec<_> = step.outputs.iter().copied().map(type_of).collect();
        let kernel = Kernel::new(spec, &inputs, &outputs)?;
        Ok(Self {
            position,
            kernel,
            operands,
        })
    }

    /// The activations that it reads.
    pub(super) fn activations(&self) -> impl Iterator<Item = TensorId> {
        self.operands.iter().flatten().copied()
    }

    pub(super) fn compute(&self, arena: &Arena) -> Result<Vec<Bytes>, KernelError> {
        // The kernel already has its weights.
        let bytes = |operand: &Option<TensorId>| operand.map_or(&[][..], |id| arena.bytes(id));
        self.kernel
            .run(&self.operands.iter().map(bytes).collect::<Vec<_>>())
    }
}
