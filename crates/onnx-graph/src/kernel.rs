//! One node, ready to run on the host.

use std::fmt;

use bytes::Bytes;
use host_tensor::TensorType;

use crate::KernelError;
use crate::ops::{self, OpError, Operand, Runner};
use crate::spec::Spec;

/// What a kernel knows about one of its inputs before it runs.
#[derive(Clone, Debug)]
pub struct KernelInput {
    tensor_type: TensorType,
    data: Option<Bytes>,
}

impl KernelInput {
    /// An input whose data arrives with each run.
    pub fn activation(tensor_type: TensorType) -> Self {
        Self {
            tensor_type,
            data: None,
        }
    }

    /// An input whose data never changes, so that the kernel can prepare it once.
    pub fn weight(tensor_type: TensorType, data: Bytes) -> Self {
        Self {
            tensor_type,
            data: Some(data),
        }
    }
}

/// The optimised implementation of one node for fixed types. Runs on the calling thread.
///
/// Nothing about a spec is trusted: a damaged one gives an error. A panic inside tract is caught
/// and becomes an error too, though the process's panic hook still sees it.
pub struct Kernel {
    op_type: String,
    /// The byte length of each input, or `None` for a weight.
    input_lengths: Vec<Option<usize>>,
    runner: Runner,
}

impl Kernel {
    /// Builds the kernel of [`Node::kernel_spec`](crate::Node::kernel_spec), for the node's inputs
    /// and outputs in order.
    pub fn new(
        spec: &[u8],
        inputs: &[KernelInput],
        outputs: &[TensorType],
    ) -> Result<Self, KernelError> {
        let spec = Spec::from_bytes(Bytes::copy_from_slice(spec));
        let spec = spec.map_err(|error| KernelError::BadSpec {
            reason: error.to_string(),
        })?;
        let runner = build(&spec, inputs, outputs).map_err(|error| KernelError::Build {
            op_type: spec.op_type.clone(),
            reason: error.to_string(),
        })?;
        let length = |input: &KernelInput| {
            let is_activation = input.data.is_none();
            is_activation.then(|| input.tensor_type.byte_len())
        };
        Ok(Self {
            op_type: spec.op_type,
            input_lengths: inputs.iter().map(length).collect(),
            runner,
        })
    }

    /// Computes the bytes of each output from those of each input.
    ///
    /// `inputs` has one slice for every input given to [`Kernel::new`], with any alignment. The
    /// slices of weights are not read, and may be empty.
    pub fn run(&self, inputs: &[&[u8]]) -> Result<Vec<Bytes>, KernelError> {
        self.check_inputs(inputs)
            .and_then(|()| (self.runner)(inputs))
            .map_err(|error| KernelError::Run {
                op_type: self.op_type.clone(),
                reason: error.to_string(),
            })
    }

    fn check_inputs(&self, inputs: &[&[u8]]) -> Result<(), OpError> {
        let (expected, given) = (self.input_lengths.len(), inputs.len());
        ops::ensure!(given == expected, "it takes {expected} inputs, not {given}");
        for (index, (input, length)) in inputs.iter().zip(&self.input_lengths).enumerate() {
            let (expected, given) = (length.unwrap_or(input.len()), input.len());
            ops::ensure!(
                given == expected,
                "input {index} takes {expected} bytes, not {given}"
            );
        }
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("op_type", &self.op_type)
            .finish_non_exhaustive()
    }
}

fn build(spec: &Spec, inputs: &[KernelInput], outputs: &[TensorType]) -> Result<Runner, OpError> {
    let operand = |input: &KernelInput| Operand::new(input.tensor_type.clone(), input.data.clone());
    let operands = inputs.iter().map(operand).collect::<Result<_, _>>()?;
    let plan = ops::plan_spec(spec, operands, 0)?;
    ops::ensure!(
        plan.outputs == outputs,
        "it gives {}, not {}",
        ops::list(&plan.outputs),
        ops::list(outputs)
    );
    plan.build()
}
