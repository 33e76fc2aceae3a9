//! An order under improvement, and the one move that improves it.
//!
//! A *drag* takes a node and pulls it along the order. Each node that it meets either depends on
//! the dragged *bundle* and joins it, or is passed. One sweep prices every stopping place exactly,
//! in constant time for most nodes.

use super::problem::{Membership, Problem};
use crate::budget::Budget;
use crate::cost::Cost;
use crate::dag::{Dag, positions};

/// The work of adding a node to a bundle, where passing one is 1.
const JOIN_WORK: usize = 6;

/// The most neighbours of one node that heuristics look at, so that hubs stay cheap.
const RELATIVES: usize = 6;

pub(super) struct Line<'a, const N: usize> {
    problem: &'a Problem<N>,
    order: Vec<u32>,
    positions: Vec<u32>,
    nodes: Vec<NodeState<N>>,
    groups: Vec<GroupState>,
    /// Numbers the sweeps in steps of two, so that marks never need clearing.
    sweep: u32,
    /// The last sweep's bundle, in the order of joining.
    bundle: Vec<u32>,
    /// The groups that would change holder in the last sweep, in the order met.
    handovers: Vec<Handover>,
}

#[derive(Clone, Copy)]
struct NodeState<const N: usize> {
    /// The node's own rate, and that of the groups it holds.
    rate: Cost<N>,
    length: u32,
    /// `sweep + 1` if the node depends on the bundle; `sweep` if it shares a group with it.
    mark: u32,
}

#[derive(Clone, Copy, Default)]
struct GroupState {
    holder: u32,
    /// The sweep in which the group last had a stake in the bundle.
    sweep: u32,
    /// The bundle's member with that stake, and how far into the bundle its use is.
    member: u32,
    offset: u32,
}

#[derive(Clone, Copy)]
struct Handover {
    group: u32,
    holder: u32,
    distance: usize,
}

/// The limits of one sweep.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) bundle: usize,
    pub(super) distance: usize,
}

/// Which stopping place a sweep chooses.
#[derive(Clone, Copy)]
pub(super) enum Goal<const N: usize> {
    /// The one that gains the most.
    Cheapest,
    /// The farthest that changes the cost by less than this.
    FarthestUnder(Cost<N>),
}

/// A stopping place found by the latest sweep.
#[derive(Clone, Copy)]
pub(super) struct Drag {
    forwards: bool,
    /// How many positions past its first node the bundle goes.
    distance: usize,
}

/// The bundle's totals, with time running in the direction of the sweep.
struct Load<const N: usize> {
    rate: Cost<N>,
    length: u32,
}

impl<'a, const N: usize> Line<'a, N> {
    pub(super) fn new(problem: &'a Problem<N>, order: Vec<u32>) -> Self {
        let positions = positions(&order);
        let state = |(&rate, &length)| NodeState {
            rate,
            length,
            mark: 0,
        };
        let mut nodes: Vec<_> = problem
            .rates
            .iter()
            .zip(&problem.lengths)
            .map(state)
            .collect();
        let mut groups = vec![GroupState::default(); problem.groups.len()];
        for ((index, group), state) in (0..).zip(&problem.groups).zip(&mut groups) {
            let at = problem.members[index]
                .iter()
                .map(|member| positions[member.node as usize]);
            let outermost = if group.closes { at.max() } else { at.min() };
            state.holder = order[outermost.unwrap_or(0) as usize];
            nodes[state.holder as usize].rate += group.rate();
        }
        let (bundle, handovers) = (Vec::new(), Vec::new());
        Self {
            problem,
            order,
            positions,
            nodes,
            groups,
            sweep: 0,
            bundle,
            handovers,
        }
    }

