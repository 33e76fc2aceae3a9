//! Proves that one node precedes another, in constant time and linear memory.
//!
//! It knows two kinds of path: those between nodes with close numbers, and those through one
//! longest path of the graph, its *spine*. In a neural network that is nearly all of them.

use crate::dag::{Dag, depths};
use crate::lists::Lists;

const BAND: u32 = u128::BITS;

pub(super) struct Reach<'a> {
    dag: &'a Dag,
    /// Bit `d` of entry `v` says that a path leads from node `v` to node `v + d`.
    near: Vec<u128>,
    /// The first spine node that each node leads to, itself included; `u32::MAX` if none.
    joins_spine: Vec<u32>,
    /// One more than the last spine node that leads to each node, itself included; 0 if none.
    leaves_spine: Vec<u32>,
}

impl<'a> Reach<'a> {
    /// The nodes of `dag` must be numbered in a topological order.
    pub(super) fn new(dag: &'a Dag) -> Self {
        let mut near = vec![1; dag.len()];
        let mut joins_spine = vec![u32::MAX; dag.len()];
        let mut leaves_spine = vec![0; dag.len()];
        let depths = depths(&dag.predecessors, dag.nodes());
        let deepest =
            |nodes: &mut dyn Iterator<Item = u32>| nodes.max_by_key(|&node| depths[node as usize]);
        let deepest_before = |&node: &u32| deepest(&mut dag.predecessors[node].iter().copied());
        for node in std::iter::successors(deepest(&mut dag.nodes()), deepest_before) {
            (joins_spine[node as usize], leaves_spine[node as usize]) = (node, node + 1);
        }
        for node in dag.nodes() {
            for &next in &dag.successors[node] {
                leaves_spine[next as usize] =
                    leaves_spine[next as usize].max(leaves_spine[node as usize]);
            }
        }
        for node in dag.nodes().rev() {
            for &next in &dag.successors[node] {
                joins_spine[node as usize] =
                    joins_spine[node as usize].min(joins_spine[next as usize]);
                near[node as usize] |=
                    u128::checked_shl(near[next as usize], next - node).unwrap_or(0);
            }
        }
        Self {
            dag,
            near,
            joins_spine,
            leaves_spine,
        }
    }

    /// True only if a path leads from `from` to `to`. It may miss one.
    pub(super) fn leads(&self, from: u32, to: u32) -> bool {
        const FIRST_STEPS: usize = 8;
        let mut first_steps = self.dag.successors[from].iter().take(FIRST_STEPS);
        self.is_known(from, to)
            || (from + BAND <= to && first_steps.any(|&next| self.is_known(next, to)))
    }

    fn is_known(&self, from: u32, to: u32) -> bool {
        match to.checked_sub(from) {
            None => false,
            Some(distance @ ..BAND) => self.near[from as usize] >> distance & 1 == 1,
            Some(_) => self.joins_spine[from as usize] < self.leaves_spine[to as usize],
        }
    }

    /// The graph without the edges that a longer known path implies.
    pub(super) fn without_implied_edges(&self) -> Dag {
        let mut successors = Lists::with_capacity(self.dag.len(), self.dag.edge_count());
        let mut sorted = Vec::new();
        for node in self.dag.nodes() {
            sorted.clear();
            sorted.extend_from_slice(&self.dag.successors[node]);
            sorted.sort_unstable();
            // What the successors so far lead to.
            let (mut near, mut joins_spine) = (0_u128, u32::MAX);
            for &next in &sorted {
                let is_near = near
                    .checked_shr(next - node)
                    .is_some_and(|bits| bits & 1 == 1);
                if !is_near && joins_spine >= self.leaves_spine[next as usize] {
                    successors.push(next);
                }
                near |= self.near[next as usize]
                    .checked_shl(next - node)
                    .unwrap_or(0);
                joins_spine = joins_spine.min(self.joins_spine[next as usize]);
            }
            successors.close();
        }
        Dag::new(successors)
    }
}
