//! Puts the memory model to `graph-scheduler`, and chooses among the orders that come back.
//!
//! Whether a step can overwrite its input depends on the order, which a fixed list of allocs
//! cannot say. So such a step becomes two linked ops: the first uses the input, the second the
//! result. The two tensors are then live together only if the input has a later reader. That is
//! the memory model's rule, so the scheduler's bound holds whichever overwrites an order allows.

use graph_scheduler::{self as scheduler, Objective, OpId, Weight};
use ipu_executable::TensorId;

use crate::CompileError;
use crate::dataflow::{Dataflow, StepIndex, Unit};
use crate::liveness::Liveness;

/// The orders worth planning, and what no order can beat.
pub(crate) struct Orders {
    /// Distinct orders, best first: by peak grains, then by peak bytes.
    pub(crate) candidates: Vec<Liveness>,
    pub(crate) peak_bytes_bound: u64,
    pub(crate) peak_grains_bound: u64,
}

impl Orders {
    pub(crate) fn search(dataflow: &Dataflow, grain: Unit) -> Result<Self, CompileError> {
        let _span = tracing::info_span!("order", steps = dataflow.steps.len()).entered();
        let options = scheduler::Options::default().with_objective(Objective::Peak);

        // Bytes come first because they break the many ties between small tensors' grains.
        let in_bytes = SchedulingGraph::new(dataflow, &dataflow.input_order(), Unit::BYTE);
        let (by_bytes, schedule) = in_bytes.schedule(dataflow, &options)?;
        let peak_bytes_bound = in_bytes.bound_from(&schedule).unwrap_or(0);

        let in_grains = SchedulingGraph::new(dataflow, &by_bytes.order, grain);
        let mut peak_grains_bound = in_grains.peak_lower_bound();
        let mut candidates = vec![by_bytes];
        if candidates[0].peak(grain) > peak_grains_bound {
            let (by_grains, schedule) = in_grains.schedule(dataflow, &options)?;
            peak_grains_bound = peak_grains_bound.max(in_grains.bound_from(&schedule).unwrap_or(0));
            candidates.push(by_grains);
        }
        candidates.push(Liveness::of(dataflow, dataflow.input_order()));
        candidates.sort_by_cached_key(|order| (order.peak(grain), order.peak(Unit::BYTE)));
        candidates.dedup_by(|a, b| a.order == b.order);
        Ok(Self {
            candidates,
            peak_bytes_bound,
            peak_grains_bound,
        })
    }
}

/// A dataflow as a scheduler graph.
pub(crate) struct SchedulingGraph {
    pub(crate) graph: scheduler::Graph,
    /// For each op, the step that it completes.
    completes: Vec<Option<StepIndex>>,
    /// A bound on the peak that the graph cannot express.
    least_at_first_step: u64,
}

impl SchedulingGraph {
    /// The scheduler never does worse than `input_order`.
    pub(crate) fn new(dataflow: &Dataflow, input_order: &[StepIndex], unit: Unit) -> Self {
        let mut builder = Builder::new(dataflow, unit);
        let start = builder.add_op("inputs".into(), &dataflow.inputs, None);
        let mut op_of = vec![start; dataflow.steps.len()];
        for &step in input_order {
            let access = &dataflow.steps[step];
            let (first, last) = builder.add_step(step);
            if access.after.is_empty() {
                builder.graph.add_constraint(start, first);
            }
            for &earlier in &access.after {
                builder.graph.add_constraint(op_of[earlier], first);
            }
            op_of[step] = last;
        }
        let end = builder.add_op("outputs".into(), &dataflow.outputs, None);
        for op in op_of.into_iter().chain([start]) {
            builder.graph.add_constraint(op, end);
        }
        Self {
            graph: builder.graph,
            completes: builder.completes,
            least_at_first_step: dataflow.least_at_first_step(unit),
        }
    }

    pub(crate) fn schedule(
        &self,
        dataflow: &Dataflow,
        options: &scheduler::Options,
    ) -> Result<(Liveness, scheduler::Schedule), CompileError> {
        let schedule = scheduler::schedule(&self.graph, options)?;
        Ok((self.evaluate(dataflow, schedule.order()), schedule))
    }

    /// The memory model's bound on the peak, if `schedule` of this graph proved one.
    pub(crate) fn bound_from(&self, schedule: &scheduler::Schedule) -> Option<u64> {
        Some(schedule.peak_lower_bound()?.max(self.least_at_first_step))
    }

    fn evaluate(&self, dataflow: &Dataflow, ops: &[OpId]) -> Liveness {
        let steps = ops.iter().filter_map(|op| self.completes[op.index()]);
        Liveness::of(dataflow, steps.collect())
    }

    fn peak_lower_bound(&self) -> u64 {
        let input_order: Vec<OpId> = self.graph.ops().collect();
        scheduler::peak_lower_bound(&self.graph, &input_order)
            .expect("ops are added in a valid order")
            .max(self.least_at_first_step)
    }
}

struct Builder<'a> {
    dataflow: &'a Dataflow,
    unit: Unit,
    graph: scheduler::Graph,
    completes: Vec<Option<StepIndex>>,
    alloc_of: Vec<Option<scheduler::AllocId>>,
}

impl<'a> Builder<'a> {
    fn new(dataflow: &'a Dataflow, unit: Unit) -> Self {
        Self {
            dataflow,
            unit,
            graph: scheduler::Graph::new(),
            completes: Vec::new(),
            alloc_of: vec![None; dataflow.bytes.len()],
        }
    }

    /// Returns the step's first and last op.
    fn add_step(&mut self, step: StepIndex) -> (OpId, OpId) {
        let access = &self.dataflow.steps[step];
        let read_half = (!access.overwritable.is_empty())
            .then(|| self.add_op(format!("step {step} reads"), &access.overwritable, None));
        let kept = (access.reads.iter()).filter(|read| !access.overwritable.contains(read));
        let last = self.add_op(
            format!("step {step}"),
            kept.chain(&access.writes),
            Some(step),
        );
        if let Some(read_half) = read_half {
            self.graph.add_link(read_half, last);
        }
        (read_half.unwrap_or(last), last)
    }

    fn add_op<'t>(
        &mut self,
        name: String,
        uses: impl IntoIterator<Item = &'t TensorId>,
        completes: Option<StepIndex>,
    ) -> OpId {
        let op = self.graph.add_op(name);
        self.completes.push(completes);
        for &tensor in uses {
            let weight = Weight::bytes(self.dataflow.size(tensor, self.unit));
            let alloc =
                *self.alloc_of[tensor.index()].get_or_insert_with(|| self.graph.add_alloc(weight));
            self.graph.add_use(op, alloc);
        }
        op
    }
}
