//! Local search that shaves the top off the memory profile.
//!
//! It drags nodes as the search for sum-liveness does, but prices an order by how far its heights
//! exceed a target, and starts from nodes that keep memory live at the fullest steps.

use super::memory::{Memory, Run};
use crate::budget::Budget;
use crate::dag::{positions, shared_stretches};
use crate::options::Phase;
use crate::random::Random;
use crate::sum::UpperLevels;

/// The whole search takes at most this many times its patience.
const MOST_PATIENCES: u64 = 6;
const DRAGS_PER_ROUND: usize = 64;

/// Lowers the peak of `start` until it reaches `bound`, or has not fallen for as much work as
/// `patience` gives for that peak.
pub(super) fn shave(
    memory: &Memory,
    upper: Option<&UpperLevels>,
    start: &[u32],
    bound: i64,
    patience: impl Fn(i64) -> u64,
    budget: &mut Budget,
) -> Vec<u32> {
    let _span = tracing::info_span!("lower_peak").entered();
    let mut profile = Profile::new(memory, upper, start.to_vec(), budget.options().seed);
    let (mut best, mut best_peak) = (start.to_vec(), profile.peak());
    let work_limit = budget.work() + MOST_PATIENCES * patience(best_peak);
    let mut give_up_at = budget.work() + patience(best_peak);
    while best_peak > bound && budget.work() < give_up_at.min(work_limit) && budget.allows_moves() {
        budget.report(Phase::Peak);
        // A deep target moves whole hills, and a shallow one trims the last steps.
        let depth = (best_peak - bound) >> (2 * profile.random.below(4));
        profile.round(best_peak - depth.max(1), budget);
        if profile.peak() < best_peak {
            (best, best_peak) = (profile.order.clone(), profile.peak());
            give_up_at = budget.work() + patience(best_peak);
        }
    }
    if upper.is_none() {
        restore(memory, &mut best, start, best_peak);
    }
    best
}

/// Takes back from `start` each stretch that fits under the peak, to keep its low sum-liveness.
fn restore(memory: &Memory, order: &mut [u32], start: &[u32], peak: i64) {
    let heights = memory.heights(start);
    for stretch in shared_stretches(order, start) {
        if heights[stretch.clone()]
            .iter()
            .all(|&height| height <= peak)
        {
            order[stretch.clone()].copy_from_slice(&start[stretch]);
        }
    }
}

struct Profile<'a> {
    memory: &'a Memory<'a>,
    upper: Option<&'a UpperLevels>,
    random: Random,
    order: Vec<u32>,
    positions: Vec<u32>,
    /// The most bytes live at each position.
    heights: Vec<i64>,
    /// The bytes live before each position, and after the last.
    cuts: Vec<i64>,
    /// Follows the latest sweep. Only the allocs that the sweep has met are up to date in it.
    run: Run<'a>,
    sweep: u32,
    /// The last sweep that met each alloc, and the last whose bundle each node depended on.
    met_in: Vec<u32>,
    depends_in: Vec<u32>,
    bundle: Vec<u32>,
    passed: Vec<u32>,
    /// Work not yet charged to the budget.
    work: usize,
}

/// A stopping place of the latest sweep: how much of its bundle goes past how many nodes.
#[derive(Clone, Copy)]
struct Stop {
    bundled: usize,
    passed: usize,
}

impl<'a> Profile<'a> {
    fn new(
        memory: &'a Memory<'a>,
        upper: Option<&'a UpperLevels>,
        order: Vec<u32>,
        seed: u64,
    ) -> Self {
        let mut run = Run::new(memory, &memory.sizes);
        let (heights, mut cuts): (Vec<_>, Vec<_>) =
            order.iter().map(|&node| (run.step(node), run.live)).unzip();
        cuts.insert(0, 0);
        Self {
            memory,
            upper,
            random: Random::new(seed),
            positions: positions(&order),
            heights,
            cuts,
            run,
            sweep: 0,
            met_in: vec![0; memory.sizes.len()],
            depends_in: vec![0; order.len()],
            order,
            bundle: Vec::new(),
            passed: Vec::new(),
            work: 0,
        }
    }

