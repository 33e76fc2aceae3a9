//! What a cycle report says.

use graph_scheduler::{Graph, GraphError, OpId};

use super::lettered;

#[track_caller]
fn assert_report(graph: &Graph, edges: &[&str]) {
    let message = graph.check_schedulable().unwrap_err().to_string();
    assert_eq!(
        message.lines().skip(1).map(str::trim).collect::<Vec<_>>(),
        edges
    );
}

#[test]
fn names_only_the_ops_on_the_cycle_with_their_reasons() {
    let (mut graph, [before, b, c, after]) = lettered();
    graph.add_constraint_because(before, b, "unrelated");
    graph.add_constraint(c, b);
    graph.add_constraint_because(b, c, "reads \x1b[2Jx");
    graph.add_constraint(c, after);
    assert_report(
        &graph,
        &[
            r#""b" (op 1) -> "c" (op 2): reads \u{1b}[2Jx"#,
            r#""c" (op 2) -> "b" (op 1): constraint"#,
        ],
    );
}

#[test]
fn a_link_around_another_op_is_a_cycle() {
    let (mut graph, [a, b, c]) = lettered();
    graph.add_constraint(a, b);
    graph.add_constraint(b, c);
    graph.add_link(a, c);
    assert_report(
        &graph,
        &[
            r#""a" (op 0) -> "b" (op 1): constraint"#,
            r#""b" (op 1) -> "c" (op 2): constraint"#,
            r#""c" (op 2) -> "a" (op 0): link the other way, so nothing may run between them"#,
        ],
    );
}

#[test]
fn bins_are_reported_as_the_caller_counted_them() {
    let (mut graph, [a, b]) = lettered();
    graph.add_bins("pipeline stage", [vec![], vec![a], vec![], vec![b]]);
    graph.add_link(b, a);
    assert_report(
        &graph,
        &[
            r#""a" (op 0) -> "b" (op 1): pipeline stage: bin 1 runs before bin 3"#,
            r#""b" (op 1) -> "a" (op 0): link"#,
        ],
    );
}

#[test]
fn a_link_from_one_bin_into_the_next_is_no_cycle() {
    let (mut graph, [a, b, c, d]) = lettered();
    graph.add_bins("stage", [[a, b], [c, d]]);
    graph.add_link(a, d);
    assert_eq!(graph.any_valid_order().unwrap(), [b, a, d, c]);
}

#[test]
fn a_long_cycle_is_kept_whole_but_printed_short() {
    let mut graph = Graph::new();
    for index in 0..50_000 {
        let op = graph.add_op("op");
        graph.add_constraint(op, OpId::new((index + 1) % 50_000));
    }
    let Err(GraphError::Cycle(cycle)) = graph.check_schedulable() else {
        panic!("no cycle")
    };
    assert_eq!(cycle.edges().len(), 50_000);
    assert!(cycle.to_string().ends_with("and 49960 more"));
}
