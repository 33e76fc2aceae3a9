//! Exhaustive search for an order that stays under a limit.
//!
//! If there is none, the limit is a lower bound. That stays true when allocs are left out, and
//! leaving out all but those near the peak makes the search small enough to finish.

use std::collections::HashSet;

use super::memory::{Memory, Run};
use crate::budget::Budget;
use crate::dag::positions;
use crate::options::Phase;
use crate::random::Random;

/// How many positions to each side of the peak the first search keeps the allocs of.
const FIRST_RADIUS: usize = 8;
const PROBES_PER_RADIUS: usize = 5;

/// Raises `bound`, and may find an order with a lower peak than `order`.
pub(super) fn narrow_gap(
    memory: &Memory,
    order: &[u32],
    bound: &mut i64,
    work: u64,
    budget: &mut Budget,
) -> Option<Vec<u32>> {
    let _span = tracing::info_span!("search_exhaustively").entered();
    let heights = memory.heights(order);
    let (top, &(mut peak)) = heights
        .iter()
        .enumerate()
        .max_by_key(|&(_, height)| height)?;
    let spans = memory.spans(order);
    let work_limit = budget.work() + work;
    let mut better = None;
    let mut radius = FIRST_RADIUS;
    while *bound < peak && budget.work() < work_limit && !budget.is_interrupted() {
        budget.report(Phase::Bound);
        let is_near = |&(first, last): &(u32, u32)| {
            first as usize <= top + radius && last as usize + radius >= top
        };
        let kept = |(&size, span): (&i64, &Option<_>)| {
            size * i64::from(span.as_ref().is_some_and(is_near))
        };
        let sizes: Vec<i64> = memory.sizes.iter().zip(&spans).map(kept).collect();

        // The first limit would close the gap, so it gets most of the work. The others bisect.
        let (mut ceiling, mut gave_up) = (peak, false);
        for attempt in 0..PROBES_PER_RADIUS {
            let (limit, share) = if attempt == 0 {
                (peak - 1, 2)
            } else {
                (bound.midpoint(ceiling), 4)
            };
            let probe_limit = budget.work() + work_limit.saturating_sub(budget.work()) / share;
            let outcome = Probe::new(memory, &sizes, order, limit).search(probe_limit, budget);
            match outcome {
                Outcome::Impossible { least_peak } => *bound = least_peak,
                Outcome::GaveUp => (ceiling, gave_up) = (limit, true),
                Outcome::Found(found) => {
                    let mut run = Run::new(memory, &sizes);
                    ceiling = found.iter().map(|&node| run.step(node)).max().unwrap_or(0);
                    let found_peak = memory.peak(&found);
                    if found_peak < peak {
                        (peak, better) = (found_peak, Some(found));
                    }
                }
            }
            if *bound >= ceiling {
                break;
            }
        }
        if gave_up {
            break;
        }
        radius = order.len().min(2 * radius);
    }
    better
}

enum Outcome {
    Found(Vec<u32>),
    /// No order stays under the limit, or under this higher one.
    Impossible {
        least_peak: i64,
    },
    GaveUp,
}

/// A depth-first search over the sets of nodes that can have run.
struct Probe<'a> {
    memory: &'a Memory<'a>,
    run: Run<'a>,
    limit: i64,
    /// The least height that was refused for being over the limit.
    least_refused: i64,
    /// Each node's position in a good order, which says what to try first.
    ranks: Vec<u32>,
    path: Vec<u32>,
    waiting: Vec<u32>,
    ready: Vec<u32>,
    /// Where each ready node is in `ready`.
    slots: Vec<u32>,
    /// The exclusive or of 128 random bits for each node on the path.
    fingerprint: u128,
    work: usize,
}

/// A state whose choices are being tried.
struct Branch {
    depth: usize,
    /// The nodes left to try, the most promising last.
    choices: Vec<u32>,
}