    fn peak(&self) -> i64 {
        self.heights.iter().copied().max().unwrap_or(0)
    }

    /// Tries some drags around the highest position.
    fn round(&mut self, target: i64, budget: &mut Budget) {
        let peak = self.peak();
        let tops: Vec<usize> = (0..self.order.len())
            .filter(|&at| self.heights[at] == peak)
            .collect();
        let top = tops[self.random.below(tops.len())];
        let culprits = self.culprits(top);
        budget.spend(2 * self.order.len() + 2 * self.memory.uses.items().len());
        for _ in 0..DRAGS_PER_ROUND {
            if !budget.allows_moves() {
                return;
            }
            let (start, forwards) = self.pick_start(top, &culprits);
            let to_top = if forwards {
                top.saturating_sub(start)
            } else {
                start.saturating_sub(top)
            };
            // Sizes are drawn on a log scale, since good drags come in all of them.
            let reach = to_top + (4 << self.random.below(10));
            let most_nodes = 4 << self.random.below(5);
            // Now and then a drag may lose, to get out of a local optimum.
            let allowance = if self.random.one_in(16) {
                excess(peak, target) / 2.0
            } else {
                0.0
            };
            if let Some(stop) = self.sweep(start, forwards, reach, most_nodes, target, allowance)
                && self.apply(start, forwards, stop)
            {
                budget.count_swap();
            }
            budget.spend(std::mem::take(&mut self.work) + 20);
        }
    }

    /// For the allocs live at a position: their first and last user, and a running total of sizes.
    fn culprits(&self, top: usize) -> Vec<(i64, [u32; 2])> {
        let mut total = 0;
        let spans = self
            .memory
            .spans(&self.order)
            .into_iter()
            .zip(&self.memory.sizes);
        let live = spans.filter_map(|(span, size)| {
            let (first, last) =
                span.filter(|&(first, last)| (first..=last).contains(&(top as u32)))?;
            // The square root gives small allocs a fair chance too.
            total += size.isqrt();
            Some((
                total,
                [first, last].map(|position| self.order[position as usize]),
            ))
        });
        live.collect()
    }

    /// A position and a direction: at or near one end of a live alloc, or anywhere near the top.
    fn pick_start(&mut self, top: usize, culprits: &[(i64, [u32; 2])]) -> (usize, bool) {
        let forwards = self.random.one_in(2);
        let last = self.order.len() - 1;
        if let Some(&(total, _)) = culprits.last()
            && self.random.one_in(2)
        {
            let draw = (self.random.next() % total as u64) as i64;
            let (_, ends) = culprits[culprits.partition_point(|&(total, _)| total <= draw)];
            let mut node = ends[usize::from(!forwards)];
            // An alloc's first user may need its inputs moved with it, and the last its outputs.
            let dag = self.memory.dag();
            let behind = if forwards {
                &dag.predecessors
            } else {
                &dag.successors
            };
            while !behind[node].is_empty() && !self.random.one_in(3) {
                node = behind[node][self.random.below(behind[node].len())];
            }
            return (self.positions[node as usize] as usize, forwards);
        }
        let radius = 2 << self.random.below(8);
        let near = top.saturating_sub(radius)..last.min(top + radius) + 1;
        (near.start + self.random.below(near.len()), forwards)
    }

