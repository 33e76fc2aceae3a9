//! The hard rules, which hold whatever the priorities and the quality.

use graph_scheduler::annotated::{
    AccumulateOuterBins, AnnotatedGraph, ExecutionContext, LossPath, Op, Quality, Request,
    Scheduler, SchedulerError,
};

use super::{graph_of, id, names, names_for, refusal, two_branches};

/// Expects this order with and without a search.
#[track_caller]
fn assert_forced(graph: &AnnotatedGraph, expected: &str) {
    for quality in [Quality::Optimal, Quality::AnyValid] {
        let request = Request::default().with_quality(quality);
        assert_eq!(names_for(graph, &request), expected, "{quality:?}");
    }
}

#[test]
fn an_empty_graph_gives_an_empty_order() {
    assert_forced(&AnnotatedGraph::new("empty"), "");
}

#[test]
fn producers_run_first_however_ops_are_listed() {
    let mut graph = AnnotatedGraph::new("main");
    let [x, y] = ["x", "y"].map(|name| graph.add_tensor(name, 8));
    graph.add_op(Op::new("c").with_overwritten_inputs([y]).with_priority(9.0));
    graph.add_op(Op::new("b").with_inputs([x, x]).with_outputs([y]));
    graph.add_op(Op::new("a").with_outputs([x]));
    assert_forced(&graph, "abc");
}

#[test]
fn variables_and_overwritten_inputs_cost_nothing() {
    let mut graph = AnnotatedGraph::new("main");
    let weights = graph.add_variable("weights");
    let [old, new] = [100, 30].map(|bytes| graph.add_tensor("t", bytes));
    graph.add_op(Op::new("a").with_inputs([weights]).with_outputs([old]));
    graph.add_op(
        Op::new("b")
            .with_overwritten_inputs([old])
            .with_outputs([new]),
    );
    let schedule = Scheduler::new().get(&graph, &Request::default()).unwrap();
    assert_eq!(schedule.peak_bytes(), 100);
}

#[test]
fn constraints_of_a_request_last_for_that_call() {
    let mut graph = graph_of(["a", "b", "c"].map(Op::new));
    graph.add_constraint(id(0), id(2));
    let extra = Request::default().with_constraints([(id(2), id(1))]);
    assert_eq!(names_for(&graph, &extra), "acb");
    assert_eq!(names(&graph), "bac");
}

#[test]
fn execution_phases_run_in_rising_order() {
    let phases = [("c", i32::MAX), ("a", -1), ("b", 0)];
    let graph = graph_of(phases.map(|(name, phase)| Op::new(name).with_execution_phase(phase)));
    assert_forced(&graph, "abc");
}

#[test]
fn phases_that_are_not_respected_give_way_to_constraints() {
    let phases = [("a", -1), ("b", 4), ("c", 5)];
    let mut graph = graph_of(phases.map(|(name, phase)| Op::new(name).with_execution_phase(phase)));
    graph.add_constraint(id(1), id(0));
    let message = refusal(&graph, &Request::default());
    assert!(message.contains("execution phase: bin -1 runs before bin 4"));

    let relaxed = Request::default().with_execution_phases_respected(false);
    assert_eq!(names_for(&graph, &relaxed), "bac");
    graph.features_mut().execution_phases = false;
    assert_eq!(names(&graph), "cba");
}

#[test]
fn pipeline_stages_order_the_normal_context_only() {
    let unordered = Op::new("c").with_context(ExecutionContext::Subgraph);
    let mut graph = graph_of([
        Op::new("b").with_pipeline_stage(1).with_priority(1.0),
        Op::new("a").with_pipeline_stage(0),
        unordered.with_pipeline_stage(2).with_priority(5.0),
    ]);
    assert_eq!(names(&graph), "cab");
    graph.features_mut().pipelining = false;
    assert_eq!(names(&graph), "cba");
}

#[test]
fn contexts_run_in_program_order() {
    let ordered = [
        ("d", ExecutionContext::WeightsToHost),
        ("c", ExecutionContext::AccumulateOuter),
        ("b", ExecutionContext::Normal),
        ("a", ExecutionContext::WeightsFromHost),
    ];
    let mut graph = graph_of(ordered.map(|(name, context)| Op::new(name).with_context(context)));
    assert_forced(&graph, "abcd");

    let first = graph.add_op(Op::new("s").with_context(ExecutionContext::Subgraph));
    let last = graph.add_op(Op::new("o").with_context(ExecutionContext::OptimizerFromHost));
    graph.add_constraint(first, id(3));
    graph.add_constraint(id(0), last);
    assert_forced(&graph, "sabcdo");
}

