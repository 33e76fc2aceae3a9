//! The ranking among valid orders: priorities, then ties, then memory, then names.

use graph_scheduler::annotated::{AnnotatedGraph, Op, Quality, Request};
use graph_scheduler::{Objective, Options};

use super::{graph_of, id, names, names_for, two_branches};

#[test]
fn memory_outranks_names() {
    assert_eq!(names(&graph_of(["A", "B", "a", "b"].map(Op::new))), "baBA");
    assert_eq!(names(&two_branches(|op| op)), "BbAa");
}

#[test]
fn priorities_outrank_memory_under_both_objectives() {
    let graph = two_branches(|op| match op.name() {
        "A" => op.with_priority(f64::INFINITY),
        "B" => op.with_priority(1e-300),
        _ => op,
    });
    for objective in [Objective::Sum, Objective::Peak] {
        let request = Request::default().with_options(Options::default().with_objective(objective));
        assert!(names_for(&graph, &request).starts_with("AB"), "{objective}");
    }
}

#[test]
fn negative_zero_is_the_default_priority() {
    let graph = graph_of([Op::new("a"), Op::new("b").with_priority(-0.0)]);
    assert_eq!(names(&graph), "ba");
}

#[test]
fn ties_outrank_memory() {
    let mut graph = two_branches(|op| op);
    graph.add_tie(id(0), id(1));
    assert_eq!(names(&graph), "ABba");
}

#[test]
fn priorities_outrank_ties() {
    let priorities = [("a", 3.0), ("b", 2.0), ("c", 1.0)];
    let mut graph = graph_of(priorities.map(|(name, value)| Op::new(name).with_priority(value)));
    graph.add_tie(id(0), id(2));
    assert_eq!(names(&graph), "abc");
}

#[test]
fn phases_outrank_priorities_even_when_not_respected() {
    let graph = graph_of([
        Op::new("c").with_execution_phase(1).with_priority(9.0),
        Op::new("b").with_execution_phase(0),
        Op::new("a").with_priority(-9.0),
    ]);
    let relaxed = Request::default().with_execution_phases_respected(false);
    assert_eq!(names_for(&graph, &relaxed), "abc");
}

#[test]
fn a_priority_in_a_batch_serial_phase_counts_only_there() {
    let mut graph = graph_of([
        Op::new("f").with_priority(-1.0),
        Op::new("e").with_batch_serial_phase(1).with_priority(99.0),
        Op::new("d").with_batch_serial_phase(0).with_priority(-5.0),
        Op::new("c").with_batch_serial_phase(0).with_priority(5.0),
        Op::new("b"),
        Op::new("a").with_priority(1.0),
    ]);
    assert_eq!(names(&graph), "abcdef");
    graph.features_mut().batch_serialization = false;
    assert_eq!(names(&graph), "aecbdf");
}

#[test]
fn names_settle_the_order_however_ops_are_listed() {
    for listed in [["p", "q", "r"], ["r", "p", "q"], ["q", "r", "p"]] {
        let mut graph = AnnotatedGraph::new("main");
        for name in listed {
            let output = graph.add_tensor(name, 16);
            graph.add_op(Op::new("Relu").with_name(name).with_outputs([output]));
        }
        assert_eq!(names(&graph), "rqp");
    }
}

#[test]
fn any_valid_order_ignores_preferences() {
    let graph = two_branches(|op| match op.name() {
        "b" => op.with_priority(1.0),
        _ => op,
    });
    let request = Request::default().with_quality(Quality::AnyValid);
    assert_eq!(names_for(&graph, &request), "ABab");
}
