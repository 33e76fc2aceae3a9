//! The imported graph: every shape is fixed, and every node is one step.

use bytes::Bytes;
use host_tensor::TensorType;

use crate::constant::Constant;
use crate::{UnsupportedNode, WeightError};

/// A model with fixed shapes, without its shape arithmetic and without nodes that reach no output.
///
/// The graph is the same whether weights are inline, external or absent.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) values: Vec<Value>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<ValueId>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) opset: i64,
}

impl Graph {
    /// Every tensor, indexed by [`ValueId::index`]. Only constants that are read are included.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// One tensor.
    ///
    /// # Panics
    ///
    /// May panic if `id` comes from another graph.
    pub fn value(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }

    /// The steps, in the file's order where that is valid and else in a stable topological one.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The inputs that are supplied at run time, in the file's order, even those nothing reads.
    pub fn inputs(&self) -> &[ValueId] {
        &self.inputs
    }

    /// The outputs in the file's order. One may be an input, a constant or another's value.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The model's version of the default operator set.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The nodes that can be planned, because their shapes are known, but cannot run.
    pub fn unsupported_nodes(&self) -> impl Iterator<Item = &UnsupportedNode> {
        let specs = self.nodes.iter().map(Node::kernel_spec);
        specs.filter_map(Result::err)
    }

    /// Reads or computes a constant's little-endian, row-major bytes. They are not kept.
    pub fn constant_data(&self, id: ValueId) -> Result<Bytes, WeightError> {
        self.value(id).data()
    }
}

/// A tensor's position in [`Graph::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(crate) usize);

impl ValueId {
    /// The index into [`Graph::values`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// A tensor of the graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Value {
    /// Its name in the file. Inside an inlined function or branch, that name with a prefix.
    pub name: String,
    /// Its element type and shape.
    pub tensor_type: TensorType,
    /// Where it comes from.
    pub kind: ValueKind,
    pub(crate) constant: Option<Constant>,
}

impl Value {
    pub(crate) fn data(&self) -> Result<Bytes, WeightError> {
        match &self.constant {
            Some(constant) => constant.data(&self.name, &self.tensor_type),
            None => Err(WeightError::NotConstant {
                tensor: self.name.clone(),
            }),
        }
    }
}

/// Where a tensor comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// The caller supplies it.
    Input,
    /// A weight or a folded value; see [`Graph::constant_data`].
    Constant,
    /// A node writes it.
    Computed,
}

/// A named result of the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// The name that callers use.
    pub name: String,
    /// The tensor.
    pub value: ValueId,
}

/// One step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// Its name in the file, or else that of its first output.
    pub name: String,
    /// Its ONNX op type.
    pub op_type: String,
    /// The tensors read at run time, in the kernel's order, those that branches capture included.
    /// Omitted inputs and those needed only at compile time are left out.
    pub inputs: Vec<ValueId>,
    /// The tensors written. Omitted outputs are left out.
    pub outputs: Vec<ValueId>,
    /// The index of the file's top-level node that this is, or was inlined from.
    pub source_index: usize,
    /// What it allows a memory plan to do.
    pub effect: Effect,
    /// Whether it draws random numbers. Such nodes should keep their relative order.
    pub is_random: bool,
    pub(crate) multiply_adds: u64,
    pub(crate) spec: Result<Bytes, Box<UnsupportedNode>>,
}

impl Node {
    /// The multiply-adds of a matrix product, convolution, recurrence or attention; else zero.
    pub fn multiply_adds(&self) -> u64 {
        self.multiply_adds
    }

    /// The bytes from which [`Kernel::new`](crate::Kernel::new) builds this node's kernel, or why
    /// there is none. They are deterministic, hold no weights, and stay readable in later releases.
    pub fn kernel_spec(&self) -> Result<Bytes, &UnsupportedNode> {
        self.spec.as_ref().cloned().map_err(|node| &**node)
    }
}

/// How a node's output relates to its inputs in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// The only output has the bytes of the only input, so it can be a view of it.
    View,
    /// The only output may overwrite an input of the same size.
    ElementWise,
    /// The outputs need memory of their own.
    Other,
}
