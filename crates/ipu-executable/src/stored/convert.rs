//! Conversions between the public plan and its stored form, each beside its inverse.

use device_core::{Target, TargetFacts};
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::v1;
use crate::{
    Action, Analysis, Buffer, Cycles, ExecutableError, Plan, Port, Stage, Step, TensorDef,
    TensorId, TensorKind, Verdict,
};

fn each<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

fn numbers(ids: &[TensorId]) -> Vec<u32> {
    ids.iter().map(|id| id.0).collect()
}

fn ids(numbers: Vec<u32>) -> Vec<TensorId> {
    numbers.into_iter().map(TensorId).collect()
}

impl From<&Plan> for v1::Plan {
    fn from(plan: &Plan) -> Self {
        Self {
            name: plan.name.clone(),
            target: plan.target.facts().into(),
            dims: plan.dims.clone(),
            usable_grains: plan.usable_grains,
            tensors: each(&plan.tensors),
            inputs: each(&plan.inputs),
            outputs: each(&plan.outputs),
            stages: each(&plan.stages),
            analysis: (&plan.analysis).into(),
        }
    }
}

impl TryFrom<v1::Plan> for Plan {
    type Error = ExecutableError;

    fn try_from(plan: v1::Plan) -> Result<Self, ExecutableError> {
        let tensors = plan.tensors.into_iter().map(v1::Tensor::into_definition);
        Ok(Self {
            name: plan.name,
            target: plan.target.into_target()?,
            dims: plan.dims,
            usable_grains: plan.usable_grains,
            tensors: tensors.collect::<Result<_, _>>()?,
            inputs: each(plan.inputs),
            outputs: each(plan.outputs),
            stages: each(plan.stages),
            analysis: plan.analysis.into(),
        })
    }
}

impl From<&TargetFacts> for v1::Target {
    fn from(facts: &TargetFacts) -> Self {
        Self {
            name: facts.name.clone(),
            architecture: facts.architecture.clone(),
            ipus: facts.ipus,
            tiles_per_ipu: facts.tiles_per_ipu,
            bytes_per_tile: facts.bytes_per_tile,
            workers: facts.workers,
            clock_hz: facts.clock_hz,
            fp32_flops_per_cycle: facts.fp32_flops_per_cycle,
            fp16_flops_per_cycle: facts.fp16_flops_per_cycle,
            fp8_flops_per_cycle: facts.fp8_flops_per_cycle,
            exchange_bytes_per_cycle: facts.exchange_bytes_per_cycle,
            link_bytes_per_second: facts.link_bytes_per_second,
            on_chip_sync_cycles: facts.on_chip_sync_cycles,
            inter_ipu_sync_cycles: facts.inter_ipu_sync_cycles,
        }
    }
}

impl v1::Target {
    fn into_target(self) -> Result<Target, ExecutableError> {
        let mut facts = TargetFacts::default();
        facts.name = self.name;
        facts.architecture = self.architecture;
        facts.ipus = self.ipus;
        facts.tiles_per_ipu = self.tiles_per_ipu;
        facts.bytes_per_tile = self.bytes_per_tile;
        facts.workers = self.workers;
        facts.clock_hz = self.clock_hz;
        facts.fp32_flops_per_cycle = self.fp32_flops_per_cycle;
        facts.fp16_flops_per_cycle = self.fp16_flops_per_cycle;
        facts.fp8_flops_per_cycle = self.fp8_flops_per_cycle;
        facts.exchange_bytes_per_cycle = self.exchange_bytes_per_cycle;
        facts.link_bytes_per_second = self.link_bytes_per_second;
        facts.on_chip_sync_cycles = self.on_chip_sync_cycles;
        facts.inter_ipu_sync_cycles = self.inter_ipu_sync_cycles;
        Target::from_facts(facts)
            .map_err(|error| ExecutableError::invalid(format!("in its target, {error}")))
    }
}

impl From<&TensorDef> for v1::Tensor {
    fn from(tensor: &TensorDef) -> Self {
        Self {
            name: tensor.name.clone(),
            data_type: tensor.tensor_type.data_type().onnx_code(),
            shape: tensor.tensor_type.shape().to_vec(),
            kind: match tensor.kind {
                TensorKind::Weight => v1::TensorKind::Weight,
                TensorKind::Activation => v1::TensorKind::Activation,
                TensorKind::View { base } => v1::TensorKind::View(base.0),
            },
        }
    }
}

impl v1::Tensor {
    fn into_definition(self) -> Result<TensorDef, ExecutableError> {
        let invalid = |why: &dyn std::error::Error| {
            ExecutableError::invalid(format!("tensor {:?}: {why}", self.name))
        };
        let data_type = DataType::from_onnx_code(self.data_type).map_err(|why| invalid(&why))?;
        let tensor_type = TensorType::new(data_type, self.shape).map_err(|why| invalid(&why))?;
        let kind = match self.kind {
            v1::TensorKind::Weight => TensorKind::Weight,
            v1::TensorKind::Activation => TensorKind::Activation,
            v1::TensorKind::View(base) => TensorKind::View {
                base: TensorId(base),
            },
        };
        Ok(TensorDef::new(self.name, tensor_type, kind))
    }
}

