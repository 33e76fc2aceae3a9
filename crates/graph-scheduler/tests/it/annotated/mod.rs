//! The annotated level and the `Scheduler`.

mod preferences;
mod random;
mod rules;
mod scheduler;

use graph_scheduler::annotated::{AnnotatedGraph, Op, Request, Scheduler};
use graph_scheduler::{OpId, check};

/// A graph of unconnected ops. Name tie-breaks alone would run them in reverse alphabetical order.
fn graph_of(ops: impl IntoIterator<Item = Op>) -> AnnotatedGraph {
    let mut graph = AnnotatedGraph::new("main");
    for op in ops {
        graph.add_op(op);
    }
    graph
}

/// Two large tensors, each made (`A`, `B`) and then read (`a`, `b`). Memory wants them in turn.
fn two_branches(annotate: impl Fn(Op) -> Op) -> AnnotatedGraph {
    let mut graph = AnnotatedGraph::new("main");
    let tensors = ["a", "b"].map(|name| (name, graph.add_tensor(name, 1000)));
    for (name, tensor) in tensors {
        graph.add_op(annotate(
            Op::new(name.to_uppercase()).with_outputs([tensor]),
        ));
    }
    for (name, tensor) in tensors {
        graph.add_op(annotate(Op::new(name).with_inputs([tensor])));
    }
    graph
}

fn id(index: usize) -> OpId {
    OpId::new(index)
}

/// The names of the ops in scheduled order, once the checker has accepted that order.
#[track_caller]
fn names_for(graph: &AnnotatedGraph, request: &Request) -> String {
    let mut scheduler = Scheduler::new();
    assert!(scheduler.is_schedulable(graph, request));
    let schedule = scheduler.get(graph, request).unwrap();
    let liveness = check(&graph.lower(request).unwrap(), schedule.order()).unwrap();
    assert_eq!(liveness.peak_bytes(), schedule.peak_bytes());
    let ops = schedule.order().iter().map(|&op| graph.op(op).unwrap());
    ops.map(Op::name).collect()
}

#[track_caller]
fn names(graph: &AnnotatedGraph) -> String {
    names_for(graph, &Request::default())
}

/// The error's message, once `is_schedulable` has agreed that there is no order.
#[track_caller]
fn refusal(graph: &AnnotatedGraph, request: &Request) -> String {
    let mut scheduler = Scheduler::new();
    assert!(!scheduler.is_schedulable(graph, request));
    scheduler.get(graph, request).unwrap_err().to_string()
}
