//! Minimises the slowest stage, by bisection on a limit for the cycles of a stage.
//!
//! Transfers make cycles non-monotone: a shorter stage can be slower, and so can a split into more
//! stages. What does hold is that the numbers of stages with which a cut can be reached under a
//! limit have no holes. Take two splits with `a` and `b >= a + 2` stages. Some stage `q..r` of the
//! second lies within a stage `p..s` of the first such that changing over there gives splits with
//! `a + 1` and `b - 1` stages. Their new stages `p..r` and `q..s` both fit, and together take as
//! many cycles as the two old ones, so at least one is within the limit.
//!
//! It is therefore enough to know the fewest and the most stages per cut, and one test of a limit
//! takes O(n log n) for any number of stages.

use std::ops::Range;

use super::{SplitProblem, bisect};

/// The cycles of every possible stage.
pub(super) struct Timeline<'a> {
    earliest_starts: &'a [usize],
    /// Per cut, the cycles of all steps before it.
    elapsed: Vec<u64>,
    /// Per cut, the cycles of the transfer; zero at both ends.
    transfer: Vec<u64>,
    /// The start times of all cuts, latest first.
    sorted_start_times: Vec<i128>,
    /// Per cut, its index in `sorted_start_times`.
    ranks: Vec<usize>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(problem: &SplitProblem, earliest_starts: &'a [usize]) -> Self {
        let (mut elapsed, mut transfer) = (vec![0], vec![0]);
        for (index, step) in problem.steps.iter().enumerate() {
            elapsed.push(elapsed[index] + step.cycles);
            transfer.push(step.transfer_cycles);
        }
        transfer[problem.steps.len()] = 0;

        let start_time = |cut: usize| i128::from(elapsed[cut]) - i128::from(transfer[cut]);
        let mut cuts: Vec<usize> = (0..elapsed.len()).collect();
        cuts.sort_by_key(|&cut| -start_time(cut));
        let mut ranks = vec![0; cuts.len()];
        for (rank, &cut) in cuts.iter().enumerate() {
            ranks[cut] = rank;
        }
        let sorted_start_times = cuts.into_iter().map(start_time).collect();
        Self {
            earliest_starts,
            elapsed,
            transfer,
            sorted_start_times,
            ranks,
        }
    }

    pub(super) fn cycles(&self, steps: Range<usize>) -> u64 {
        let compute = self.elapsed[steps.end] - self.elapsed[steps.start];
        self.transfer[steps.start] + compute + self.transfer[steps.end]
    }

    /// The best split into exactly `stages` stages. At least one such split must fit.
    pub(super) fn fastest_split(&self, stages: usize) -> Vec<Range<usize>> {
        let last = self.elapsed.len() - 1;
        let total = self.elapsed[last];
        let slowest_possible = total + 2 * self.transfer.iter().max().unwrap_or(&0);
        let even_share = total / stages.max(1) as u64;
        let limit = bisect(even_share, slowest_possible, |limit| {
            self.stage_counts(limit)[last].contains(stages)
        });

        let counts = self.stage_counts(limit);
        let mut split = Vec::with_capacity(stages);
        let mut end = last;
        for earlier in (0..stages).rev() {
            // Of the optimal choices, the one nearest an even share keeps the other stages level.
            let share = self.elapsed[end] / (earlier as u64 + 1);
            let start = (self.earliest_starts[end]..end)
                .rev()
                .take_while(|&start| self.elapsed[end] - self.elapsed[start] <= limit)
                .filter(|&start| {
                    counts[start].contains(earlier) && self.cycles(start..end) <= limit
                })
                .min_by_key(|&start| {
                    let compute = self.elapsed[end] - self.elapsed[start];
                    compute.abs_diff(share) + self.transfer[start]
                })
                .expect("a cut that is reached has a stage that reaches it");
            split.push(start..end);
            end = start;
        }
        split.reverse();
        split
    }

    /// Per cut, with how many stages of at most `limit` cycles it can be reached.
    fn stage_counts(&self, limit: u64) -> Vec<Counts> {
        let mut counts = vec![Counts { fewest: 0, most: 0 }];
        // Holds, by rank, the cuts from which a stage to the current cut fits in memory.
        let mut starts = CountTree::new(self.ranks.len());
        for end in 1..self.ranks.len() {
            starts.set(self.ranks[end - 1], counts[end - 1]);
            for start in self.earliest_starts[end - 1]..self.earliest_starts[end] {
                starts.set(self.ranks[start], Counts::NONE);
            }
            let earliest_time =
                i128::from(self.elapsed[end] + self.transfer[end]) - i128::from(limit);
            let fast_enough = self
                .sorted_start_times
                .partition_point(|&time| time >= earliest_time);
            counts.push(starts.union_of_first(fast_enough).plus_one());
        }
        counts
    }
}

/// An inclusive range of stage counts.
#[derive(Clone, Copy, PartialEq)]
struct Counts {
    fewest: usize,
    most: usize,
}

impl Counts {
    const NONE: Self = Self {
        fewest: usize::MAX,
        most: 0,
    };

    fn contains(self, count: usize) -> bool {
        (self.fewest..=self.most).contains(&count)
    }

    fn union(self, other: Self) -> Self {
        Self {
            fewest: self.fewest.min(other.fewest),
            most: self.most.max(other.most),
        }
    }

    fn plus_one(self) -> Self {
        if self == Self::NONE {
            return self;
        }
        Self {
            fewest: self.fewest + 1,
            most: self.most + 1,
        }
    }
}

/// A segment tree: node `i` is the union of nodes `2i` and `2i + 1`, and the leaves come last.
struct CountTree {
    nodes: Vec<Counts>,
}

impl CountTree {
    fn new(len: usize) -> Self {
        // A spare leaf lets `union_of_first` start from the leaf after the last.
        Self {
            nodes: vec![Counts::NONE; 2 * (len + 1).next_power_of_two()],
        }
    }

    fn set(&mut self, index: usize, mut counts: Counts) {
        let mut node = self.nodes.len() / 2 + index;
        while node > 0 && self.nodes[node] != counts {
            self.nodes[node] = counts;
            counts = counts.union(self.nodes[node ^ 1]);
            node /= 2;
        }
    }

    fn union_of_first(&self, len: usize) -> Counts {
        let mut union = Counts::NONE;
        let mut node = self.nodes.len() / 2 + len;
        loop {
            // Climb to the next right child; its sibling lies wholly before it.
            node >>= node.trailing_zeros();
            if node == 1 {
                return union;
            }
            node -= 1;
            union = union.union(self.nodes[node]);
        }
    }
}
