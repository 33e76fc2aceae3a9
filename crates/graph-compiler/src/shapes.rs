//! The sizes that a model leaves open.

use std::collections::BTreeMap;

use host_tensor::{NamedTensors, Tensor};
use onnx_graph::{Dim, ImportOptions, Model};

/// What fixes a model's shapes. A model without named dimensions needs nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Shapes {
    /// The size of each named dimension.
    pub dims: BTreeMap<String, usize>,
    /// Whole input shapes, which size every named dimension in them.
    pub inputs: BTreeMap<String, Vec<usize>>,
    /// Inputs that become constants, as is needed when shapes depend on their values.
    pub constants: NamedTensors,
}

impl Shapes {
    /// The shapes of these inputs. Their values do not matter.
    pub fn of(inputs: &NamedTensors) -> Self {
        let shape = |(name, tensor): (&String, &Tensor)| (name.clone(), tensor.shape().to_vec());
        Self {
            inputs: inputs.iter().map(shape).collect(),
            ..Self::default()
        }
    }

    /// Sizes a named dimension.
    #[must_use]
    pub fn with_dim(mut self, name: impl Into<String>, size: usize) -> Self {
        self.dims.insert(name.into(), size);
        self
    }

    /// Turns an input into a constant.
    #[must_use]
    pub fn with_constant(mut self, input: impl Into<String>, value: Tensor) -> Self {
        self.constants.insert(input.into(), value);
        self
    }

    /// The same request with input shapes restated as named dimensions wherever they can be, so
    /// that two ways of asking for one thing are equal. Mistakes stay, for the import to report.
    #[must_use]
    pub fn normalized(&self, model: &Model) -> Self {
        let mut normal = self.clone();
        for input in model.inputs() {
            let (Some(declared), Some(given)) = (&input.dims, self.inputs.get(&input.name)) else {
                continue;
            };
            let agrees = |(dim, &size): (&Dim, &usize)| match dim {
                Dim::Fixed(fixed) => *fixed == size,
                Dim::Named(name) => *normal.dims.entry(name.clone()).or_insert(size) == size,
            };
            if declared.len() == given.len() && declared.iter().zip(given).all(agrees) {
                normal.inputs.remove(&input.name);
            }
        }
        normal
    }

    /// These shapes as `onnx-graph` takes them.
    pub fn import_options(&self) -> ImportOptions {
        let mut options = ImportOptions::new();
        for (name, &size) in &self.dims {
            options = options.with_dim(name, size);
        }
        for (name, shape) in &self.inputs {
            options = options.with_input_shape(name, shape.clone());
        }
        for (name, value) in &self.constants {
            options = options.with_constant(name, value.clone());
        }
        options
    }
}
