//! Damaged models and kernel specs give errors, never a panic or a hang.

use host_tensor::{NamedTensors, Tensor};
use onnx_graph::{Dim, Graph, ImportOptions, Model};

use crate::ops::{cases, given_inputs, import};
use crate::run::{kernel_from, run};

const WHOLE_MODELS: [&[u8]; 4] = [
    include_bytes!("../models/nested-if.onnx"),
    include_bytes!("../models/local-function.onnx"),
    include_bytes!("../models/view-outlives-base.onnx"),
    include_bytes!("../models/empty-optional-names.onnx"),
];

/// A mutation can make a valid model of any size, and running a large one is merely slow.
fn is_small(graph: &Graph) -> bool {
    let mut values = graph.values().iter();
    values.all(|value| value.tensor_type.element_count() <= 1 << 16)
}

fn small_inputs(graph: &Graph) -> NamedTensors {
    let input = |&id| {
        let value = graph.value(id);
        let width = value.tensor_type.element_bytes();
        let byte = |at: usize| u8::from(at.is_multiple_of(2 * width));
        let bytes: Vec<_> = (0..value.tensor_type.byte_len()).map(byte).collect();
        let tensor = Tensor::new(value.tensor_type.clone(), bytes).unwrap();
        (value.name.clone(), tensor)
    };
    graph.inputs().iter().map(input).collect()
}

#[test]
fn fuzz_models() {
    let samples = [cases(), WHOLE_MODELS.repeat(8)].concat();
    fuzz_harness::fuzz(&samples, 3000, |bytes| {
        let Ok(model) = Model::from_bytes(bytes.to_vec()) else {
            return;
        };
        let mut options = ImportOptions::new();
        for dim in model.inputs().iter().flat_map(|i| i.dims.iter().flatten()) {
            if let Dim::Named(name) = dim {
                options = options.with_dim(name, 2);
            }
        }
        if let Some(graph) = model.import(&options).ok().filter(is_small) {
            let _ = run(&graph, &small_inputs(&graph));
        }
    });
}

#[test]
fn fuzz_kernel_specs() {
    let whole_models = WHOLE_MODELS.into_iter();
    let graphs: Vec<_> = cases()
        .into_iter()
        .chain(whole_models)
        .map(import)
        .collect();
    let graphs: Vec<_> = graphs.iter().filter(|g| !g.nodes().is_empty()).collect();
    // A sample starts with the number of the graph whose types the spec is used with.
    let sample = |(index, graph): (u16, &&Graph)| {
        let spec = graph.nodes().last().unwrap().kernel_spec().unwrap();
        [&index.to_le_bytes(), &*spec].concat()
    };
    let samples: Vec<_> = (0..).zip(&graphs).map(sample).collect();
    fuzz_harness::fuzz(&samples, 3000, |bytes| {
        let Some((index, spec)) = bytes.split_first_chunk() else {
            return;
        };
        let graph = graphs[usize::from(u16::from_le_bytes(*index)) % graphs.len()];
        let (node, given) = (graph.nodes().last().unwrap(), given_inputs(graph));
        let Ok(kernel) = kernel_from(graph, node, spec) else {
            return;
        };
        let data = |&id| match given.get(&graph.value(id).name) {
            Some(tensor) => tensor.bytes().to_vec(),
            None => vec![0; graph.value(id).tensor_type.byte_len()],
        };
        let inputs: Vec<_> = node.inputs.iter().map(data).collect();
        let slices: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
        for (bytes, &id) in kernel.run(&slices).iter().flatten().zip(&node.outputs) {
            assert_eq!(bytes.len(), graph.value(id).tensor_type.byte_len());
        }
    });
}
