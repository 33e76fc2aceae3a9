//! Expresses an annotated graph as a low-level [`Graph`] with the same ops and no others.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use super::{
    AccumulateOuterBins, AnnotatedGraph, ExecutionContext, LossPath, Op, Quality, Request,
    SchedulerError,
};
use crate::{BYTES_LEVEL, Graph, OpId, Weight};

// The levels that PopART uses, so that dumps of the two can be compared.
const PRIORITY_LEVEL: usize = BYTES_LEVEL - 2;
const TIE_LEVEL: usize = BYTES_LEVEL - 1;
const NAME_LEVEL: usize = BYTES_LEVEL + 2;

impl AnnotatedGraph {
    /// The low-level graph that `request` schedules, for [`check`](crate::check()), DOT or JSON.
    /// Ops keep their ids.
    ///
    /// # Errors
    ///
    /// If a tensor is unknown or produced twice, or a priority is NaN.
    pub fn lower(&self, request: &Request) -> Result<Graph, SchedulerError> {
        let mut graph = self.lower_hard_rules(request)?;
        if request.quality == Quality::Optimal {
            self.add_preferences(&mut graph);
        }
        Ok(graph)
    }

    /// Memory and every rule that makes an order valid, in linear time.
    pub(super) fn lower_hard_rules(&self, request: &Request) -> Result<Graph, SchedulerError> {
        let producers = self.validate()?;
        let mut graph = Graph::new();
        self.add_dataflow(&mut graph, &producers);
        for (pairs, reason) in [
            (&self.constraints, "a constraint of the graph"),
            (&self.ties, "tied ops"),
            (&request.constraints, "a constraint of this request"),
        ] {
            for &(before, after) in pairs {
                graph.add_constraint_because(before, after, reason);
            }
        }
        self.add_program_structure(&mut graph, request);
        Ok(graph)
    }

    /// Returns the producer of each tensor.
    fn validate(&self) -> Result<Vec<Option<OpId>>, SchedulerError> {
        let mut producers = vec![None; self.tensors.len()];
        for (id, op) in self.ops_with_ids() {
            let name = || op.name().to_owned();
            if let Some(unknown) = op.tensors().find(|t| t.index() >= self.tensors.len()) {
                let (op, tensor) = (name(), unknown.index());
                return Err(SchedulerError::UnknownTensor { op, tensor });
            }
            if op.priority.is_nan() {
                return Err(SchedulerError::PriorityIsNan { op: name() });
            }
            for output in &op.outputs {
                if let Some(first) = producers[output.index()].replace(id) {
                    return Err(SchedulerError::TwoProducers {
                        tensor: self.tensors[output.index()].name.clone(),
                        first: self.ops[first.index()].name().to_owned(),
                        second: name(),
                    });
                }
            }
        }
        Ok(producers)
    }

    fn add_dataflow(&self, graph: &mut Graph, producers: &[Option<OpId>]) {
        let allocs: Vec<_> = (self.tensors.iter())
            .map(|tensor| (tensor.bytes > 0).then(|| graph.add_alloc(Weight::bytes(tensor.bytes))))
            .collect();
        for op in &self.ops {
            let id = graph.add_op(op.name());
            let live = op.inputs.iter().chain(&op.outputs);
            for alloc in live.filter_map(|tensor| allocs[tensor.index()]) {
                graph.add_use(id, alloc);
            }
            for input in op.inputs.iter().chain(&op.overwritten) {
                if let Some(producer) = producers[input.index()] {
                    let reason = format!("tensor {:?}", self.tensors[input.index()].name);
                    graph.add_constraint_because(producer, id, &reason);
                }
            }
        }
    }

