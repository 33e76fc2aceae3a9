//! Finding a cycle, and explaining it in terms of the caller's ops and rules.

use std::collections::HashSet;
use std::fmt;

use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::dag::Dag;
use crate::graph::{Graph, OpId};
use crate::lists::Lists;
use crate::skeleton::{Edge, Origin, Place};

/// A message lists at most this many edges. [`Cycle::edges`] has them all.
const EDGES_SHOWN: usize = 40;

/// Rules that no order can obey together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle {
    edges: Vec<CycleEdge>,
}

/// One rule on a [`Cycle`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CycleEdge {
    /// The op that the edge leaves.
    pub from: OpId,
    /// The name of that op.
    pub from_name: String,
    /// The op that the edge enters, and that the next edge leaves.
    pub to: OpId,
    /// The name of that op.
    pub to_name: String,
    /// Why the edge exists.
    pub reason: EdgeReason,
}

/// Why one op leads to the next on a [`Cycle`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeReason {
    /// A constraint, with the reason given to [`Graph::add_constraint_because`], if any.
    Constraint(Option<String>),
    /// `from` is linked to run immediately before `to`.
    Link,
    /// `to` is linked to run immediately before `from`, so what precedes `from` precedes `to`.
    LinkBackwards,
    /// `from` is in an earlier bin than `to`.
    Bins {
        /// The label of the bins.
        label: String,
        /// The index of the bin of `from`.
        from_bin: i64,
        /// The index of the bin of `to`.
        to_bin: i64,
    },
}

/// An edge of a cycle, before its ops are named.
type Hop = (OpId, OpId, EdgeReason);

impl Cycle {
    /// The edges in order. The last one ends where the first one starts.
    pub fn edges(&self) -> &[CycleEdge] {
        &self.edges
    }

    pub(crate) fn of_links(graph: &Graph, ring: &[OpId]) -> Self {
        let hops = ring.iter().zip(ring.iter().cycle().skip(1));
        Self::named(graph, hops.map(|(&from, &to)| (from, to, EdgeReason::Link)))
    }

    /// Finds a short cycle among the nodes that are missing from the topological order `sorted`.
    pub(crate) fn find(
        graph: &Graph,
        dag: &Dag,
        sorted: &[u32],
        edges: impl Iterator<Item = Edge>,
        chains: &Lists<u32>,
        places: &[Place],
    ) -> Self {
        let origins = shortest_cycle(dag, sorted, edges);
        let rules = rules_behind(graph, &origins, places);
        let mut hops = Vec::new();
        for (rule, next_rule) in rules.iter().zip(rules.iter().cycle().skip(1)) {
            hops.push(rule.clone());
            let (entry, exit) = (places[rule.1.index()], places[next_rule.0.index()]);
            walk_chain(
                &chains[entry.node],
                entry.offset as usize,
                exit.offset as usize,
                &mut hops,
            );
        }
        Self::named(graph, hops.into_iter())
    }

    fn named(graph: &Graph, hops: impl Iterator<Item = Hop>) -> Self {
        let name = |op: OpId| graph.names[op.index()].clone();
        let edges = hops.map(|(from, to, reason)| CycleEdge {
            from,
            from_name: name(from),
            to,
            to_name: name(to),
            reason,
        });
        let mut edges: Vec<CycleEdge> = edges.collect();
        let lowest = (0..edges.len()).min_by_key(|&index| edges[index].from);
        edges.rotate_left(lowest.unwrap_or(0));
        Self { edges }
    }
}

fn shortest_cycle(dag: &Dag, sorted: &[u32], edges: impl Iterator<Item = Edge>) -> Vec<Origin> {
    let mut is_stuck = vec![true; dag.len()];
    sorted
        .iter()
        .for_each(|&node| is_stuck[node as usize] = false);
    let stuck = |node: &u32| is_stuck[*node as usize];

    // A stuck node always waits for another, so walking backwards must come round.
    let waits_for = |node: u32| dag.predecessors[node].iter().copied().find(stuck);
    let mut visited = vec![false; dag.len()];
    let (first, last) = std::iter::successors(dag.nodes().find(stuck), |&node| waits_for(node))
        .find(|&node| std::mem::replace(&mut visited[node as usize], true))
        .and_then(|node| Some((node, waits_for(node)?)))
        .expect("stuck nodes contain a cycle");

    let edges = edges.filter(|edge| stuck(&edge.from));
    let network: DiGraph<(), Origin> = DiGraph::from_edges(edges.map(|e| (e.from, e.to, e.origin)));
    let is_last = |node: NodeIndex| node.index() == last as usize;
    let (_, path) = astar(&network, first.into(), is_last, |_| 1_u32, |_| 0)
        .expect("both nodes are on one cycle");
    (path.iter().zip(path.iter().cycle().skip(1)))
        .filter_map(|(&from, &to)| network.find_edge(from, to))
        .map(|edge| network[edge])
        .collect()
}

