//! Why an annotated graph cannot be scheduled.

use crate::{CheckError, DumpError, GraphError};

/// Why a [`Scheduler`](super::Scheduler) gave no order.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchedulerError {
    /// The rules form a cycle, or name an op that the graph lacks.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// An op refers to a tensor of another graph.
    #[error("op {op:?} uses tensor {tensor}, which was not added to this graph")]
    UnknownTensor {
        /// The name of the op.
        op: String,
        /// The index of the tensor.
        tensor: usize,
    },
    /// A tensor is an output twice.
    #[error("{first:?} and {second:?} both produce {tensor:?}; give each a tensor of its own")]
    TwoProducers {
        /// The name of the tensor.
        tensor: String,
        /// The name of one op.
        first: String,
        /// The name of the other.
        second: String,
    },
    /// A priority cannot be ranked.
    #[error("the priority of op {op:?} is NaN; use a number")]
    PriorityIsNan {
        /// The name of the op.
        op: String,
    },
    /// The graph or the request has changed so that the finalized order is no longer valid.
    #[error("the finalized order of graph {graph:?} no longer holds ({source}); finalize it again")]
    Finalized {
        /// The name of the graph.
        graph: String,
        /// The rule that the order breaks.
        source: CheckError,
    },
    /// The graph could not be dumped.
    #[error(transparent)]
    Dump(#[from] DumpError),
}
