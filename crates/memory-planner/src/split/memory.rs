//! Which stages fit. A part of a stage never needs more memory than the whole, so the stages that
//! fit and end at a cut are those that start at or after some earliest cut.

use std::collections::VecDeque;
use std::ops::Range;

use super::{SplitProblem, bisect};

pub(super) fn of_stage(problem: &SplitProblem, steps: Range<usize>) -> u64 {
    let steps = &problem.steps[steps];
    let mut weights: Vec<_> = steps.iter().flat_map(|step| &step.weights).collect();
    weights.sort_unstable();
    weights.dedup();
    let weight_memory: u64 = weights
        .iter()
        .map(|weight| problem.weight_sizes[weight.0])
        .sum();
    weight_memory + steps.iter().map(|step| step.live_memory).max().unwrap_or(0)
}

/// The problem's capacity if `stages` stages can fit it, and otherwise the least that they can.
pub(super) fn least_sufficient_capacity(problem: &SplitProblem, stages: usize) -> u64 {
    let suffices = |capacity| fewest_stages(problem, capacity).is_some_and(|least| least <= stages);
    if suffices(problem.capacity) {
        return problem.capacity;
    }
    bisect(
        problem.capacity,
        of_stage(problem, 0..problem.steps.len()),
        suffices,
    )
}

pub(super) fn fewest_stages(problem: &SplitProblem, capacity: u64) -> Option<usize> {
    let starts = earliest_starts(problem, capacity);
    let mut cut = problem.steps.len();
    let mut stages = 0;
    while cut > 0 {
        if starts[cut] == cut {
            return None;
        }
        cut = starts[cut];
        stages += 1;
    }
    Some(stages)
}

/// For each cut, where the longest stage that ends there and fits `capacity` starts.
pub(super) fn earliest_starts(problem: &SplitProblem, capacity: u64) -> Vec<usize> {
    let mut window = Window {
        problem,
        steps: 0..0,
        readers: vec![0; problem.weight_sizes.len()],
        weight_memory: 0,
        peaks: VecDeque::new(),
    };
    let mut starts = vec![0];
    for _ in &problem.steps {
        window.grow();
        while window.memory() > capacity {
            window.shrink();
        }
        starts.push(window.steps.start);
    }
    starts
}

/// The memory of a stage whose two ends only move forward.
struct Window<'a> {
    problem: &'a SplitProblem,
    steps: Range<usize>,
    /// Per weight, how often the window reads it.
    readers: Vec<usize>,
    weight_memory: u64,
    /// The steps with more live memory than every later one; the first has the most.
    peaks: VecDeque<usize>,
}

impl Window<'_> {
    fn memory(&self) -> u64 {
        let peak = self.peaks.front();
        self.weight_memory + peak.map_or(0, |&step| self.problem.steps[step].live_memory)
    }

    fn grow(&mut self) {
        let steps = &self.problem.steps;
        let added = &steps[self.steps.end];
        for weight in &added.weights {
            if self.readers[weight.0] == 0 {
                self.weight_memory += self.problem.weight_sizes[weight.0];
            }
            self.readers[weight.0] += 1;
        }
        while (self.peaks.back()).is_some_and(|&step| steps[step].live_memory <= added.live_memory)
        {
            self.peaks.pop_back();
        }
        self.peaks.push_back(self.steps.end);
        self.steps.end += 1;
    }

    fn shrink(&mut self) {
        for weight in &self.problem.steps[self.steps.start].weights {
            self.readers[weight.0] -= 1;
            if self.readers[weight.0] == 0 {
                self.weight_memory -= self.problem.weight_sizes[weight.0];
            }
        }
        if self.peaks.front() == Some(&self.steps.start) {
            self.peaks.pop_front();
        }
        self.steps.start += 1;
    }
}
