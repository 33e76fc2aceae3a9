//! Spends the work budget, always on the part that sets the size of the arena.

use std::collections::BinaryHeap;

use fastrand::Rng;

use super::decompose::decompose;
use super::instance::Instance;
use super::part::{Goal, Part};

pub(super) struct Planner {
    parts: Vec<Part>,
    /// The top and the index of every part.
    by_top: BinaryHeap<(u64, usize)>,
    /// Offsets of the buffers that needed no decision.
    settled: Vec<(usize, u64)>,
    proven_bound: u64,
    rng: Rng,
}

impl Planner {
    /// Starts from one greedy pass over each part.
    pub(super) fn new(instance: &Instance, lower_bound: u64) -> Self {
        let mut rng = Rng::with_seed(0);
        let (mut parts, mut settled) = (Vec::new(), Vec::new());
        for piece in decompose(instance) {
            match &instance.items[piece.items] {
                [item] => settled.push((item.buffer, item.fixed_offset.unwrap_or(piece.base))),
                items => parts.push(Part::new(
                    Instance::from_sorted(items),
                    piece.base,
                    &mut rng,
                )),
            }
        }
        let by_top = parts.iter().map(Part::top).zip(0..).collect();
        Self {
            parts,
            by_top,
            settled,
            proven_bound: lower_bound,
            rng,
        }
    }

    /// No arena is smaller than this.
    pub(super) fn proven_bound(&self) -> u64 {
        self.proven_bound
    }

    /// Works until the arena is within `capacity` or is proven not to be.
    pub(super) fn fit(&mut self, capacity: u64, mut budget: u64) {
        while budget > 0 && (self.proven_bound..self.top()).contains(&capacity) {
            budget = self.improve_highest_part(Goal::Fit { capacity }, budget);
        }
    }

    /// Works until the arena is proven to be the smallest.
    pub(super) fn shrink(&mut self, mut budget: u64) {
        while budget > 0 && self.proven_bound < self.top() {
            budget = self.improve_highest_part(
                Goal::Shrink {
                    bound: self.proven_bound,
                },
                budget,
            );
        }
    }

    /// Sets the offset of every buffer that takes up space and time.
    pub(super) fn write_offsets(&self, offsets: &mut [u64]) {
        let placed = self.parts.iter().flat_map(Part::buffer_offsets);
        for (buffer, offset) in placed.chain(self.settled.iter().copied()) {
            offsets[buffer] = offset;
        }
    }

    fn top(&self) -> u64 {
        self.by_top.peek().map_or(0, |&(top, _)| top)
    }

    /// Returns what is left of the budget.
    fn improve_highest_part(&mut self, goal: Goal, budget: u64) -> u64 {
        let Some(mut highest) = self.by_top.peek_mut() else {
            return 0;
        };
        let part = &mut self.parts[highest.1];
        let work_before = part.work();
        if let Some(bound) = part.improve(goal, budget, &mut self.rng) {
            self.proven_bound = self.proven_bound.max(bound);
        }
        highest.0 = part.top();
        budget.saturating_sub(part.work() - work_before)
    }
}