    pub(super) fn problem(&self) -> &'a Problem<N> {
        self.problem
    }

    pub(super) fn order(&self) -> &[u32] {
        &self.order
    }

    pub(super) fn into_order(self) -> Vec<u32> {
        self.order
    }

    /// What it costs, in the present order, to start a node one step later.
    pub(super) fn rate(&self, node: u32) -> Cost<N> {
        self.nodes[node as usize].rate
    }

    /// How far along the order the nearest node is that waits for the same node as `node` does.
    pub(super) fn distance_to_sibling(&self, node: u32, forwards: bool) -> usize {
        let Dag {
            successors,
            predecessors,
        } = &self.problem.dag;
        let (parents, children) = if forwards {
            (predecessors, successors)
        } else {
            (successors, predecessors)
        };
        let siblings = parents[node]
            .iter()
            .take(RELATIVES)
            .flat_map(|&parent| children[parent].iter().take(RELATIVES));
        let here = self.positions[node as usize];
        let distances = siblings.map(|&other| {
            let there = self.positions[other as usize];
            if forwards {
                there.saturating_sub(here)
            } else {
                here.saturating_sub(there)
            }
        });
        distances
            .filter(|&distance| distance > 0)
            .min()
            .unwrap_or(0) as usize
    }

    /// Finds where to drag `node` to, if any stop meets the goal.
    pub(super) fn find_drag(
        &mut self,
        node: u32,
        forwards: bool,
        extent: Extent,
        goal: Goal<N>,
        budget: &mut Budget,
    ) -> Option<Drag> {
        let order = std::mem::take(&mut self.order);
        let start = self.positions[node as usize] as usize;
        let (distance, work) = if forwards {
            let ahead = &order[start + 1..order.len().min(start + 1 + extent.distance)];
            self.sweep::<true>(node, ahead.iter(), extent.bundle, goal)
        } else {
            let ahead = &order[start.saturating_sub(extent.distance)..start];
            self.sweep::<false>(node, ahead.iter().rev(), extent.bundle, goal)
        };
        self.order = order;
        budget.spend(work);
        (distance > 0).then_some(Drag { forwards, distance })
    }

    /// Returns the distance of the chosen stop, or 0 for none, and the work done.
    fn sweep<'n, const FORWARDS: bool>(
        &mut self,
        first: u32,
        ahead: impl Iterator<Item = &'n u32>,
        most_nodes: usize,
        goal: Goal<N>,
    ) -> (usize, usize) {
        let (mut ceiling, lowers_ceiling) = match goal {
            Goal::Cheapest => (Cost::ZERO, true),
            Goal::FarthestUnder(ceiling) => (ceiling, false),
        };
        self.sweep += 2;
        self.bundle.clear();
        self.handovers.clear();
        let sweep = self.sweep;
        let mut load = Load {
            rate: Cost::ZERO,
            length: 0,
        };
        let mut work = self.join::<FORWARDS>(first, &mut load);
        let mut change = Cost::ZERO;
        let (mut distance, mut chosen) = (0, 0);
        for &node in ahead {
            distance += 1;
            let NodeState { rate, length, mark } = self.nodes[node as usize];
            if mark > sweep {
                if self.bundle.len() >= most_nodes {
                    break;
                }
                work += self.join::<FORWARDS>(node, &mut load);
                continue;
            }
            let rate = if FORWARDS { rate } else { -rate };
            change += load.rate.times(length) - rate.times(load.length);
            if mark == sweep {
                change += self.pass_shared::<FORWARDS>(node, distance, &mut load);
                work += JOIN_WORK;
            }
            if change.is_below(ceiling) {
                chosen = distance;
                if lowers_ceiling {
                    ceiling = change;
                }
            }
        }
        (chosen, work + distance)
    }

    #[inline(always)]
    fn join<const FORWARDS: bool>(&mut self, node: u32, load: &mut Load<N>) -> usize {
        let (problem, sweep) = (self.problem, self.sweep);
        let NodeState { rate, length, .. } = self.nodes[node as usize];
        let dependants = if FORWARDS {
            &problem.dag.successors[node]
        } else {
            &problem.dag.predecessors[node]
        };
        for &dependant in dependants {
            self.nodes[dependant as usize].mark = sweep + 1;
        }
        let mut work = JOIN_WORK + dependants.len();
        for &Membership { group, offset } in &problem.memberships[node] {
            let state = &mut self.groups[group as usize];
            let mut warn = |rival: u32| {
                let mark = &mut self.nodes[rival as usize].mark;
                *mark = sweep.max(*mark);
                work += 2;
            };
            if problem.groups[group as usize].closes == FORWARDS {
                // The bundle takes the group over if it passes the holder.
                warn(state.holder);
            } else if state.holder == node {
                // The bundle loses the group to the first other member that it passes.
                problem.members[group]
                    .iter()
                    .for_each(|member| warn(member.node));
            } else {
                continue;
            }
            let offset = if FORWARDS { offset } else { length - offset };
            (state.sweep, state.member, state.offset) = (sweep, node, load.length + offset);
        }
        load.rate += if FORWARDS { rate } else { -rate };
        load.length += length;
        self.bundle.push(node);
        work
    }

    /// Hands over the groups whose holder changes when the bundle passes `node`, and returns what
    /// that costs beyond the linear estimate.
    #[inline(always)]
    fn pass_shared<const FORWARDS: bool>(
        &mut self,
        node: u32,
        distance: usize,
        load: &mut Load<N>,
    ) -> Cost<N> {
        let length = self.nodes[node as usize].length;
        let mut extra = Cost::ZERO;
        for &Membership { group, offset } in &self.problem.memberships[node] {
            let (state, kind) = (
                &mut self.groups[group as usize],
                &self.problem.groups[group as usize],
            );
            let goes_to_bundle = kind.closes == FORWARDS;
            if state.sweep != self.sweep || (goes_to_bundle && state.holder != node) {
                continue;
            }
            let after_use = if FORWARDS { length - offset } else { offset };
            extra += kind.weight.times(after_use + state.offset);
            load.rate += kind.weight;
            state.sweep = 0;
            let holder = if goes_to_bundle { state.member } else { node };
            self.handovers.push(Handover {
                group,
                holder,
                distance,
            });
        }
        extra
    }

    /// Makes a drag that the latest sweep found. Lists in `disturbed` the nodes that may now have a
    /// new move.
    pub(super) fn apply(&mut self, drag: Drag, budget: &mut Budget, disturbed: &mut Vec<u32>) {
        let start = self.positions[self.bundle[0] as usize] as usize;
        let at = |distance: usize| {
            if drag.forwards {
                start + distance
            } else {
                start - distance
            }
        };
        disturbed.clear();
        let (mut joined, mut filled) = (0, 0);
        for distance in 0..=drag.distance {
            let node = self.order[at(distance)];
            if self.bundle.get(joined) == Some(&node) {
                joined += 1;
            } else {
                self.put(node, at(filled));
                filled += 1;
            }
        }
        for index in 0..joined {
            let node = self.bundle[index];
            self.put(node, at(filled + index));
            let dag = &self.problem.dag;
            let left_behind = if drag.forwards {
                &dag.predecessors[node]
            } else {
                &dag.successors[node]
            };
            disturbed.push(node);
            disturbed.extend(left_behind.iter().take(RELATIVES));
        }
        for position in [at(0), at(filled - 1), at(drag.distance)] {
            let around = position.saturating_sub(1)..self.order.len().min(position + 2);
            disturbed.extend(&self.order[around]);
        }
        for handover in self
            .handovers
            .iter()
            .take_while(|handover| handover.distance <= drag.distance)
        {
            let rate = self.problem.groups[handover.group as usize].rate();
            let former = std::mem::replace(
                &mut self.groups[handover.group as usize].holder,
                handover.holder,
            );
            self.nodes[former as usize].rate -= rate;
            self.nodes[handover.holder as usize].rate += rate;
            disturbed.extend([former, handover.holder]);
        }
        budget.spend(drag.distance + JOIN_WORK * (joined + 2));
        budget.count_swap();
    }

    fn put(&mut self, node: u32, position: usize) {
        self.order[position] = node;
        self.positions[node as usize] = position as u32;
    }
}

#[cfg(test)]
mod tests;
