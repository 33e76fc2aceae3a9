//! Why a graph cannot be scheduled.

use crate::cycle::Cycle;
use crate::graph::{AllocId, OpId};

/// A fault in a [`Graph`](crate::Graph).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// No order obeys every constraint, link and bin.
    #[error("{0}")]
    Cycle(Cycle),
    /// An op id does not belong to this graph.
    #[error("op {op} is referred to, but the graph has {op_count} ops, numbered from 0")]
    UnknownOp {
        /// The id.
        op: OpId,
        /// The number of ops in the graph.
        op_count: usize,
    },
    /// An alloc id does not belong to this graph.
    #[error("alloc {alloc} is used, but the graph has {alloc_count} allocs, numbered from 0")]
    UnknownAlloc {
        /// The id.
        alloc: AllocId,
        /// The number of allocs in the graph.
        alloc_count: usize,
    },
    /// Two ops are linked to the same side of a third.
    #[error(
        "ops {first} and {second} are both linked to the same side of op {op}; remove one link"
    )]
    ConflictingLinks {
        /// The op with two links on one side.
        op: OpId,
        /// One op that is linked to it.
        first: OpId,
        /// The other.
        second: OpId,
    },
    /// A weight is NaN, infinite or too large.
    #[error("the weight of alloc {alloc} is out of range; use numbers between -2^64 and 2^64")]
    WeightOutOfRange {
        /// The alloc.
        alloc: AllocId,
    },
    /// A priority is out of range, or has bytes.
    #[error(
        "the priority of op {op} is invalid; use numbers between -2^64 and 2^64, and 0 at the bytes level"
    )]
    InvalidPriority {
        /// The op.
        op: OpId,
    },
    /// The graph is past [`MAX_OPS`](crate::MAX_OPS) or [`MAX_RELATIONS`](crate::MAX_RELATIONS).
    #[error("the graph has more than {limit} {what}; schedule it in parts")]
    TooLarge {
        /// What there are too many of.
        what: &'static str,
        /// The most allowed.
        limit: usize,
    },
}
