//! The graph while it grows, with what folding needs to know about each value.

use std::collections::HashSet;

use bytes::Bytes;
use host_tensor::TensorType;

use crate::constant::Constant;
use crate::limits::MAX_IMPORT_BYTES;
use crate::{Graph, ImportError, Node, Output, Value, ValueId, ValueKind};

/// The most elements in a shape-like value: room for the pads of any real tensor.
pub(super) const SHAPE_LIKE_ELEMENTS: usize = 32;

#[derive(Default)]
pub(super) struct Draft {
    pub values: Vec<Value>,
    /// Parallel to `values`.
    pub facts: Vec<Facts>,
    pub nodes: Vec<Node>,
    inputs: Vec<ValueId>,
    spent_bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// A constant that is a shape, an axis or a scalar, or is folded from those.
    pub is_shape_like: bool,
    /// The index of the node that writes it.
    pub producer: Option<usize>,
    /// One model input that its elements depend on, if any does.
    pub varies_with: Option<ValueId>,
    /// The elements of a computed value, once a shape has needed them.
    pub evaluated: Option<Bytes>,
}

impl Draft {
    pub(super) fn tensor_type(&self, id: ValueId) -> &TensorType {
        &self.values[id.0].tensor_type
    }

    pub(super) fn tensor_types(&self, ids: &[ValueId]) -> Vec<TensorType> {
        ids.iter().map(|&id| self.tensor_type(id).clone()).collect()
    }

    pub(super) fn add_input(
        &mut self,
        name: String,
        tensor_type: TensorType,
    ) -> Result<ValueId, ImportError> {
        let id = self.add_value(name, tensor_type, ValueKind::Input)?;
        self.facts[id.0].varies_with = Some(id);
        self.inputs.push(id);
        Ok(id)
    }

    /// Adds a constant from the file. Float vectors are parameters, however short.
    pub(super) fn add_stored(
        &mut self,
        name: String,
        tensor_type: TensorType,
        data: Constant,
    ) -> Result<ValueId, ImportError> {
        let rank = tensor_type.shape().len();
        let is_shape_like = rank == 0 || (rank == 1 && !tensor_type.data_type().is_float());
        self.add_constant(name, tensor_type, data, is_shape_like)
    }

    /// Adds a constant, which is shape-like if it `may_be_shape_like` and is small.
    pub(super) fn add_constant(
        &mut self,
        name: String,
        tensor_type: TensorType,
        data: Constant,
        may_be_shape_like: bool,
    ) -> Result<ValueId, ImportError> {
        let is_small = tensor_type.element_count() <= SHAPE_LIKE_ELEMENTS;
        let id = self.add_value(name, tensor_type, ValueKind::Constant)?;
        self.values[id.0].constant = Some(data);
        self.facts[id.0].is_shape_like = may_be_shape_like && is_small;
        Ok(id)
    }

    /// Adds `node`, with a new computed value for each of `outputs`.
    pub(super) fn add_node(
        &mut self,
        mut node: Node,
        outputs: Vec<(String, TensorType)>,
    ) -> Result<Vec<ValueId>, ImportError> {
        let mut inputs = node.inputs.iter();
        let facts = Facts {
            producer: Some(self.nodes.len()),
            varies_with: inputs.find_map(|id| self.facts[id.0].varies_with),
            ..Facts::default()
        };
        for (name, tensor_type) in outputs {
            let id = self.add_value(name, tensor_type, ValueKind::Computed)?;
            self.facts[id.0] = facts.clone();
            node.outputs.push(id);
        }
        let ids = node.outputs.clone();
        self.nodes.push(node);
        Ok(ids)
    }

    /// Counts memory or work that inlining can multiply far beyond the size of the file.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), ImportError> {
        self.spent_bytes = self.spent_bytes.saturating_add(bytes);
        if self.spent_bytes > MAX_IMPORT_BYTES {
            let limit = MAX_IMPORT_BYTES >> 20;
            let reason = format!("its names, attributes and folded values exceed {limit} MiB");
            return Err(ImportError::TooLarge { reason });
        }
        Ok(())
    }

    /// Drops the nodes and constants that no output needs, and renumbers the values.
    pub(super) fn into_graph(self, mut outputs: Vec<Output>, opset: i64) -> Graph {
        let mut inputs = self.inputs;
        let results = outputs.iter().map(|output| output.value);
        let mut kept: HashSet<_> = results.chain(inputs.iter().copied()).collect();
        let mut nodes = needed_nodes(self.nodes, &mut kept);

        let mut values = Vec::new();
        let mut renumbered = Vec::new();
        for (index, value) in self.values.into_iter().enumerate() {
            renumbered.push(ValueId(values.len()));
            if kept.contains(&ValueId(index)) {
                values.push(value);
            }
        }
        let in_nodes = nodes
            .iter_mut()
            .flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
        let in_outputs = outputs.iter_mut().map(|output| &mut output.value);
        for id in in_nodes.chain(&mut inputs).chain(in_outputs) {
            *id = renumbered[id.0];
        }
        Graph {
            values,
            nodes,
            inputs,
            outputs,
            opset,
        }
    }

    fn add_value(
        &mut self,
        name: String,
        tensor_type: TensorType,
        kind: ValueKind,
    ) -> Result<ValueId, ImportError> {
        self.spend(name.len() + size_of::<(Value, Facts)>() + size_of_val(tensor_type.shape()))?;
        self.values.push(Value {
            name,
            tensor_type,
            kind,
            constant: None,
        });
        self.facts.push(Facts::default());
        Ok(ValueId(self.values.len() - 1))
    }
}

/// The nodes that `values` depend on, in order. All that they read or write is added to `values`.
pub(super) fn needed_nodes(nodes: Vec<Node>, values: &mut HashSet<ValueId>) -> Vec<Node> {
    let mut needed = Vec::new();
    for node in nodes.into_iter().rev() {
        if node.outputs.iter().any(|id| values.contains(id)) {
            values.extend(node.inputs.iter().chain(&node.outputs));
            needed.push(node);
        }
    }
    needed.reverse();
    needed
}