#[test]
fn implicit_recomputation_finishes_the_forward_pass_first() {
    let mut graph = two_branches(|op| match op.name() {
        "A" | "B" => op.with_loss_path(LossPath::ToLoss),
        _ => op.with_loss_path(LossPath::FromLoss),
    });
    assert_eq!(names(&graph), "BbAa");
    graph.features_mut().implicit_recomputation = true;
    assert_eq!(names(&graph), "BAba");
}

#[test]
fn the_accumulate_outer_fragment_runs_in_its_bins() {
    let update = |name| Op::new(name).with_context(ExecutionContext::AccumulateOuter);
    let mut graph = graph_of([
        update("a").with_pipeline_stage(5).with_ipu(0),
        update("b").with_pipeline_stage(4).with_ipu(1),
        update("c").with_ipu(2).with_priority(1.0),
    ]);
    assert_eq!(names(&graph), "cab");
    graph.features_mut().accumulate_outer_bins = AccumulateOuterBins::None;
    assert_eq!(names(&graph), "cba");
    let clusters = vec![vec![id(0), id(1)], vec![], vec![id(2)]];
    graph.features_mut().accumulate_outer_bins = AccumulateOuterBins::Clusters(clusters);
    assert_eq!(names(&graph), "bac");
    graph.features_mut().pipelining = false;
    assert_eq!(names(&graph), "cba");
}

#[test]
fn a_cycle_names_its_ops_and_each_reason() {
    let mut graph = AnnotatedGraph::new("main");
    let x = graph.add_tensor("x", 8);
    let a = graph.add_op(
        Op::new("Relu")
            .with_name("a")
            .with_pipeline_stage(7)
            .with_outputs([x]),
    );
    let b = graph.add_op(Op::new("b").with_inputs([x]));
    let c = graph.add_op(Op::new("c"));
    let d = graph.add_op(Op::new("d").with_pipeline_stage(3));
    graph.add_tie(b, c);
    let message = refusal(&graph, &Request::default().with_constraints([(c, d)]));
    for edge in [
        format!(r#""a" (op {a}) -> "b" (op {b}): tensor "x""#),
        format!(r#""b" (op {b}) -> "c" (op {c}): tied ops"#),
        format!(r#""c" (op {c}) -> "d" (op {d}): a constraint of this request"#),
        format!(r#""d" (op {d}) -> "a" (op {a}): pipeline stage: bin 3 runs before bin 7"#),
    ] {
        assert!(message.contains(&edge), "{edge} is not in {message}");
    }
}

#[test]
fn faulty_graphs_are_refused() {
    let request = Request::default();
    let error = |graph: &AnnotatedGraph| {
        refusal(graph, &request);
        Scheduler::new().get(graph, &request).unwrap_err()
    };
    let mut graph = AnnotatedGraph::new("main");
    let x = graph.add_tensor("x", 8);
    graph.add_op(Op::new("a").with_outputs([x]));
    graph.add_op(Op::new("b").with_outputs([x]));
    assert!(matches!(error(&graph), SchedulerError::TwoProducers { .. }));

    let foreign = graph_of([Op::new("a").with_inputs([x])]);
    assert!(matches!(
        error(&foreign),
        SchedulerError::UnknownTensor { .. }
    ));
    let unranked = graph_of([Op::new("a").with_priority(f64::NAN)]);
    assert!(matches!(
        error(&unranked),
        SchedulerError::PriorityIsNan { .. }
    ));
    let mut dangling = graph_of([Op::new("a")]);
    dangling.add_tie(id(0), id(9));
    assert!(matches!(error(&dangling), SchedulerError::Graph(_)));
}

#[test]
fn annotations_add_no_ops_and_no_allocs_but_for_ties() {
    let mut graph = graph_of((0..50).map(|i| {
        let op = Op::new(format!("op{i}")).with_priority(i.into());
        op.with_execution_phase(i / 10).with_pipeline_stage(i / 5)
    }));
    graph.add_tie(id(0), id(1));
    let lowered = graph.lower(&Request::default()).unwrap();
    assert_eq!((lowered.op_count(), lowered.alloc_count()), (50, 1));
}

/// Bins written as plain constraints would need 2.5 billion of them here.
#[test]
fn large_bins_are_checked_without_pairing_their_ops() {
    let count = 100_000;
    let graph = graph_of((0..count).map(|i| Op::new("op").with_pipeline_stage(i % 2)));
    let scheduler = Scheduler::new();
    assert!(scheduler.is_schedulable(&graph, &Request::default()));
    let backwards = Request::default().with_constraints([(id(99_999), id(0))]);
    assert!(!scheduler.is_schedulable(&graph, &backwards));
}