    /// Drags the node at `start`, and returns the best stop that costs at most `allowance`.
    fn sweep(
        &mut self,
        start: usize,
        forwards: bool,
        reach: usize,
        most_nodes: usize,
        target: i64,
        allowance: f64,
    ) -> Option<Stop> {
        self.begin_sweep(start, forwards);
        let dag = self.memory.dag();
        let dependants = if forwards {
            &dag.successors
        } else {
            &dag.predecessors
        };
        let room = if forwards {
            self.order.len() - 1 - start
        } else {
            start
        };
        self.depends_in[self.order[start] as usize] = self.sweep;
        let (mut change, mut least_change, mut best) = (0.0, allowance, None);
        let mut lowest_live = i64::MAX;
        for distance in 0..=reach.min(room) {
            let position = if forwards {
                start + distance
            } else {
                start - distance
            };
            let node = self.order[position];
            self.meet(node, start, forwards);
            change -= excess(self.heights[position], target);
            if self.depends_in[node as usize] == self.sweep {
                if self.bundle.len() == most_nodes {
                    break;
                }
                self.bundle.push(node);
                dependants[node]
                    .iter()
                    .for_each(|&next| self.depends_in[next as usize] = self.sweep);
                self.work += dependants[node].len();
                continue;
            }
            self.passed.push(node);
            change += excess(self.run.step(node), target);
            // The bundle is best put down in a valley, or just past a step that was too full.
            if self.heights[position] > target {
                lowest_live = i64::MAX;
            }
            if self.run.live < lowest_live && change <= least_change {
                lowest_live = self.run.live;
                let total = change + self.bundle_excess(target);
                if total <= least_change {
                    least_change = total;
                    best = Some(Stop {
                        bundled: self.bundle.len(),
                        passed: self.passed.len(),
                    });
                }
            }
        }
        best
    }

    fn begin_sweep(&mut self, start: usize, forwards: bool) {
        self.sweep += 1;
        self.bundle.clear();
        self.passed.clear();
        self.run.reversed = !forwards;
        self.run.live = self.cuts[start + usize::from(!forwards)];
    }

    /// Brings the node's allocs up to date with the state before the sweep's start.
    fn meet(&mut self, node: u32, start: usize, forwards: bool) {
        self.work += 2 * self.run.work(node);
        for used in &self.memory.uses[node] {
            if std::mem::replace(&mut self.met_in[used.alloc as usize], self.sweep) != self.sweep {
                let users = &self.memory.users[used.alloc];
                let positions = users
                    .iter()
                    .map(|&user| self.positions[user as usize] as usize);
                let done = positions.filter(|&position| {
                    if forwards {
                        position < start
                    } else {
                        position > start
                    }
                });
                self.run.done[used.alloc as usize] = done.count() as u32;
                self.work += users.len();
            }
        }
    }

    /// The price of running the bundle now.
    fn bundle_excess(&mut self, target: i64) -> f64 {
        let total = self
            .bundle
            .iter()
            .map(|&node| excess(self.run.step(node), target))
            .sum();
        for &node in self.bundle.iter().rev() {
            self.run.undo(node);
            self.work += 2 * self.run.work(node);
        }
        total
    }

    /// Makes the drag, unless it would raise the levels above bytes.
    fn apply(&mut self, start: usize, forwards: bool, stop: Stop) -> bool {
        let mut nodes = [&self.passed[..stop.passed], &self.bundle[..stop.bundled]].concat();
        let first = if forwards {
            start
        } else {
            start + 1 - nodes.len()
        };
        if !forwards {
            nodes.reverse();
        }
        if let Some(upper) = self.upper {
            let mut order = self.order.clone();
            order[first..first + nodes.len()].copy_from_slice(&nodes);
            self.work += 8 * order.len();
            if upper.cost(&order) > upper.cost(&self.order) {
                return false;
            }
        }
        self.begin_sweep(first, true);
        for (position, node) in (first..).zip(nodes) {
            self.meet(node, first, true);
            self.order[position] = node;
            self.positions[node as usize] = position as u32;
            self.heights[position] = self.run.step(node);
            self.cuts[position + 1] = self.run.live;
        }
        true
    }
}

/// Squared, so that the highest steps count most. The rounding of doubles is the same everywhere.
fn excess(height: i64, target: i64) -> f64 {
    let excess = (height - target).max(0) as f64;
    excess * excess
}
