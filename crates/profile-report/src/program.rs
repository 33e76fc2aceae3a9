//! What a profile keeps of a plan: all that the report draws, and nothing needed only to run it.
//!
//! Every tensor id and step position is in range, and there is at least one stage. The page gets
//! these structs as JSON, so `page/types.js` describes them too.

use std::collections::BTreeMap;

use ipu_executable::{GRAIN_BYTES, Plan, TensorId, Verdict};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Program {
    pub name: String,
    pub dims: BTreeMap<String, u64>,
    #[serde(serialize_with = "crate::overview::as_text")]
    pub verdict: Verdict,
    /// `None` for a target with no memory limit.
    pub usable_bytes_per_tile: Option<u64>,
    pub input_order_live_bytes: Vec<u64>,
    pub input_order_peak_bytes: u64,
    pub peak_lower_bound: u64,
    pub tensors: Vec<Tensor>,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Tensor {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub shape: Vec<u64>,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stage {
    pub steps: Vec<Step>,
    pub placements: Vec<Placement>,
    /// Positions in [`Program::tensors`].
    pub weights: Vec<usize>,
    pub weight_bytes: u64,
    pub peak_bytes: u64,
    pub weight_bytes_per_tile: u64,
    pub arena_bytes_per_tile: u64,
    /// The least that an arena for this order could be.
    pub peak_bytes_per_tile: u64,
    pub link_cycles: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    pub name: String,
    pub op_type: String,
    pub live_bytes: u64,
    pub compute: u64,
    pub exchange: u64,
    pub sync: u64,
}

/// One tensor's stay in the arena. The stays of tensors that overwrite each other do not overlap:
/// the step that overwrites belongs to the new tensor.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Placement {
    /// A position in [`Program::tensors`].
    pub tensor: usize,
    /// With `end_step`, a half-open range of the stage's steps.
    pub first_step: usize,
    pub end_step: usize,
    /// Where it starts in each tile's share of the arena.
    pub offset: u64,
    pub bytes_per_tile: u64,
    /// Whether it is copied in from the host or the previous IPU, and not made by `first_step`.
    pub received: bool,
}

impl Program {
    pub(crate) fn from_plan(plan: &Plan) -> Self {
        let tensors = plan.tensors.iter().map(|tensor| Tensor {
            name: tensor.name.clone(),
            data_type: tensor.tensor_type.data_type().to_string(),
            shape: Vec::from_iter(tensor.tensor_type.shape().iter().map(|&dim| dim as u64)),
            bytes: tensor.tensor_type.byte_len() as u64,
        });
        let mut stages: Vec<Stage> = plan.stages.iter().map(Stage::from_plan).collect();
        if stages.is_empty() {
            stages.push(Stage::default());
        }
        let dims = plan.dims.iter();
        let limit = plan.target.bytes_per_tile();
        Self {
            name: plan.name.clone(),
            dims: BTreeMap::from_iter(dims.map(|(name, &size)| (name.clone(), size as u64))),
            verdict: plan.analysis.verdict,
            usable_bytes_per_tile: limit.map(|_| plan.usable_bytes_per_tile()),
            input_order_live_bytes: plan.analysis.input_order_live_bytes.clone(),
            input_order_peak_bytes: plan.analysis.input_order_peak_bytes,
            peak_lower_bound: plan.analysis.peak_lower_bound,
            tensors: tensors.collect(),
            stages,
        }
    }

    /// Every step in running order, with its IPU.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        let stages = self.stages.iter().enumerate();
        stages.flat_map(|(ipu, stage)| stage.steps.iter().map(move |step| (ipu, step)))
    }

    pub(crate) fn peak_bytes(&self) -> u64 {
        let peaks = self.stages.iter().map(|stage| stage.peak_bytes);
        peaks.max().unwrap_or(0)
    }

    pub(crate) fn slowest_stage_cycles(&self) -> u64 {
        self.stages.iter().map(Stage::cycles).max().unwrap_or(0)
    }

    /// The first of the stages that score highest, with its IPU.
    pub(crate) fn top_stage(&self, score: impl Fn(&Stage) -> u64) -> (usize, &Stage) {
        let stages = self.stages.iter().enumerate().rev();
        let top = stages.max_by_key(|(_, stage)| score(stage));
        top.expect("a program has a stage")
    }
}

impl Stage {
    fn from_plan(stage: &ipu_executable::Stage) -> Self {
        let steps = stage.steps.iter().map(|step| Step {
            name: step.name.clone(),
            op_type: step.op_type.clone(),
            live_bytes: step.live_bytes,
            compute: step.cycles.compute,
            exchange: step.cycles.exchange,
            sync: step.cycles.sync,
        });
        Self {
            steps: steps.collect(),
            placements: placements(stage),
            weights: stage.weights.iter().map(|id| id.index()).collect(),
            weight_bytes: stage.weight_bytes,
            peak_bytes: stage.peak_bytes(),
            weight_bytes_per_tile: bytes_per_tile(stage.weight_grains),
            arena_bytes_per_tile: bytes_per_tile(stage.arena_grains),
            peak_bytes_per_tile: bytes_per_tile(stage.peak_grains),
            link_cycles: stage.link_cycles,
        }
    }

    pub(crate) fn bytes_per_tile(&self) -> u64 {
        self.weight_bytes_per_tile
            .saturating_add(self.arena_bytes_per_tile)
    }

    pub(crate) fn cycles(&self) -> u64 {
        let steps = self.steps.iter().map(Step::cycles);
        steps.fold(self.link_cycles, u64::saturating_add)
    }

    /// The position of the first step with the most live bytes, or 0 if there are no steps.
    pub(crate) fn peak_step(&self) -> usize {
        let steps = self.steps.iter().enumerate().rev();
        let peak = steps.max_by_key(|(_, step)| step.live_bytes);
        peak.map_or(0, |(position, _)| position)
    }
}

impl Step {
    pub(crate) fn cycles(&self) -> u64 {
        self.compute
            .saturating_add(self.exchange)
            .saturating_add(self.sync)
    }
}

fn bytes_per_tile(grains: u64) -> u64 {
    grains.saturating_mul(GRAIN_BYTES)
}

/// Cuts each buffer at the steps where one of its tensors overwrites the one before.
fn placements(stage: &ipu_executable::Stage) -> Vec<Placement> {
    let mut made_at = BTreeMap::<TensorId, usize>::new();
    for (position, step) in stage.steps.iter().enumerate() {
        made_at.extend(step.outputs.iter().map(|&output| (output, position)));
    }
    let mut placements = Vec::new();
    for buffer in &stage.buffers {
        let mut first_step = buffer.steps.start;
        for (position, tensor) in buffer.tensors.iter().enumerate() {
            let next = buffer.tensors.get(position + 1);
            let overwritten_at = next.and_then(|next| made_at.get(next));
            let end_step = overwritten_at.map_or(buffer.steps.end, |&step| step);
            // An input that the very first step overwrites has no step of its own.
            if first_step < end_step {
                placements.push(Placement {
                    tensor: tensor.index(),
                    first_step,
                    end_step,
                    offset: bytes_per_tile(buffer.offset_grains),
                    bytes_per_tile: bytes_per_tile(buffer.size_grains),
                    received: !made_at.contains_key(tensor),
                });
                first_step = end_step;
            }
        }
    }
    placements
}
