//! Runs a graph in its own order, each tensor in its own buffer.

use std::collections::HashMap;
use std::error::Error;

use host_tensor::{NamedTensors, Tensor};
use onnx_graph::{Graph, Kernel, KernelInput, Node, ValueId, ValueKind};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(crate) fn kernel_from(graph: &Graph, node: &Node, spec: &[u8]) -> Result<Kernel> {
    let type_of = |id: &ValueId| graph.value(*id).tensor_type.clone();
    let input = |id: &ValueId| match graph.value(*id).kind {
        ValueKind::Constant => Ok(KernelInput::weight(type_of(id), graph.constant_data(*id)?)),
        _ => Ok(KernelInput::activation(type_of(id))),
    };
    let inputs: Vec<_> = node.inputs.iter().map(input).collect::<Result<_>>()?;
    let outputs: Vec<_> = node.outputs.iter().map(type_of).collect();
    Ok(Kernel::new(spec, &inputs, &outputs)?)
}

pub(crate) fn run(graph: &Graph, inputs: &NamedTensors) -> Result<NamedTensors> {
    let given = |&id: &ValueId| (id, inputs[&graph.value(id).name].bytes().clone());
    let mut values: HashMap<_, _> = graph.inputs().iter().map(given).collect();
    for node in graph.nodes() {
        let kernel = kernel_from(graph, node, &node.kernel_spec().map_err(Clone::clone)?)?;
        let slice = |id| values.get(id).map_or(&[][..], |bytes| bytes);
        let results = kernel.run(&node.inputs.iter().map(slice).collect::<Vec<_>>())?;
        values.extend(node.outputs.iter().copied().zip(results));
    }
    let mut outputs = NamedTensors::new();
    for output in graph.outputs() {
        let bytes = match values.get(&output.value) {
            Some(bytes) => bytes.clone(),
            None => graph.constant_data(output.value)?,
        };
        let tensor_type = graph.value(output.value).tensor_type.clone();
        outputs.insert(output.name.clone(), Tensor::new(tensor_type, bytes)?);
    }
    Ok(outputs)
}

pub(crate) fn floats(name: &str, values: &[f32]) -> NamedTensors {
    let tensor = Tensor::from_slice([values.len()], values).unwrap();
    NamedTensors::from([(name.to_owned(), tensor)])
}

/// The output `y` for the input `x`.
pub(crate) fn apply(graph: &Graph, x: &[f32]) -> Vec<f32> {
    run(graph, &floats("x", x)).unwrap()["y"].to_vec().unwrap()
}

pub(crate) fn op_types(graph: &Graph) -> Vec<&str> {
    graph.nodes().iter().map(|node| &*node.op_type).collect()
}