impl<'a> Probe<'a> {
    fn new(memory: &'a Memory<'a>, sizes: &'a [i64], guide: &[u32], limit: i64) -> Self {
        let (waiting, ready) = memory.dag().waiting_and_ready();
        let mut slots = vec![0; guide.len()];
        (0..)
            .zip(&ready)
            .for_each(|(slot, &node)| slots[node as usize] = slot);
        Self {
            memory,
            run: Run::new(memory, sizes),
            limit,
            least_refused: i64::MAX,
            ranks: positions(guide),
            path: Vec::new(),
            waiting,
            ready,
            slots,
            fingerprint: 0,
            work: 20 * guide.len(),
        }
    }

    fn search(mut self, work_limit: u64, budget: &mut Budget) -> Outcome {
        const VISIT_WORK: usize = 40;
        let mut visited = HashSet::new();
        let mut branches: Vec<Branch> = Vec::new();
        loop {
            let mut choices = self.run_free_nodes(work_limit.saturating_sub(budget.work()));
            budget.spend(std::mem::take(&mut self.work) + VISIT_WORK);
            if self.path.len() == self.ranks.len() {
                return Outcome::Found(self.path);
            }
            if budget.work() >= work_limit || budget.is_interrupted() {
                return Outcome::GaveUp;
            }
            if visited.insert(self.fingerprint) {
                choices.sort_unstable_by_key(|&node| std::cmp::Reverse(self.ranks[node as usize]));
                branches.push(Branch {
                    depth: self.path.len(),
                    choices,
                });
            }
            while branches
                .pop_if(|branch| branch.choices.is_empty())
                .is_some()
            {}
            let Some((depth, Some(node))) = branches
                .last_mut()
                .map(|branch| (branch.depth, branch.choices.pop()))
            else {
                return Outcome::Impossible {
                    least_peak: self.least_refused,
                };
            };
            self.rewind(depth);
            self.enter(node);
        }
    }

    /// Runs every node that fits and frees at least what it opens: doing so at once can only lower
    /// what is live at later steps. Returns the other nodes that fit.
    fn run_free_nodes(&mut self, most_work: u64) -> Vec<u32> {
        let mut choices = Vec::new();
        let mut depth = usize::MAX;
        while depth != self.path.len() && (self.work as u64) < most_work {
            depth = self.path.len();
            choices.clear();
            let mut slot = 0;
            while let Some(&node) = self.ready.get(slot) {
                self.work += self.run.work(node);
                let effect = self.run.effect(node);
                if effect.height > self.limit {
                    self.least_refused = self.least_refused.min(effect.height);
                } else if effect.live > self.run.live {
                    choices.push(node);
                } else {
                    self.enter(node);
                    continue;
                }
                slot += 1;
            }
        }
        choices
    }

    fn enter(&mut self, node: u32) {
        self.remove_ready(node);
        let (ready, slots) = (&mut self.ready, &mut self.slots);
        self.memory.dag().release(node, &mut self.waiting, |next| {
            slots[next as usize] = ready.len() as u32;
            ready.push(next);
        });
        self.run.step(node);
        self.path.push(node);
        self.toggle(node);
    }

    fn rewind(&mut self, depth: usize) {
        while self.path.len() > depth
            && let Some(node) = self.path.pop()
        {
            for &next in &self.memory.dag().successors[node] {
                if self.waiting[next as usize] == 0 {
                    self.remove_ready(next);
                }
                self.waiting[next as usize] += 1;
            }
            self.slots[node as usize] = self.ready.len() as u32;
            self.ready.push(node);
            self.run.undo(node);
            self.toggle(node);
        }
    }

    fn remove_ready(&mut self, node: u32) {
        let slot = self.slots[node as usize];
        self.ready.swap_remove(slot as usize);
        if let Some(&moved) = self.ready.get(slot as usize) {
            self.slots[moved as usize] = slot;
        }
    }

    fn toggle(&mut self, node: u32) {
        let mut bits = Random::new(u64::from(node));
        self.fingerprint ^= u128::from(bits.next()) << 64 | u128::from(bits.next());
        self.work += self.run.work(node) + 2 * self.memory.dag().successors[node].len() + 4;
    }
}
