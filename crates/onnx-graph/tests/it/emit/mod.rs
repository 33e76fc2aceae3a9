//! Writing a model in a new order.

mod file;
mod nodes;
mod weights;

use onnx_graph::{Flavor, Graph, ImportOptions, Model, Step};

fn import(model: &Model) -> Graph {
    model.import(&ImportOptions::new()).unwrap()
}

fn steps_as_imported(graph: &Graph) -> Vec<Step> {
    (0..graph.nodes().len()).map(Step::new).collect()
}

/// A valid order that always takes the last ready node, and so differs from the file's.
fn contrary_steps(graph: &Graph) -> Vec<Step> {
    let nodes = graph.nodes();
    let mut waiting: Vec<_> = (0..nodes.len()).collect();
    let mut steps = Vec::new();
    let feeds = |a: usize, b: usize| nodes[a].outputs.iter().any(|v| nodes[b].inputs.contains(v));
    while let Some(ready) = (waiting.iter()).rposition(|&b| !waiting.iter().any(|&a| feeds(a, b))) {
        steps.push(Step::new(waiting.remove(ready)));
    }
    steps
}

#[test]
fn fuzz_rewriting_keeps_every_model_that_imports_importable() {
    let samples = [
        "nested-if",
        "local-function",
        "view-outlives-base",
        "unsorted",
    ];
    let samples = samples.map(|name| std::fs::read(format!("tests/models/{name}.onnx")).unwrap());
    let samples = [
        &samples[..],
        &[nodes::with_folded_nodes(), weights::everywhere()],
    ]
    .concat();
    let folders = weights::Folders::new();
    let [source, path] = ["source/model.onnx", "out/m.onnx"].map(|name| folders.path(name));
    fuzz_harness::fuzz(&samples, 1000, |bytes| {
        std::fs::write(&source, bytes).unwrap();
        let Ok(model) = Model::load(&source) else {
            return;
        };
        let Ok(graph) = model.import(&ImportOptions::new()) else {
            return;
        };
        // Rewriting reads fields that importing skips, so it may still refuse the file.
        let Ok(reordered) = model.reorder(&graph, &contrary_steps(&graph), Flavor::Onnx) else {
            return;
        };
        if reordered.save(&path).is_ok() {
            let written = import(&Model::load(&path).unwrap());
            assert_eq!(written.nodes().len(), graph.nodes().len());
        }
        let annotated = model.reorder(&graph, &steps_as_imported(&graph), Flavor::Popart);
        if let Ok(bytes) = annotated.and_then(|annotated| annotated.to_self_contained()) {
            Model::from_bytes(bytes).unwrap();
        }
    });
}
