//! Conversion from and to petgraph, and DOT output.

use std::fmt;

use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{EdgeRef, IntoEdgeReferences, IntoNodeReferences, NodeIndexable, NodeRef};

use crate::error::GraphError;
use crate::graph::{Graph, OpId};
use crate::weight::{BYTES_LEVEL, Weight};

/// A node of [`Graph::to_petgraph`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeKind {
    /// An op, with its name.
    Op(String),
    /// An alloc, with its weight.
    Alloc(Weight),
    /// The boundary before a bin, with the bin's label and index.
    BinStart(String),
}

/// An edge of [`Graph::to_petgraph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeKind {
    /// The source runs before the target.
    Constraint,
    /// The source runs immediately before the target.
    Link,
    /// The source op uses the target alloc.
    Use,
}

impl Graph {
    /// Builds a graph from any directed petgraph graph in which an edge carries its source's output.
    ///
    /// `describe` gives each node's name and the weight of its output, which is live from the node
    /// to its last successor. Also returns the node of each op, indexed by [`OpId::index`].
    pub fn from_petgraph<G>(
        source: G,
        mut describe: impl FnMut(G::NodeId, &G::NodeWeight) -> (String, Weight),
    ) -> (Self, Vec<G::NodeId>)
    where
        G: IntoNodeReferences + IntoEdgeReferences + NodeIndexable,
        G: petgraph::visit::GraphProp<EdgeType = petgraph::Directed>,
    {
        let mut graph = Self::new();
        let mut nodes = Vec::new();
        // Graphs that keep indices stable have gaps in them.
        let mut ids = vec![None; source.node_bound()];
        for node in source.node_references() {
            let (name, weight) = describe(node.id(), node.weight());
            let (op, output) = (graph.add_op(name), graph.add_alloc(weight));
            graph.add_use(op, output);
            ids[source.to_index(node.id())] = Some((op, output));
            nodes.push(node.id());
        }
        for edge in source.edge_references() {
            let ends = [edge.source(), edge.target()].map(|node| ids[source.to_index(node)]);
            if let [Some((producer, output)), Some((consumer, _))] = ends {
                graph.add_constraint(producer, consumer);
                graph.add_use(consumer, output);
            }
        }
        (graph, nodes)
    }

    /// The ops, then the allocs, then the boundaries between bins, as a petgraph graph. An op's
    /// node has the op's index. Priorities are left out.
    ///
    /// # Errors
    ///
    /// If the graph is faulty. A cycle is converted like anything else.
    pub fn to_petgraph(&self) -> Result<DiGraph<NodeKind, EdgeKind>, GraphError> {
        self.validate()?;
        let mut target = DiGraph::new();
        let ops = self.names.iter().cloned().map(NodeKind::Op);
        for node in ops.chain(self.weights.iter().copied().map(NodeKind::Alloc)) {
            target.add_node(node);
        }
        let node = |op: &OpId| NodeIndex::new(op.index());
        for (pairs, kind) in [
            (&self.constraints, EdgeKind::Constraint),
            (&self.links, EdgeKind::Link),
        ] {
            add_edges(
                &mut target,
                pairs.iter().map(|(from, to)| (node(from), node(to))),
                kind,
            );
        }
        let alloc_node = |index| NodeIndex::new(self.op_count() + index);
        let uses = self
            .uses
            .iter()
            .map(|(op, alloc)| (node(op), alloc_node(alloc.index())));
        add_edges(&mut target, uses, EdgeKind::Use);
        for set in &self.bin_sets {
            for ((_, earlier), (index, later)) in set.bins.iter().zip(set.bins.iter().skip(1)) {
                let start = target.add_node(NodeKind::BinStart(format!("{} {index}", set.label)));
                let into = earlier.iter().map(|op| (node(op), start));
                let out_of = later.iter().map(|op| (start, node(op)));
                add_edges(&mut target, into.chain(out_of), EdgeKind::Constraint);
            }
        }
        Ok(target)
    }

    /// The graph in Graphviz's DOT language: ops are boxes, allocs ellipses, and links bold.
    ///
    /// # Errors
    ///
    /// If the graph is faulty. A cycle is drawn like anything else.
    pub fn to_dot(&self) -> Result<String, GraphError> {
        let edge_style = |_, edge: EdgeReference<'_, EdgeKind>| match edge.weight() {
            EdgeKind::Constraint => String::new(),
            EdgeKind::Link => "style = bold ".to_owned(),
            EdgeKind::Use => "style = dotted dir = none constraint = false ".to_owned(),
        };
        let node_style = |_, (_, node): (NodeIndex, &NodeKind)| match node {
            NodeKind::Op(_) => "shape = box ".to_owned(),
            NodeKind::Alloc(_) => "shape = ellipse ".to_owned(),
            NodeKind::BinStart(_) => "shape = diamond ".to_owned(),
        };
        let graph = self.to_petgraph()?;
        Ok(
            Dot::with_attr_getters(&graph, &[Config::EdgeNoLabel], &edge_style, &node_style)
                .to_string(),
        )
    }
}

fn add_edges(
    target: &mut DiGraph<NodeKind, EdgeKind>,
    edges: impl Iterator<Item = (NodeIndex, NodeIndex)>,
    kind: EdgeKind,
) {
    for (from, to) in edges {
        target.add_edge(from, to, kind);
    }
}

impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Op(name) => f.write_str(name),
            Self::BinStart(bin) => write!(f, "start of {bin}"),
            Self::Alloc(weight) => match weight.levels()[BYTES_LEVEL] {
                bytes if *weight == Weight::at_level(BYTES_LEVEL, bytes) => write!(f, "{bytes} B"),
                _ => write!(f, "{:?}", weight.levels()),
            },
        }
    }
}

impl fmt::Display for EdgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Constraint => "constraint",
            Self::Link => "link",
            Self::Use => "use",
        })
    }
}
