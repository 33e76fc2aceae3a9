//! Puts the nodes of one graph in dependency order. Nothing here recurses along edges.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::ImportError;
use crate::proto::{GraphProto, NodeProto};

/// The nodes that reach an output, in an order that can run.
pub(super) struct Order<'m> {
    /// Indices into the graph's nodes; the file's order wherever that is valid.
    pub nodes: Vec<usize>,
    /// The names that those nodes or the graph's outputs read.
    pub read_names: HashSet<&'m str>,
}

pub(super) fn order<'m>(
    nodes: &'m [NodeProto],
    outputs: &[&'m str],
) -> Result<Order<'m>, ImportError> {
    let sorted = sort_nodes(nodes, &predecessors(nodes)?, |_| ())?;
    let mut read_names: HashSet<&str> = outputs.iter().copied().collect();
    let mut live = Vec::new();
    for &index in sorted.iter().rev() {
        let mut outputs = nodes[index].output.iter();
        if outputs.any(|name| read_names.contains(name.as_str())) {
            read_names.extend(names_read(&nodes[index]));
            live.push(index);
        }
    }
    live.reverse();
    Ok(Order {
        nodes: live,
        read_names,
    })
}

/// For each node, the nodes that write what it reads.
pub(crate) fn predecessors(nodes: &[NodeProto]) -> Result<Vec<Vec<usize>>, ImportError> {
    let producers = producers(nodes)?;
    let producers_of = |node| {
        let names = names_read(node).into_iter();
        names
            .filter_map(|name| producers.get(name).copied())
            .collect()
    };
    Ok(nodes.iter().map(producers_of).collect())
}

/// Always takes the ready node with the lowest key, and of those the one with the lowest index.
pub(crate) fn sort_nodes<K: Ord>(
    nodes: &[NodeProto],
    predecessors: &[Vec<usize>],
    key: impl Fn(usize) -> K,
) -> Result<Vec<usize>, ImportError> {
    sort(predecessors, key).map_err(|cycle| ImportError::Cycle {
        nodes: cycle.iter().map(|&i| nodes[i].label().to_owned()).collect(),
    })
}

fn producers(nodes: &[NodeProto]) -> Result<HashMap<&str, usize>, ImportError> {
    let mut producers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                let reason = format!("{name:?} is written more than once");
                return Err(ImportError::InvalidGraph { reason });
            }
        }
    }
    Ok(producers)
}

/// A node's inputs and the outer names that its subgraphs capture. Omitted inputs are not names.
pub(super) fn names_read(node: &NodeProto) -> Vec<&str> {
    let inputs = node.input.iter().map(String::as_str);
    let subgraphs = node.attribute.iter().filter_map(|a| a.g.as_deref());
    let names = inputs.chain(subgraphs.flat_map(captures));
    names.filter(|name| !name.is_empty()).collect()
}

fn captures(graph: &GraphProto) -> Vec<&str> {
    let inputs = graph.input.iter().map(|input| &input.name);
    let weights = graph.initializer.iter().map(|tensor| &tensor.name);
    let computed = graph.node.iter().flat_map(|node| &node.output);
    let local = inputs.chain(weights).chain(computed);
    let local: HashSet<&str> = local.map(String::as_str).collect();
    let outputs = graph.output.iter().map(|output| output.name.as_str());
    let names = graph.node.iter().flat_map(names_read).chain(outputs);
    names.filter(|name| !local.contains(name)).collect()
}

/// Fails with one cycle.
fn sort<K: Ord>(
    predecessors: &[Vec<usize>],
    key: impl Fn(usize) -> K,
) -> Result<Vec<usize>, Vec<usize>> {
    let count = predecessors.len();
    let mut successors = vec![Vec::new(); count];
    for (node, before) in predecessors.iter().enumerate() {
        for &predecessor in before {
            successors[predecessor].push(node);
        }
    }
    let mut waiting: Vec<usize> = predecessors.iter().map(Vec::len).collect();
    let roots = (0..count).filter(|&node| waiting[node] == 0);
    let entry = |node| Reverse((key(node), node));
    let mut ready: BinaryHeap<_> = roots.map(entry).collect();
    let mut sorted = Vec::with_capacity(count);
    while let Some(Reverse((_, node))) = ready.pop() {
        sorted.push(node);
        for &next in &successors[node] {
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push(entry(next));
            }
        }
    }
    if sorted.len() < count {
        return Err(find_cycle(predecessors, &waiting));
    }
    Ok(sorted)
}

/// Every node that still waits has a predecessor that does, so walking back must close a loop.
fn find_cycle(predecessors: &[Vec<usize>], waiting: &[usize]) -> Vec<usize> {
    let mut path = Vec::new();
    let mut positions = HashMap::new();
    let mut next = waiting.iter().position(|&count| count > 0);
    while let Some(node) = next {
        if let Some(start) = positions.insert(node, path.len()) {
            path.drain(..start);
            break;
        }
        path.push(node);
        next = predecessors[node].iter().copied().find(|&p| waiting[p] > 0);
    }
    path.reverse();
    path
}