impl From<&Port> for v1::Port {
    fn from(port: &Port) -> Self {
        Self {
            name: port.name.clone(),
            tensor: port.tensor.0,
        }
    }
}

impl From<v1::Port> for Port {
    fn from(port: v1::Port) -> Self {
        Self::new(port.name, TensorId(port.tensor))
    }
}

impl From<&Stage> for v1::Stage {
    fn from(stage: &Stage) -> Self {
        Self {
            receives: numbers(&stage.receives),
            steps: each(&stage.steps),
            buffers: each(&stage.buffers),
            weights: numbers(&stage.weights),
            weight_bytes: stage.weight_bytes,
            weight_grains: stage.weight_grains,
            arena_grains: stage.arena_grains,
            peak_grains: stage.peak_grains,
            link_cycles: stage.link_cycles,
        }
    }
}

impl From<v1::Stage> for Stage {
    fn from(stage: v1::Stage) -> Self {
        Self {
            receives: ids(stage.receives),
            steps: each(stage.steps),
            buffers: each(stage.buffers),
            weights: ids(stage.weights),
            weight_bytes: stage.weight_bytes,
            weight_grains: stage.weight_grains,
            arena_grains: stage.arena_grains,
            peak_grains: stage.peak_grains,
            link_cycles: stage.link_cycles,
        }
    }
}

impl From<&Step> for v1::Step {
    fn from(step: &Step) -> Self {
        Self {
            name: step.name.clone(),
            op_type: step.op_type.clone(),
            action: match &step.action {
                Action::Kernel(spec) => v1::Action::Kernel(v1::ByteString(spec.clone())),
                Action::View => v1::Action::View,
                Action::Unsupported(reason) => v1::Action::Unsupported(reason.clone()),
            },
            inputs: numbers(&step.inputs),
            outputs: numbers(&step.outputs),
            live_bytes: step.live_bytes,
            compute_cycles: step.cycles.compute,
            exchange_cycles: step.cycles.exchange,
            sync_cycles: step.cycles.sync,
        }
    }
}

impl From<v1::Step> for Step {
    fn from(step: v1::Step) -> Self {
        Self {
            name: step.name,
            op_type: step.op_type,
            action: match step.action {
                v1::Action::Kernel(spec) => Action::Kernel(spec.0),
                v1::Action::View => Action::View,
                v1::Action::Unsupported(reason) => Action::Unsupported(reason),
            },
            inputs: ids(step.inputs),
            outputs: ids(step.outputs),
            live_bytes: step.live_bytes,
            cycles: Cycles::new(step.compute_cycles, step.exchange_cycles, step.sync_cycles),
        }
    }
}

impl From<&Buffer> for v1::Buffer {
    fn from(buffer: &Buffer) -> Self {
        Self {
            tensors: numbers(&buffer.tensors),
            start_step: buffer.steps.start,
            end_step: buffer.steps.end,
            offset_grains: buffer.offset_grains,
            size_grains: buffer.size_grains,
            size_bytes: buffer.size_bytes,
        }
    }
}

impl From<v1::Buffer> for Buffer {
    fn from(buffer: v1::Buffer) -> Self {
        Self {
            tensors: ids(buffer.tensors),
            steps: buffer.start_step..buffer.end_step,
            offset_grains: buffer.offset_grains,
            size_grains: buffer.size_grains,
            size_bytes: buffer.size_bytes,
        }
    }
}

impl From<&Analysis> for v1::Analysis {
    fn from(analysis: &Analysis) -> Self {
        Self {
            verdict: match analysis.verdict {
                Verdict::Fits => v1::Verdict::Fits,
                Verdict::CannotFit => v1::Verdict::CannotFit,
                Verdict::NoFitFound => v1::Verdict::NoFitFound,
            },
            input_order_live_bytes: analysis.input_order_live_bytes.clone(),
            input_order_peak_bytes: analysis.input_order_peak_bytes,
            peak_lower_bound: analysis.peak_lower_bound,
        }
    }
}

impl From<v1::Analysis> for Analysis {
    fn from(analysis: v1::Analysis) -> Self {
        Self {
            verdict: match analysis.verdict {
                v1::Verdict::Fits => Verdict::Fits,
                v1::Verdict::CannotFit => Verdict::CannotFit,
                v1::Verdict::NoFitFound => Verdict::NoFitFound,
            },
            input_order_live_bytes: analysis.input_order_live_bytes,
            input_order_peak_bytes: analysis.input_order_peak_bytes,
            peak_lower_bound: analysis.peak_lower_bound,
        }
    }
}
