//! An op and its annotations.

use super::TensorId;

/// The part of a program that an op belongs to. The first four run in the order listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecutionContext {
    /// Copies weights to the device.
    WeightsFromHost,
    /// The forward and backward passes.
    #[default]
    Normal,
    /// Runs once after gradients have been accumulated, as weight updates do.
    AccumulateOuter,
    /// Copies weights to the host.
    WeightsToHost,
    /// Copies optimizer settings to the device. It may run at any point.
    OptimizerFromHost,
    /// Belongs to a subgraph. It may run at any point.
    Subgraph,
}

/// Where an op lies relative to the loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossPath {
    /// No path leads to or from the loss, or none is known.
    #[default]
    Unrelated,
    /// A path leads from the op to the loss.
    ToLoss,
    /// A path leads from the loss to the op. The op that computes the loss is marked this way too.
    FromLoss,
}

/// An op of an [`AnnotatedGraph`](super::AnnotatedGraph).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Op {
    pub(super) op_type: String,
    name: Option<String>,
    pub(super) inputs: Vec<TensorId>,
    pub(super) overwritten: Vec<TensorId>,
    pub(super) outputs: Vec<TensorId>,
    pub(super) priority: f64,
    pub(super) execution_phase: Option<i32>,
    pub(super) batch_serial_phase: Option<i32>,
    pub(super) pipeline_stage: Option<i32>,
    pub(super) ipu: Option<i32>,
    pub(super) context: ExecutionContext,
    pub(super) loss_path: LossPath,
}

impl Op {
    /// An op of this type, such as `MatMul`, with no tensors and no annotations.
    pub fn new(op_type: impl Into<String>) -> Self {
        let op_type = op_type.into();
        Self {
            op_type,
            ..Self::default()
        }
    }

    /// Sets the name shown in errors and dumps, which is otherwise the type.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds tensors that the op reads. It runs after their producers, and keeps them live.
    pub fn with_inputs(mut self, tensors: impl IntoIterator<Item = TensorId>) -> Self {
        self.inputs.extend(tensors);
        self
    }

    /// Adds inputs that the op replaces entirely without reading them. It runs after their
    /// producers, but does not keep them live.
    pub fn with_overwritten_inputs(mut self, tensors: impl IntoIterator<Item = TensorId>) -> Self {
        self.overwritten.extend(tensors);
        self
    }

    /// Adds tensors that the op produces.
    pub fn with_outputs(mut self, tensors: impl IntoIterator<Item = TensorId>) -> Self {
        self.outputs.extend(tensors);
        self
    }

    /// Sets the priority. Higher runs earlier, whatever that costs in memory. The default is 0.
    pub fn with_priority(self, priority: f64) -> Self {
        Self { priority, ..self }
    }

    /// Puts the op in an execution phase. Lower phases run first.
    pub fn with_execution_phase(mut self, phase: i32) -> Self {
        self.execution_phase = Some(phase);
        self
    }

    /// Puts the op in a batch-serial phase. Lower phases are preferred first, and the op's
    /// priority then counts only within its phase.
    pub fn with_batch_serial_phase(mut self, phase: i32) -> Self {
        self.batch_serial_phase = Some(phase);
        self
    }

    /// Puts the op in a pipeline stage. In the normal context, lower stages run first.
    pub fn with_pipeline_stage(mut self, stage: i32) -> Self {
        self.pipeline_stage = Some(stage);
        self
    }

    /// Sets the op's IPU, which PopART calls its virtual graph. Only
    /// [`AccumulateOuterBins::PerIpu`](super::AccumulateOuterBins::PerIpu) reads it.
    pub fn with_ipu(mut self, ipu: i32) -> Self {
        self.ipu = Some(ipu);
        self
    }

    /// Sets the execution context. The default is [`ExecutionContext::Normal`].
    pub fn with_context(self, context: ExecutionContext) -> Self {
        Self { context, ..self }
    }

    /// Says where the op lies relative to the loss, for
    /// [`Features::implicit_recomputation`](super::Features::implicit_recomputation).
    pub fn with_loss_path(self, loss_path: LossPath) -> Self {
        Self { loss_path, ..self }
    }

    /// The name shown in errors and dumps.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.op_type)
    }

    /// Inputs, then outputs.
    pub(super) fn tensors(&self) -> impl Iterator<Item = TensorId> {
        let inputs = self.inputs.iter().chain(&self.overwritten);
        inputs.chain(&self.outputs).copied()
    }
}
