//! The checker. It reads only the graph and the order, and shares no code with the search.

use crate::error::GraphError;
use crate::graph::{Graph, OpId};
use crate::weight::{Amount, BYTES_LEVEL, LEVELS, Weight};

/// What a valid order costs. Every figure is exact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Liveness {
    /// Weight times steps live, summed over allocs and priorities, for each level.
    pub sum: [Amount; LEVELS],
    /// The most bytes live at one step, and never less than zero.
    pub peak: Amount,
    /// The first step with the most live bytes; `None` for an empty order.
    pub peak_step: Option<usize>,
}

impl Liveness {
    /// The peak in whole bytes, rounded up if weights are fractional.
    pub fn peak_bytes(&self) -> u64 {
        self.peak.to_u64_ceil()
    }
}

/// The rule that an order breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The graph itself is faulty.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// The order holds an op that the graph lacks.
    #[error("the order holds op {0}, which is not in the graph")]
    UnknownOp(OpId),
    /// An op is in the order more than once.
    #[error("the order holds op {0} more than once")]
    RepeatedOp(OpId),
    /// An op is not in the order.
    #[error("the order lacks op {0}")]
    MissingOp(OpId),
    /// A constraint is broken.
    #[error("op {before} must run before op {after}")]
    BrokenConstraint {
        /// The op that must run first.
        before: OpId,
        /// The op that must run later.
        after: OpId,
    },
    /// A link is broken.
    #[error("op {before} must run immediately before op {after}")]
    BrokenLink {
        /// The op that must run first.
        before: OpId,
        /// The op that must run next.
        after: OpId,
    },
    /// An op runs before an op of an earlier bin.
    #[error("op {before} must run before op {after}, which is in a later {label:?} bin")]
    BrokenBins {
        /// The label of the bins.
        label: String,
        /// The op of the earlier bin.
        before: OpId,
        /// The op of the later bin.
        after: OpId,
    },
}

/// Checks that `order` obeys every rule of `graph`, and works out what it costs, in linear time.
///
/// # Errors
///
/// The first rule that the order breaks.
pub fn check(graph: &Graph, order: &[OpId]) -> Result<Liveness, CheckError> {
    graph.validate()?;
    let steps = step_of_each_op(graph, order)?;
    check_rules(graph, &steps)?;
    Ok(measure(graph, &steps))
}

fn step_of_each_op(graph: &Graph, order: &[OpId]) -> Result<Vec<u32>, CheckError> {
    let mut steps = vec![None; graph.op_count()];
    for (step, &op) in (0..).zip(order) {
        let slot = steps.get_mut(op.index()).ok_or(CheckError::UnknownOp(op))?;
        if slot.replace(step).is_some() {
            return Err(CheckError::RepeatedOp(op));
        }
    }
    (graph.ops().zip(steps))
        .map(|(op, step)| step.ok_or(CheckError::MissingOp(op)))
        .collect()
}

fn check_rules(graph: &Graph, steps: &[u32]) -> Result<(), CheckError> {
    let step = |op: OpId| steps[op.index()];
    for &(before, after) in &graph.constraints {
        if step(before) >= step(after) {
            return Err(CheckError::BrokenConstraint { before, after });
        }
    }
    for &(before, after) in &graph.links {
        if step(before) + 1 != step(after) {
            return Err(CheckError::BrokenLink { before, after });
        }
    }
    for set in &graph.bin_sets {
        for ((_, earlier), (_, later)) in set.bins.iter().zip(set.bins.iter().skip(1)) {
            if let Some(&before) = earlier.iter().max_by_key(|&&op| step(op))
                && let Some(&after) = later.iter().min_by_key(|&&op| step(op))
                && step(before) >= step(after)
            {
                let label = set.label.clone();
                return Err(CheckError::BrokenBins {
                    label,
                    before,
                    after,
                });
            }
        }
    }
    Ok(())
}

fn measure(graph: &Graph, steps: &[u32]) -> Liveness {
    let mut spans: Vec<Option<(u32, u32)>> = vec![None; graph.alloc_count()];
    for &(op, alloc) in &graph.uses {
        let step = steps[op.index()];
        let (first, last) = spans[alloc.index()].get_or_insert((step, step));
        (*first, *last) = (step.min(*first), step.max(*last));
    }

    let mut sum = [Amount::default(); LEVELS];
    let mut growth = vec![Amount::default(); steps.len() + 1];
    for (weight, span) in graph.weights.iter().zip(spans) {
        let Some((first, last)) = span else { continue };
        charge(&mut sum, weight, last - first + 1);
        let bytes = Amount::from_level(weight.levels()[BYTES_LEVEL]);
        for (step, change) in [(first, bytes), (last + 1, bytes.negated())] {
            growth[step as usize] = growth[step as usize].plus(change);
        }
    }
    for (op, weight) in &graph.priorities {
        charge(&mut sum, weight, steps[op.index()] + 1);
    }

    let mut live = Amount::default();
    let mut highest: Option<(usize, Amount)> = None;
    for (step, &change) in growth[..steps.len()].iter().enumerate() {
        live = live.plus(change);
        if highest.is_none_or(|(_, most)| live > most) {
            highest = Some((step, live));
        }
    }
    Liveness {
        sum,
        peak: highest
            .map(|(_, most)| most)
            .unwrap_or_default()
            .max(Amount::default()),
        peak_step: highest.map(|(step, _)| step),
    }
}

fn charge(sum: &mut [Amount; LEVELS], weight: &Weight, steps: u32) {
    for (total, value) in sum.iter_mut().zip(weight.levels()) {
        if value != 0.0 {
            *total = total.plus(Amount::from_level(value).times(steps));
        }
    }
}
