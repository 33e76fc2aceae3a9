//! Writing a shift graph, one entry to a line.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt::{Display, Write};

use crate::graph::{BinSet, Graph, OpId};
use crate::lists::Lists;

/// Writes a graph that has passed validation.
pub(super) fn to_json(graph: &Graph) -> String {
    let graph = with_helper_ops(graph);
    let (ops, allocs) = (graph.op_count(), graph.alloc_count());
    let edges = graph.constraints.iter().chain(&graph.links);
    let outs = Lists::from_pairs(ops, edges.map(|(from, to)| (from.0, to.0))).deduplicated(ops);
    let uses = graph.uses.iter().map(|(op, alloc)| (op.0, alloc.0));
    let uses = Lists::from_pairs(ops, uses).deduplicated(allocs);
    let mut links = vec![-1; ops];
    for (before, after) in &graph.links {
        links[before.index()] = i64::from(after.0);
    }

    let op_entries = (0..).zip(&graph.names).zip(links).map(|((address, name), link)| {
        let (outs, uses) = (joined(&outs[address], ","), joined(&uses[address], ","));
        let name = serde_json::Value::from(name.as_str());
        format!(
            r#"{{"address":{address},"outs":[{outs}],"allocs":[{uses}],"debugString":{name},"fwdLink":{link}}}"#
        )
    });
    let alloc_entries = graph.weights.iter().enumerate().map(|(address, weight)| {
        let levels = joined(weight.levels(), ",");
        format!(r#"{{"address":{address},"weight":[{levels}]}}"#)
    });
    let (ops, allocs) = (joined(op_entries, ",\n"), joined(alloc_entries, ",\n"));
    format!("{{\"ops\":[\n{ops}\n],\n\"allocs\":[\n{allocs}\n]}}\n")
}

fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if index == 0 { "" } else { separator });
    }
    text
}

/// Adds ops and allocs that have the effect of the graph's bins and priorities.
fn with_helper_ops(graph: &Graph) -> Cow<'_, Graph> {
    let mut plain = Cow::Borrowed(graph);
    if !graph.bin_sets.is_empty() {
        add_barriers(plain.to_mut(), &graph.bin_sets);
    }
    if !graph.priorities.is_empty() {
        let plain = plain.to_mut();
        let start = plain.add_op("start of priorities");
        graph.ops().for_each(|op| plain.add_constraint(start, op));
        for &(op, weight) in &graph.priorities {
            plain.add_attraction(start, op, weight);
        }
    }
    plain
}

fn add_barriers(graph: &mut Graph, sets: &[BinSet]) {
    let mut links: BTreeMap<OpId, OpId> = graph.links.iter().copied().collect();
    for set in sets {
        for ((_, earlier), (index, later)) in set.bins.iter().zip(set.bins.iter().skip(1)) {
            let barrier = graph.add_op(format!("start of {} {index}", set.label));
            earlier
                .iter()
                .for_each(|&op| graph.add_constraint(op, barrier));
            later
                .iter()
                .for_each(|&op| graph.add_constraint(barrier, op));
            // A link from one bin into the next has to make room for the barrier.
            if let Some(before) = last_before_crossing(&links, earlier, later)
                && let Some(after) = links.insert(before, barrier)
            {
                links.insert(barrier, after);
            }
        }
    }
    graph.links = links.into_iter().collect();
}

/// The last op of `earlier` in a chain of links that goes on to an op of `later`.
fn last_before_crossing(
    links: &BTreeMap<OpId, OpId>,
    earlier: &[OpId],
    later: &[OpId],
) -> Option<OpId> {
    let [in_earlier, in_later] = [earlier, later].map(|ops| ops.iter().collect::<HashSet<_>>());
    let next = |op: &OpId| links.get(op).copied();
    earlier.iter().copied().find(|op| {
        let mut rest = std::iter::successors(next(op), next);
        let binned = rest.find(|op| in_earlier.contains(op) || in_later.contains(op));
        binned.is_some_and(|op| in_later.contains(&op))
    })
}
