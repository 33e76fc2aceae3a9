//! Models past a limit are refused before they cost much, and those near one work.

use onnx_graph::limits::{MAX_DEPTH, MAX_NODES, MAX_RANK};
use onnx_graph::{ImportError, LoadError, Model};

use crate::build::{BOOL, FLOAT, Proto, conditional, graph, int_vector, node};
use crate::run::run;

fn is_too_large(model: Proto) -> bool {
    matches!(Model::from_bytes(model.0), Err(LoadError::TooLarge { .. }))
}

#[test]
fn small_files_that_would_parse_to_huge_ones_are_refused() {
    let empty_nodes = Proto([0x0a, 0].repeat(MAX_NODES + 1));
    assert!(is_too_large(empty_nodes.model(17)));
    let empty_weights = Proto([0x2a, 0].repeat(3_000_000));
    assert!(is_too_large(empty_weights.model(17)));
}

fn nested_ifs(depth: usize) -> Proto {
    let leaf = || graph(&[node("Neg", &["x"], &["y"])], &["y"]);
    let wrap = |inner, _| graph(&[conditional("c", "y", leaf(), inner)], &["y"]);
    let graph = (0..depth).fold(leaf(), wrap);
    graph
        .input("x", FLOAT, &["0"])
        .input("c", BOOL, &[])
        .model(17)
}

#[test]
fn subgraphs_nest_up_to_the_limit() {
    assert_eq!(nested_ifs(MAX_DEPTH).import().unwrap().nodes().len(), 1);
    assert!(is_too_large(nested_ifs(MAX_DEPTH + 1)));
}

#[test]
fn recursive_and_exponential_functions_are_refused() {
    let call = |name: &str, from, to| node(name, &[from], &[to]).in_domain("local");
    let main = graph(&[call("f0", "x", "y")], &["y"])
        .input("x", FLOAT, &["1"])
        .model(17);
    let recursive = main.clone().function("f0", &[call("f0", "x", "y")], &[]);
    // Each of 20 levels calls the next twice, and has idle nodes that make it count quickly.
    let exponential = (0..20).fold(main, |model, level| {
        let next = format!("f{}", level + 1);
        let mut nodes = vec![Proto::default(); 1000];
        nodes.extend([call(&next, "x", "a"), call(&next, "a", "y")]);
        model.function(&format!("f{level}"), &nodes, &[])
    });
    for model in [recursive, exponential] {
        assert!(matches!(model.import(), Err(ImportError::TooLarge { .. })));
    }
}

#[test]
fn sizes_that_would_overflow_are_refused() {
    let huge = 1_i64 << 62;
    let too_many_axes = vec![1; MAX_RANK + 1];
    for op in ["Expand", "Tile", "Reshape", "Pad"] {
        for values in [
            &[huge, huge][..],
            &[huge, 0],
            &[i64::MAX; 4],
            &[i64::MIN; 4],
            &too_many_axes,
        ] {
            let model =
                graph(&[node(op, &["x", "v"], &["y"])], &["y"]).input("x", FLOAT, &["1", "1"]);
            let result = model.weight(int_vector("v", values)).model(17).import();
            let message = result.unwrap_err().to_string();
            assert!(
                message.contains(op) && !message.contains("overflow"),
                "{message}"
            );
        }
    }
    let input = graph(&[], &["x"]).input("x", FLOAT, &[&*huge.to_string(); 2]);
    assert!(matches!(
        input.model(17).import(),
        Err(ImportError::TooLarge { .. })
    ));
}

#[test]
fn a_long_chain_listed_backwards_is_sorted_without_recursion() {
    let link = |i: usize| node("Identity", &[&i.to_string()], &[&(i + 1).to_string()]);
    let nodes: Vec<_> = (0..10_000).rev().map(link).collect();
    let graph = graph(&nodes, &["10000"])
        .input("0", FLOAT, &["1"])
        .model(17)
        .import()
        .unwrap();
    let sources = graph.nodes().iter().map(|node| node.source_index);
    assert!(sources.eq((0..10_000).rev()));
}

#[test]
fn a_padded_convolution_too_large_for_the_host_is_planned_but_not_built() {
    let conv = node("Conv", &["x", "x"], &["y"]).with_ints("pads", &[1 << 18; 4]);
    let model =
        graph(&[conv], &["y"]).weight(crate::build::tensor("x", FLOAT, &[1; 4]).floats(4, &[1.0]));
    let graph = model.model(17).import().unwrap();
    assert!(
        run(&graph, &Default::default())
            .unwrap_err()
            .to_string()
            .contains("limit")
    );
}
