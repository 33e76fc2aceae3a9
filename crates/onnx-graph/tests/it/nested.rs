//! Functions and `If`.

use host_tensor::Tensor;
use onnx_graph::{ImportError, ValueKind};

use crate::build::{BOOL, FLOAT, Proto, conditional, float_vector, graph, node, tensor};
use crate::run::{apply, floats, op_types, run};

#[test]
fn a_function_takes_attributes_from_its_call_or_their_defaults() {
    let slope = |value| Proto::default().floats(2, &[value]);
    let body = node("LeakyRelu", &["x"], &["y"]).attribute(
        "alpha",
        1,
        Proto::default().bytes(21, "slope"),
    );
    let call = |from, to| node("Leak", &[from], &[to]).in_domain("local");
    let nodes = [
        call("x", "a").attribute("slope", 1, slope(0.5)),
        call("a", "y"),
    ];
    let default = slope(0.25).bytes(1, "slope").ints(20, &[1]);
    let model = graph(&nodes, &["y"]).input("x", FLOAT, &["1"]).model(17);
    let graph = model
        .function("Leak", &[body], &[default])
        .import()
        .unwrap();
    assert_eq!(apply(&graph, &[-8.0]), [-1.0]);
    let sources: Vec<_> = graph.nodes().iter().map(|n| n.source_index).collect();
    assert_eq!(sources, [0, 1]);
    let names: Vec<_> = graph.values().iter().map(|value| &*value.name).collect();
    assert_eq!(names, ["x", "a", "y"]);
}

/// Adds a weight of its own to `x` if `c` holds, and otherwise applies `otherwise` to `x`.
fn choosing(otherwise: &str) -> Proto {
    let then =
        graph(&[node("Add", &["x", "w"], &["t"])], &["t"]).weight(float_vector("w", &[10.0]));
    let otherwise = graph(&[node(otherwise, &["x"], &["e"])], &["e"]);
    graph(&[conditional("c", "y", then, otherwise)], &["y"]).input("x", FLOAT, &["1"])
}

#[test]
fn a_constant_condition_leaves_only_its_branch() {
    let model = choosing("Unheard").weight(tensor("c", BOOL, &[]).ints(5, &[1]));
    let graph = model.model(17).import().unwrap();
    assert_eq!(op_types(&graph), ["Add"]);
    assert_eq!(apply(&graph, &[1.0]), [11.0]);
}

#[test]
fn a_run_time_condition_reads_captures_and_the_weights_of_its_branches() {
    let graph = choosing("Neg")
        .input("c", BOOL, &[])
        .model(17)
        .import()
        .unwrap();
    let kinds: Vec<_> = graph.nodes()[0]
        .inputs
        .iter()
        .map(|&id| graph.value(id).kind)
        .collect();
    assert_eq!(
        kinds,
        [ValueKind::Input, ValueKind::Input, ValueKind::Constant]
    );
    for (condition, expected) in [(true, 11.0), (false, -1.0)] {
        let mut inputs = floats("x", &[1.0]);
        inputs.insert("c".into(), Tensor::from_slice([], &[condition]).unwrap());
        assert_eq!(run(&graph, &inputs).unwrap(), floats("y", &[expected]));
    }
}

#[test]
fn branches_that_differ_in_shape_or_cannot_run_are_refused() {
    for (otherwise, refused) in [("Flatten", "If"), ("Unheard", "Unheard")] {
        let result = choosing(otherwise).input("c", BOOL, &[]).model(17).import();
        let Err(ImportError::Unresolved {
            unsupported_nodes, ..
        }) = result
        else {
            panic!("{result:?}");
        };
        assert_eq!(unsupported_nodes[0].op_type, refused);
    }
}
