//! By how much, where and why a plan does not fit.

use std::cmp::Reverse;
use std::fmt;

use ipu_executable::{Buffer, Plan, Stage, Step, TensorDef, TensorKind, Verdict};

use crate::dataflow::{Unit, distinct};

/// How many of the live tensors the message lists.
const LISTED_TENSORS: usize = 8;

/// The point at which a plan's fullest IPU is furthest over its memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shortfall {
    /// Whether a fit is ruled out or only not found.
    pub verdict: Verdict,
    /// The fullest IPU.
    pub ipu: usize,
    /// Estimated bytes that each of its tiles would need.
    pub needed_bytes_per_tile: u64,
    /// The bytes that each tile may use, after the reserve.
    pub usable_bytes_per_tile: u64,
    /// The exact size of its weights.
    pub weight_bytes: u64,
    /// The step at which most grains are live, unless the model computes nothing.
    pub step: Option<Step>,
    /// The activations live at that step, largest first.
    pub live_tensors: Vec<TensorDef>,
    /// The largest tensor, if it is more than a whole IPU may hold.
    pub oversized_tensor: Option<TensorDef>,
    /// Whether that step, with its weights and the tensors live there, is too much for any IPU.
    pub is_step_oversized: bool,
}

impl Shortfall {
    /// `None` if the plan fits.
    pub fn of(plan: &Plan) -> Option<Self> {
        if plan.analysis.verdict == Verdict::Fits {
            return None;
        }
        let stages = plan.stages.iter().enumerate();
        let (ipu, stage) = stages.min_by_key(|(_, stage)| Reverse(stage.used_grains()))?;
        let position = fullest_position(stage);
        let live = (stage.buffers.iter()).filter(|buffer| buffer.steps.contains(&position));
        let step = stage.steps.get(position);
        let live_grains: u64 = live.clone().map(|buffer| buffer.size_grains).sum();
        let step_grains = live_grains + step.map_or(0, |step| weight_grains(plan, step));
        let mut live_tensors: Vec<TensorDef> = live
            .filter_map(|buffer| occupant(plan, stage, buffer, position).cloned())
            .collect();
        live_tensors.sort_by_key(|tensor| Reverse(byte_len(tensor)));

        let owners = (plan.tensors.iter()).filter(|it| !matches!(it.kind, TensorKind::View { .. }));
        let largest = owners.min_by_key(|tensor| Reverse(byte_len(tensor)));
        let usable_bytes = plan.usable_grains.saturating_mul(plan.bytes_per_grain());
        Some(Self {
            verdict: plan.analysis.verdict,
            ipu,
            needed_bytes_per_tile: stage.bytes_per_tile(),
            usable_bytes_per_tile: plan.usable_bytes_per_tile(),
            weight_bytes: stage.weight_bytes,
            step: step.cloned(),
            is_step_oversized: step_grains > plan.usable_grains,
            live_tensors,
            oversized_tensor: largest.filter(|it| byte_len(it) > usable_bytes).cloned(),
        })
    }

    /// Estimated bytes that each tile of the fullest IPU lacks.
    pub fn missing_bytes_per_tile(&self) -> u64 {
        (self.needed_bytes_per_tile).saturating_sub(self.usable_bytes_per_tile)
    }
}

fn byte_len(tensor: &TensorDef) -> u64 {
    tensor.tensor_type.byte_len() as u64
}

fn weight_grains(plan: &Plan, step: &Step) -> u64 {
    let owners = distinct(step.inputs.iter().map(|&input| plan.storage_of(input)));
    let tensors = owners.into_iter().map(|owner| plan.tensor(owner));
    let weights = tensors.filter(|tensor| tensor.kind == TensorKind::Weight);
    let grain = Unit::grain_of(&plan.target);
    weights.map(|weight| grain.measure(byte_len(weight))).sum()
}

fn fullest_position(stage: &Stage) -> usize {
    let mut live_grains = vec![0_u64; stage.steps.len().max(1)];
    for buffer in &stage.buffers {
        for live in &mut live_grains[buffer.steps.clone()] {
            *live += buffer.size_grains;
        }
    }
    let fullest = (0..live_grains.len()).min_by_key(|&position| Reverse(live_grains[position]));
    fullest.unwrap_or(0)
}

/// The tensor that `buffer` holds once the step at `position` has run.
fn occupant<'a>(
    plan: &'a Plan,
    stage: &Stage,
    buffer: &Buffer,
    position: usize,
) -> Option<&'a TensorDef> {
    let so_far = stage.steps.get(buffer.steps.start..=position);
    let written = so_far.into_iter().flatten().flat_map(|step| &step.outputs);
    let latest = written.rev().find(|it| buffer.tensors.contains(it));
    Some(plan.tensor(*latest.or(buffer.tensors.first())?))
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let standing = match self.verdict {
            Verdict::CannotFit => "no order, split or placement can fit (proven)",
            _ => "this is the best plan found, and a fit is not ruled out",
        };
        writeln!(f, "the model does not fit: {standing}")?;
        writeln!(
            f,
            "IPU {} needs {} bytes on each tile and may use {}: {} bytes over (estimated)",
            self.ipu,
            self.needed_bytes_per_tile,
            self.usable_bytes_per_tile,
            self.missing_bytes_per_tile(),
        )?;
        write!(f, "it holds {} bytes of weights (exact)", self.weight_bytes)?;
        if let Some(Step { op_type, name, .. }) = &self.step {
            write!(f, " and peaks at {} {name:?}", op_type.escape_debug())?;
        }
        writeln!(f, ", with these tensors live:")?;
        for tensor in self.live_tensors.iter().take(LISTED_TENSORS) {
            let (bytes, name) = (byte_len(tensor), &tensor.name);
            writeln!(f, "  {bytes:>12} bytes  {name:?} {}", tensor.tensor_type)?;
        }
        if let Some(rest @ [_, ..]) = self.live_tensors.get(LISTED_TENSORS..) {
            let bytes: u64 = rest.iter().map(byte_len).sum();
            writeln!(f, "  {bytes:>12} bytes  in {} more", rest.len())?;
        }
        match &self.oversized_tensor {
            Some(tensor) => write!(
                f,
                "the tensor {:?} alone takes {} bytes, more than one IPU holds, so more IPUs will \
                 not help; make it smaller",
                tensor.name,
                byte_len(tensor),
            ),
            None if self.is_step_oversized => f.write_str(
                "that op alone needs more than one IPU holds, so more IPUs will not help; try \
                 smaller dimensions or a narrower type",
            ),
            None => f.write_str("try more IPUs, smaller dimensions or a narrower type"),
        }
    }
}
