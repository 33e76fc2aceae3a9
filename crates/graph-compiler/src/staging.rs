//! Cuts an order into pipeline stages and gives every activation its offset.

use std::collections::BTreeMap;
use std::ops::Range;

use device_core::Target;
use ipu_executable::{Buffer, Stage, Step};
use memory_planner::{self as planner, PackOptions, SplitProblem};

use crate::dataflow::{Dataflow, Unit};
use crate::liveness::{Chain, Liveness};
use crate::{CompileError, cost};

/// How often a split is redone with less room, when an arena turns out larger than its peak.
const SPLIT_ATTEMPTS: usize = 4;

/// Builds the stages for one order.
pub(crate) struct Staging<'a> {
    dataflow: &'a Dataflow,
    /// In the model's own order.
    steps: &'a [Step],
    liveness: &'a Liveness,
    grain: Unit,
    usable_grains: u64,
    // The rest are indexed by position.
    live_bytes: Vec<u64>,
    live_grains: Vec<u64>,
    /// The cost of a cut after each position.
    link_cycles: Vec<u64>,
}

impl<'a> Staging<'a> {
    pub(crate) fn new(
        dataflow: &'a Dataflow,
        steps: &'a [Step],
        liveness: &'a Liveness,
        target: &Target,
        usable_grains: u64,
    ) -> Self {
        let grain = Unit::grain_of(target);
        let carried = liveness.bytes_carried_on().into_iter();
        Self {
            dataflow,
            steps,
            liveness,
            grain,
            usable_grains,
            live_bytes: liveness.live(Unit::BYTE),
            live_grains: liveness.live(grain),
            link_cycles: carried.map(|bytes| cost::link(target, bytes)).collect(),
        }
    }

    /// The fewest IPUs that could hold this order if every arena met its peak.
    pub(crate) fn fewest_ipus(&self) -> Result<Option<usize>, CompileError> {
        let problem = self.split_problem(self.usable_grains);
        Ok(planner::fewest_stages(&problem)?)
    }

    /// The fastest stages that fit or, if none are found, those that come closest.
    pub(crate) fn stages(&self, ipus: usize) -> Result<Vec<Stage>, CompileError> {
        if ipus == 1 || self.liveness.len() == 1 {
            return Ok(vec![self.stage(0..self.liveness.len())?]);
        }
        let mut room = self.usable_grains;
        let mut attempts = Vec::new();
        for _ in 0..SPLIT_ATTEMPTS {
            let split = planner::split(&self.split_problem(room), ipus)?;
            let ranges = split.stages().iter().map(|stage| stage.steps.clone());
            let stages: Vec<Stage> =
                (ranges.map(|range| self.stage(range))).collect::<Result<_, CompileError>>()?;
            let is_final = !split.fits() || most_used_grains(&stages) <= self.usable_grains;
            let waste = |stage: &Stage| stage.arena_grains - stage.peak_grains;
            let margin = stages.iter().map(waste).max().unwrap_or(0);
            room = (room.saturating_sub(1)).min(self.usable_grains.saturating_sub(margin));
            attempts.push(stages);
            if is_final {
                break;
            }
        }
        let closest = attempts.into_iter().min_by_key(|it| most_used_grains(it));
        Ok(closest.expect("there is at least one attempt"))
    }

    fn split_problem(&self, room: u64) -> SplitProblem {
        let mut problem = SplitProblem::new(room);
        let weight_ids: BTreeMap<_, _> = (self.dataflow.weights_of(&self.liveness.order, true))
            .into_iter()
            .map(|id| (id, problem.add_weight(self.dataflow.size(id, self.grain))))
            .collect();
        for (position, &step) in self.liveness.order.iter().enumerate() {
            let is_last = position + 1 == self.liveness.len();
            let weights = self.dataflow.weights_of(&[step], is_last);
            problem.add_step(
                planner::Step::new(self.steps[step].cycles.total(), self.live_grains[position])
                    .with_weights(weights.iter().map(|weight| weight_ids[weight]))
                    .with_transfer_cycles(self.link_cycles[position]),
            );
        }
        problem
    }

    fn stage(&self, positions: Range<usize>) -> Result<Stage, CompileError> {
        let order = (self.liveness.order.get(positions.clone())).unwrap_or_default();
        let is_last = positions.end == self.liveness.len();
        let mut stage = Stage::default();
        for (&step, &live_bytes) in order.iter().zip(&self.live_bytes[positions.clone()]) {
            let mut step = self.steps[step].clone();
            step.live_bytes = live_bytes;
            stage.steps.push(step);
        }
        stage.weights = self.dataflow.weights_of(order, is_last);
        stage.weight_bytes = self.dataflow.total_size(&stage.weights, Unit::BYTE);
        stage.weight_grains = self.dataflow.total_size(&stage.weights, self.grain);

        let cut_before = positions.start.checked_sub(1);
        let cut_after = (!is_last).then_some(positions.end - 1);
        let cuts = cut_before.into_iter().chain(cut_after);
        stage.link_cycles = (cuts.map(|cut| self.link_cycles[cut])).fold(0, u64::saturating_add);

        for chain in &self.liveness.chains {
            self.add_buffer(&mut stage, chain, &positions);
        }
        self.place(&mut stage)?;
        Ok(stage)
    }

    /// Adds the part of `chain`, if any, that is live during the stage at `positions`.
    fn add_buffer(&self, stage: &mut Stage, chain: &Chain, positions: &Range<usize>) {
        let within_stage = |span: &Range<usize>| {
            let (start, end) = (span.start.max(positions.start), span.end.min(positions.end));
            (start < end).then(|| start - positions.start..end - positions.start)
        };
        let Some(steps) = within_stage(&chain.positions()) else {
            return;
        };
        let mut buffer = Buffer::default();
        buffer.steps = steps;
        buffer.size_bytes = chain.bytes;
        buffer.size_grains = self.grain.measure(chain.bytes);
        for life in &chain.lives {
            if within_stage(&life.positions).is_some() {
                buffer.tensors.push(life.tensor);
                if life.is_input || life.positions.start < positions.start {
                    stage.receives.push(life.tensor);
                }
            }
        }
        stage.buffers.push(buffer);
    }

    fn place(&self, stage: &mut Stage) -> Result<(), CompileError> {
        let to_request = |buffer: &Buffer| {
            let lifetime = buffer.steps.start as i64..buffer.steps.end as i64;
            planner::Buffer::new(lifetime, buffer.size_grains)
        };
        let requests: Vec<_> = stage.buffers.iter().map(to_request).collect();
        let room = self.usable_grains.saturating_sub(stage.weight_grains);
        let placement = planner::pack(&requests, &PackOptions::default().with_capacity(room))?;
        for (buffer, &offset) in stage.buffers.iter_mut().zip(placement.offsets()) {
            buffer.offset_grains = offset;
        }
        stage.arena_grains = placement.arena_size();
        stage.peak_grains = placement.lower_bound();
        Ok(())
    }
}

/// The memory of the fullest IPU.
pub(crate) fn most_used_grains(stages: &[Stage]) -> u64 {
    stages.iter().map(Stage::used_grains).max().unwrap_or(0)
}
