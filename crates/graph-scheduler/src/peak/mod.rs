//! The search for a low peak, and the proof of how low it can be.

mod cut;
mod exact;
mod flow;
mod memory;
mod shave;

use crate::budget::Budget;
use crate::graph::Graph;
use crate::skeleton::Skeleton;
use crate::sum::{self, Effort, UpperLevels};
use cut::Cuts;
use memory::Memory;

/// The cuts made before the local search, which needs a realistic target.
const EARLY_CUTS: usize = 32;
const STAGE_WORK_PER_NODE: u64 = 40_000;
const MOST_STAGE_WORK: u64 = 40_000_000;
/// The exhaustive search gets the work of this many stages.
const EXHAUSTIVE_STAGES: u64 = 3;

/// Finds an order of the skeleton's nodes with a low peak, and a lower bound in bytes. Each stage
/// costs more than the one before, and runs only while the peak is above the bound.
pub(crate) fn minimise(
    graph: &Graph,
    skeleton: &Skeleton,
    input: &[u32],
    budget: &mut Budget,
) -> (Vec<u32>, u64) {
    let memory = Memory::new(graph, skeleton);
    let upper = UpperLevels::new(graph, skeleton, input);
    let rank = |order: &[u32]| {
        (
            upper.as_ref().map(|upper| upper.cost(order)),
            memory.peak(order),
        )
    };
    let better = |new: Vec<u32>, old: Vec<u32>| if rank(&new) <= rank(&old) { new } else { old };
    let mut cuts = Cuts::new(&memory, budget);
    let mut best = input.to_vec();

    let mut bound = cuts.raise(&best, 1, budget);
    if upper.is_some() || memory.has_negative_sizes() || memory.peak(&best) > bound {
        let effort = if upper.is_some() {
            Effort::Full
        } else {
            Effort::Descent
        };
        best = better(sum::minimise(graph, skeleton, input, effort, budget), best);
        bound = cuts.raise(&best, EARLY_CUTS, budget);
    }
    // A short attempt from each side first, since either may close the gap cheaply.
    for share in [8, 1] {
        if memory.peak(&best) <= bound {
            break;
        }
        let patience = |peak| stage_work(&memory, peak, bound) / share;
        best = shave::shave(&memory, upper.as_ref(), &best, bound, patience, budget);
        bound = bound.max(cuts.raise(&best, usize::MAX, budget));
        if let Some(found) = narrow_gap(&memory, &best, &mut bound, share, budget)
            && budget.allows_moves()
        {
            budget.count_swap();
            best = better(found, best);
        }
    }
    (best, memory.bound_in_bytes(bound))
}

/// A lower bound on the peak, in bytes. `order` is any valid order.
pub(crate) fn lower_bound(
    graph: &Graph,
    skeleton: &Skeleton,
    order: &[u32],
    budget: &mut Budget,
) -> u64 {
    let _span = tracing::info_span!("bound_peak").entered();
    let memory = Memory::new(graph, skeleton);
    let mut bound = Cuts::new(&memory, budget).raise(order, usize::MAX, budget);
    narrow_gap(&memory, order, &mut bound, 1, budget);
    memory.bound_in_bytes(bound)
}

/// Searches exhaustively with one `share`th of the full work, unless the graph is too large.
fn narrow_gap(
    memory: &Memory,
    order: &[u32],
    bound: &mut i64,
    share: u64,
    budget: &mut Budget,
) -> Option<Vec<u32>> {
    if memory.skeleton.places.len() > budget.options().transitive_closure_threshold {
        return None;
    }
    let work = EXHAUSTIVE_STAGES * stage_work(memory, memory.peak(order), *bound) / share;
    exact::narrow_gap(memory, order, bound, work, budget)
}

/// The work that one attempt at the gap is worth: more for a larger graph, and less once the gap
/// is under a thousandth.
fn stage_work(memory: &Memory, peak: i64, bound: i64) -> u64 {
    let work = (memory.dag().len() as u64 * STAGE_WORK_PER_NODE).min(MOST_STAGE_WORK);
    if peak - bound > peak / 1000 {
        work
    } else {
        work / 8
    }
}
