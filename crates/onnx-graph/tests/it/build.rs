//! Writes small ONNX models. Messages are plain bytes, so a field is added by appending it.

use onnx_graph::{Graph, ImportError, ImportOptions, Model};
use prost::encoding::{bytes as bytes_field, float, int64};

pub(crate) const FLOAT: i64 = 1;
pub(crate) const INT64: i64 = 7;
pub(crate) const BOOL: i64 = 9;

#[derive(Clone, Default)]
pub(crate) struct Proto(pub Vec<u8>);

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Proto {
    pub(crate) fn bytes(mut self, tag: u32, value: impl AsRef<[u8]>) -> Self {
        bytes_field::encode(tag, &value.as_ref().to_vec(), &mut self.0);
        self
    }

    fn each(self, tag: u32, values: &[impl AsRef<[u8]>]) -> Self {
        values.iter().fold(self, |all, value| all.bytes(tag, value))
    }

    pub(crate) fn ints(mut self, tag: u32, values: &[i64]) -> Self {
        int64::encode_repeated(tag, values, &mut self.0);
        self
    }

    pub(crate) fn floats(mut self, tag: u32, values: &[f32]) -> Self {
        float::encode_repeated(tag, values, &mut self.0);
        self
    }

    /// Adds an attribute of the given `AttributeType` to a node.
    pub(crate) fn attribute(self, name: &str, kind: i64, value: Proto) -> Self {
        self.bytes(5, value.bytes(1, name).ints(20, &[kind]))
    }

    pub(crate) fn with_int(self, name: &str, value: i64) -> Self {
        self.attribute(name, 2, Proto::default().ints(3, &[value]))
    }

    pub(crate) fn with_ints(self, name: &str, values: &[i64]) -> Self {
        self.attribute(name, 7, Proto::default().ints(8, values))
    }

    pub(crate) fn in_domain(self, domain: &str) -> Self {
        self.bytes(7, domain)
    }

    /// Adds an input to a graph. A dimension is a number or a name.
    pub(crate) fn input(self, name: &str, element_type: i64, dims: &[&str]) -> Self {
        self.bytes(11, value_info(name, element_type, dims))
    }

    pub(crate) fn declare(self, name: &str, dims: &[&str]) -> Self {
        self.bytes(13, value_info(name, FLOAT, dims))
    }

    pub(crate) fn weight(self, tensor: Proto) -> Self {
        self.bytes(5, tensor)
    }

    /// Makes a model of a graph.
    pub(crate) fn model(self, opset: i64) -> Self {
        let opset = Proto::default().ints(2, &[opset]);
        Proto::default().bytes(7, self).bytes(8, opset)
    }

    /// Adds a function of the domain `local`, from `x` to `y`, to a model.
    pub(crate) fn function(self, name: &str, nodes: &[Proto], defaults: &[Proto]) -> Self {
        let function = Proto::default().bytes(1, name).bytes(10, "local");
        let function = function.bytes(4, "x").bytes(5, "y");
        self.bytes(25, function.each(7, nodes).each(11, defaults))
    }

    pub(crate) fn import_with(&self, options: &ImportOptions) -> Result<Graph, ImportError> {
        Model::from_bytes(self.0.clone()).unwrap().import(options)
    }

    pub(crate) fn import(&self) -> Result<Graph, ImportError> {
        self.import_with(&ImportOptions::new())
    }
}

fn value_info(name: &str, element_type: i64, dims: &[&str]) -> Proto {
    let dim = |dim: &&str| match dim.parse() {
        Ok(size) => Proto::default().ints(1, &[size]),
        Err(_) => Proto::default().bytes(2, dim),
    };
    let shape = Proto::default().each(1, &dims.iter().map(dim).collect::<Vec<_>>());
    let tensor = Proto::default().ints(1, &[element_type]).bytes(2, shape);
    let value_type = Proto::default().bytes(1, tensor);
    Proto::default().bytes(1, name).bytes(2, value_type)
}

pub(crate) fn node(op_type: &str, inputs: &[&str], outputs: &[&str]) -> Proto {
    let node = Proto::default().bytes(4, op_type);
    node.each(1, inputs).each(2, outputs)
}

pub(crate) fn conditional(condition: &str, output: &str, then: Proto, otherwise: Proto) -> Proto {
    node("If", &[condition], &[output])
        .attribute("then_branch", 5, Proto::default().bytes(6, then))
        .attribute("else_branch", 5, Proto::default().bytes(6, otherwise))
}

pub(crate) fn graph(nodes: &[Proto], outputs: &[&str]) -> Proto {
    let output = |name: &&str| Proto::default().bytes(1, name);
    let outputs: Vec<_> = outputs.iter().map(output).collect();
    Proto::default().each(1, nodes).each(12, &outputs)
}

/// A tensor without data.
pub(crate) fn tensor(name: &str, element_type: i64, dims: &[i64]) -> Proto {
    let tensor = Proto::default().bytes(8, name);
    tensor.ints(2, &[element_type]).ints(1, dims)
}

pub(crate) fn int_vector(name: &str, values: &[i64]) -> Proto {
    tensor(name, INT64, &[values.len() as i64]).ints(7, values)
}

pub(crate) fn float_vector(name: &str, values: &[f32]) -> Proto {
    tensor(name, FLOAT, &[values.len() as i64]).floats(4, values)
}

pub(crate) fn external(tensor: Proto, location: &str, offset: u64) -> Proto {
    let entry = |key, value| Proto::default().bytes(1, key).bytes(2, value);
    let tensor = tensor.ints(14, &[1]).bytes(13, entry("location", location));
    tensor.bytes(13, entry("offset", &offset.to_string()))
}