    fn add_program_structure(&self, graph: &mut Graph, request: &Request) {
        let features = &self.features;
        if features.execution_phases && request.respect_execution_phases {
            self.add_bins(graph, "execution phase", |op| op.execution_phase);
        }
        if features.pipelining {
            let stage_in = |op: &Op, context| op.pipeline_stage.filter(|_| op.context == context);
            self.add_bins(graph, "pipeline stage", |op| {
                stage_in(op, ExecutionContext::Normal)
            });
            match &features.accumulate_outer_bins {
                AccumulateOuterBins::None => {}
                AccumulateOuterBins::PerIpu => self.add_bins(graph, "accumulate-outer IPU", |op| {
                    stage_in(op, ExecutionContext::AccumulateOuter).and(op.ipu)
                }),
                AccumulateOuterBins::Clusters(clusters) => {
                    graph.add_bins("accumulate-outer cluster", clusters.iter().cloned());
                }
            }
        }
        if features.implicit_recomputation {
            let sides = [LossPath::ToLoss, LossPath::FromLoss];
            let bins = sides.map(|side| self.ops_where(move |op| op.loss_path == side));
            graph.add_bins("loss path (to-loss, from-loss)", bins);
        }
        let contexts = [
            ExecutionContext::WeightsFromHost,
            ExecutionContext::Normal,
            ExecutionContext::AccumulateOuter,
            ExecutionContext::WeightsToHost,
        ];
        graph.add_bins(
            "execution context (weights from host, normal, accumulate outer, weights to host)",
            contexts.map(|context| self.ops_where(move |op| op.context == context)),
        );
    }

    fn ops_where(&self, wanted: impl Fn(&Op) -> bool) -> impl Iterator<Item = OpId> {
        (self.ops_with_ids()).filter_map(move |(id, op)| wanted(op).then_some(id))
    }

    /// Orders the ops that have a number by that number.
    fn add_bins(&self, graph: &mut Graph, label: &str, number: impl Fn(&Op) -> Option<i32>) {
        let mut bins: BTreeMap<i32, Vec<OpId>> = BTreeMap::new();
        for (id, op) in self.ops_with_ids() {
            if let Some(number) = number(op) {
                bins.entry(number).or_default().push(id);
            }
        }
        graph.add_numbered_bins(label, bins.into_iter().map(|(n, ops)| (n.into(), ops)));
    }

    fn add_preferences(&self, graph: &mut Graph) {
        for &(before, after) in &self.ties {
            graph.add_attraction(before, after, Weight::at_level(TIE_LEVEL, 1.0));
        }
        let urgencies = self.ops.iter().map(|op| self.urgency(op));
        add_ranked_priorities(graph, PRIORITY_LEVEL, urgencies);
        let names = (self.ops_with_ids()).map(|(id, op)| (&op.op_type, self.tensor_names(op), id));
        add_ranked_priorities(graph, NAME_LEVEL, names);
    }

    /// Greater is earlier. An op outside all phases ranks before the lowest phase.
    fn urgency(&self, op: &Op) -> impl Ord + use<> {
        let (outer, inner) = match op.batch_serial_phase {
            None => (op.priority, 0.0),
            Some(_) => (0.0, op.priority),
        };
        let features = &self.features;
        (
            Reverse(op.execution_phase.filter(|_| features.execution_phases)),
            Priority(outer),
            Reverse((op.batch_serial_phase).filter(|_| features.batch_serialization)),
            Priority(inner),
        )
    }

    fn tensor_names(&self, op: &Op) -> String {
        let names = op.tensors().map(|t| self.tensors[t.index()].name.as_str());
        names.flat_map(|name| [name, "_"]).collect()
    }
}

/// Draws each op to the start by the rank of its key among the distinct keys.
fn add_ranked_priorities(graph: &mut Graph, level: usize, keys: impl Iterator<Item = impl Ord>) {
    let mut keyed: Vec<_> = keys.zip(graph.ops()).collect();
    keyed.sort_unstable();
    let groups = keyed.chunk_by(|a, b| a.0 == b.0);
    for (rank, group) in groups.enumerate().skip(1) {
        for &(_, op) in group {
            graph.add_priority(op, Weight::at_level(level, rank as f64));
        }
    }
}

/// A number that is not NaN.
#[derive(PartialEq)]
struct Priority(f64);

impl Eq for Priority {}

impl Ord for Priority {
    fn cmp(&self, other: &Self) -> Ordering {
        // Not `total_cmp`, which ranks -0.0 below 0.0.
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Priority {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