/// Turns edges between nodes into rules between ops. The two edges at a barrier make one rule.
fn rules_behind(graph: &Graph, origins: &[Origin], places: &[Place]) -> Vec<Hop> {
    let ops_of = |set: usize, bin: usize| graph.bin_sets[set].bins[bin].1.iter().copied();
    let bin_rule = |from, to, set: usize, bin: usize| {
        let set = &graph.bin_sets[set];
        let (from_bin, to_bin) = (set.bins[bin - 1].0, set.bins[bin].0);
        (
            from,
            to,
            EdgeReason::Bins {
                label: set.label.clone(),
                from_bin,
                to_bin,
            },
        )
    };
    // The ops on both sides of a barrier that stands within a chain of links.
    let crossing = |set, bin: usize| {
        let nodes: HashSet<u32> = ops_of(set, bin - 1)
            .map(|op| places[op.index()].node)
            .collect();
        let after = ops_of(set, bin).find(|op| nodes.contains(&places[op.index()].node))?;
        let in_chain = |op: &OpId| places[op.index()].node == places[after.index()].node;
        let before = ops_of(set, bin - 1)
            .filter(in_chain)
            .max_by_key(|op| places[op.index()].offset)?;
        Some((before, after))
    };
    let rule = |(&origin, &next): (&Origin, &Origin)| match origin {
        Origin::Constraint { index } => {
            let (from, to) = graph.constraints[index];
            let reason = graph.constraint_reason(index).map(str::to_owned);
            Some((from, to, EdgeReason::Constraint(reason)))
        }
        Origin::BeforeBarrier { op, set, bin } => match (crossing(set, bin), next) {
            (Some((_, to)), _) | (None, Origin::AfterBarrier { op: to, .. }) => {
                Some(bin_rule(op, to, set, bin))
            }
            _ => None,
        },
        Origin::AfterBarrier { op, set, bin } => {
            crossing(set, bin).map(|(from, _)| bin_rule(from, op, set, bin))
        }
    };
    origins
        .iter()
        .zip(origins.iter().cycle().skip(1))
        .filter_map(rule)
        .collect()
}

/// Adds the links that lead from one offset of a chain to another.
fn walk_chain(chain: &[u32], entry: usize, exit: usize, hops: &mut Vec<Hop>) {
    let op = |offset: usize| OpId(chain[offset]);
    hops.extend((entry..exit).map(|at| (op(at), op(at + 1), EdgeReason::Link)));
    hops.extend(
        (exit..entry)
            .rev()
            .map(|at| (op(at + 1), op(at), EdgeReason::LinkBackwards)),
    );
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no order is valid, because these rules form a cycle; remove one of them:")?;
        for edge in self.edges.iter().take(EDGES_SHOWN) {
            write!(f, "\n  {edge}")?;
        }
        match self.edges.len().saturating_sub(EDGES_SHOWN) {
            0 => Ok(()),
            hidden => write!(f, "\n  and {hidden} more"),
        }
    }
}

impl fmt::Display for CycleEdge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            from,
            from_name,
            to,
            to_name,
            reason,
        } = self;
        write!(
            f,
            "{from_name:?} (op {from}) -> {to_name:?} (op {to}): {reason}"
        )
    }
}

impl fmt::Display for EdgeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constraint(None) => f.write_str("constraint"),
            Self::Constraint(Some(reason)) => write_without_controls(f, reason),
            Self::Link => f.write_str("link"),
            Self::LinkBackwards => {
                f.write_str("link the other way, so nothing may run between them")
            }
            Self::Bins {
                label,
                from_bin,
                to_bin,
            } => {
                write_without_controls(f, label)?;
                write!(f, ": bin {from_bin} runs before bin {to_bin}")
            }
        }
    }
}

/// Writes a caller's text so that it cannot steer a terminal.
fn write_without_controls(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars()
        .try_for_each(|character| match character.is_control() {
            true => write!(f, "{}", character.escape_default()),
            false => write!(f, "{character}"),
        })
}
