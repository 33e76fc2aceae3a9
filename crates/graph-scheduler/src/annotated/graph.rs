//! An annotated graph as plain data.

use super::Op;
use crate::OpId;

/// A tensor of an [`AnnotatedGraph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(usize);

impl TensorId {
    /// How many tensors were added before this one.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug)]
pub(super) struct Tensor {
    pub(super) name: String,
    /// Zero for a variable.
    pub(super) bytes: u64,
}

/// Which annotations count. These stand for PopART's session options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// Whether execution phases count. The default is true.
    pub execution_phases: bool,
    /// Whether batch-serial phases count. The default is true.
    pub batch_serialization: bool,
    /// Whether pipeline stages and `accumulate_outer_bins` count. The default is true.
    pub pipelining: bool,
    /// Whether every to-loss op must run before every from-loss op. The default is false.
    pub implicit_recomputation: bool,
    /// How the ops of the accumulate-outer fragment are grouped.
    pub accumulate_outer_bins: AccumulateOuterBins,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            execution_phases: true,
            batch_serialization: true,
            pipelining: true,
            implicit_recomputation: false,
            accumulate_outer_bins: AccumulateOuterBins::default(),
        }
    }
}

/// Groups in which the accumulate-outer fragment runs, one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccumulateOuterBins {
    /// No groups: the search decides.
    None,
    /// One group for each IPU, lowest first, of the ops that have both an IPU and a stage.
    #[default]
    PerIpu,
    /// These groups, such as clusters of updates that can overlap across IPUs.
    Clusters(Vec<Vec<OpId>>),
}

/// Ops, the tensors between them, and rules about their order.
///
/// Building never fails: the [`Scheduler`](super::Scheduler) reports any fault.
#[derive(Clone, Debug)]
pub struct AnnotatedGraph {
    name: String,
    pub(super) features: Features,
    pub(super) tensors: Vec<Tensor>,
    pub(super) ops: Vec<Op>,
    pub(super) constraints: Vec<(OpId, OpId)>,
    pub(super) ties: Vec<(OpId, OpId)>,
}

impl AnnotatedGraph {
    /// An empty graph. A scheduler tells finalized graphs apart by their names.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            features: Features::default(),
            tensors: Vec::new(),
            ops: Vec::new(),
            constraints: Vec::new(),
            ties: Vec::new(),
        }
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The switches that say which annotations count.
    pub fn features_mut(&mut self) -> &mut Features {
        &mut self.features
    }

    /// Adds a tensor, which is live from the first to the last op that produces or reads it.
    pub fn add_tensor(&mut self, name: impl Into<String>, bytes: u64) -> TensorId {
        let name = name.into();
        self.tensors.push(Tensor { name, bytes });
        TensorId(self.tensors.len() - 1)
    }

    /// Adds a variable, such as a weight. It is live in every order, so it costs nothing.
    pub fn add_variable(&mut self, name: impl Into<String>) -> TensorId {
        self.add_tensor(name, 0)
    }

    /// Adds an op. Ops may be added in any order.
    pub fn add_op(&mut self, op: Op) -> OpId {
        self.ops.push(op);
        OpId::new(self.ops.len() - 1)
    }

    /// The op with this id, or `None` if the graph has no such op.
    pub fn op(&self, id: OpId) -> Option<&Op> {
        self.ops.get(id.index())
    }

    /// Requires `before` to run at some step before `after`.
    pub fn add_constraint(&mut self, before: OpId, after: OpId) {
        self.constraints.push((before, after));
    }

    /// Requires `before` to run before `after`, and keeps the two as close as priorities allow,
    /// whatever that costs in memory.
    pub fn add_tie(&mut self, before: OpId, after: OpId) {
        self.ties.push((before, after));
    }

    pub(super) fn ops_with_ids(&self) -> impl Iterator<Item = (OpId, &Op)> {
        (0..).map(OpId::new).zip(&self.ops)
    }
}
