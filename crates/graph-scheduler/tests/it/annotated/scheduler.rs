//! The cache, finalized orders and dumps.

use std::time::Duration;

use graph_scheduler::annotated::{AnnotatedGraph, Op, Request, Scheduler, SchedulerError, Source};
use graph_scheduler::{CancelToken, DumpError, Graph, Objective, Options, TieBreaker};

use super::{graph_of, id, two_branches};

fn is_hit(scheduler: &mut Scheduler, graph: &AnnotatedGraph, request: &Request) -> bool {
    scheduler.get(graph, request).unwrap().source() == Source::Cache
}

fn with_options(options: Options) -> Request {
    Request::default().with_options(options)
}

#[test]
fn a_repeated_call_comes_from_the_cache() {
    let (mut scheduler, graph) = (Scheduler::new(), two_branches(|op| op));
    let request = with_options(Options::default().with_bound(true));
    let first = scheduler.get(&graph, &request).unwrap();
    let same = with_options(Options::default().with_bound(true).with_threads(1));
    let second = scheduler.get(&two_branches(|op| op), &same).unwrap();
    assert!(matches!(first.source(), Source::Search(_)));
    assert_eq!(second.source(), Source::Cache);
    assert_eq!(second.order(), first.order());
    assert_eq!(second.peak_lower_bound(), Some(1000));
}

#[test]
fn every_setting_is_part_of_the_key() {
    let (mut scheduler, graph) = (Scheduler::new(), two_branches(|op| op));
    let options = Options::default;
    for request in [
        Request::default(),
        Request::default().with_constraints([(id(0), id(1))]),
        with_options(options().with_seed(2)),
        with_options(options().with_tie_breaker(TieBreaker::Fifo)),
        with_options(options().with_objective(Objective::Peak)),
        with_options(options().with_swap_limit(0)),
        with_options(options().with_time_limit(Duration::from_secs(100))),
        with_options(options().with_transitive_closure_threshold(0)),
    ] {
        assert!(!is_hit(&mut scheduler, &graph, &request), "{request:?}");
        assert!(is_hit(&mut scheduler, &graph, &request), "{request:?}");
    }
}

#[test]
fn a_changed_graph_is_searched_again() {
    let mut scheduler = Scheduler::new();
    let sized = |bytes, annotate: fn(Op) -> Op| {
        let mut graph = graph_of([Op::new("a").with_pipeline_stage(0)]);
        let output = graph.add_tensor("x", bytes);
        graph.add_op(annotate(Op::new("b").with_outputs([output])));
        graph
    };
    for graph in [
        sized(8, |op| op),
        sized(9, |op| op),
        sized(8, |op| op.with_priority(1.0)),
        sized(8, |op| op.with_pipeline_stage(1)),
    ] {
        assert!(!is_hit(&mut scheduler, &graph, &Request::default()));
    }
}

#[test]
fn a_full_cache_drops_what_was_used_longest_ago() {
    let graph = two_branches(|op| op);
    let mut scheduler = Scheduler::new().with_cache_bytes(600);
    let mut hits = |seeds: &[u64]| -> Vec<bool> {
        let request = |&seed| with_options(Options::default().with_seed(seed));
        let requests = seeds.iter().map(request);
        requests
            .map(|r| is_hit(&mut scheduler, &graph, &r))
            .collect()
    };
    assert_eq!(hits(&[1, 2, 1, 3]), [false, false, true, false]);
    assert_eq!(hits(&[1, 3, 2]), [true, true, false]);

    let mut uncached = Scheduler::new().with_cache_bytes(0);
    assert!((0..2).all(|_| !is_hit(&mut uncached, &graph, &Request::default())));
}

#[test]
fn a_cancelled_search_is_not_cached() {
    let (mut scheduler, graph) = (Scheduler::new(), two_branches(|op| op));
    let token = CancelToken::new();
    token.cancel();
    let cancelled = with_options(Options::default().with_cancel_token(token));
    scheduler.get(&graph, &cancelled).unwrap();
    assert!(!is_hit(&mut scheduler, &graph, &Request::default()));
}

#[test]
fn finalizing_fixes_one_graph_and_leaves_the_others_free() {
    let (mut scheduler, main) = (Scheduler::new(), graph_of(["a", "b"].map(Op::new)));
    let a_first = Request::default().with_constraints([(id(0), id(1))]);
    scheduler.finalize(&main, &a_first).unwrap();
    let fixed = scheduler.get(&main, &Request::default()).unwrap();
    assert_eq!(fixed.order(), [id(0), id(1)]);
    assert_eq!(fixed.source(), Source::Finalized);

    let mut other = AnnotatedGraph::new("other");
    let [a, b] = ["a", "b"].map(|name| other.add_op(Op::new(name)));
    assert!(scheduler.is_finalized(&main) && !scheduler.is_finalized(&other));
    let free = scheduler.get(&other, &Request::default()).unwrap();
    assert_eq!(free.order(), [b, a]);
    other.add_constraint(b, a);
    assert!(!scheduler.is_schedulable(&other, &a_first));
}

#[test]
fn a_finalized_order_never_breaks_a_later_rule() {
    let (mut scheduler, mut graph) = (Scheduler::new(), graph_of(["a", "b"].map(Op::new)));
    let [a_first, b_first] = [(id(0), id(1)), (id(1), id(0))]
        .map(|constraint| Request::default().with_constraints([constraint]));
    scheduler.finalize(&graph, &b_first).unwrap();
    assert!(scheduler.is_schedulable(&graph, &b_first));
    assert!(!scheduler.is_schedulable(&graph, &a_first));
    let error = scheduler.get(&graph, &a_first).unwrap_err();
    assert!(matches!(error, SchedulerError::Finalized { .. }));

    let cyclic = a_first.clone().with_constraints([(id(1), id(0))]);
    assert!(scheduler.finalize(&graph, &cyclic).is_err());
    assert!(scheduler.get(&graph, &b_first).is_ok());

    graph.add_op(Op::new("c"));
    assert!(scheduler.get(&graph, &b_first).is_err());
    scheduler.finalize(&graph, &a_first).unwrap();
    assert_eq!(scheduler.get(&graph, &a_first).unwrap().order().len(), 3);
}

#[test]
fn each_call_dumps_its_graph_even_if_it_has_a_cycle() {
    let folder = tempfile::tempdir().unwrap();
    let mut scheduler = Scheduler::new().with_dump_dir(folder.path());
    let graph = two_branches(|op| op);
    let cyclic = Request::default().with_constraints([(id(2), id(0))]);
    scheduler.get(&graph, &Request::default()).unwrap();
    scheduler.get(&graph, &cyclic).unwrap_err();
    assert!(!scheduler.is_schedulable(&graph, &cyclic));

    let load = |i| {
        Graph::load(
            folder
                .path()
                .join(format!("poprithms_shift_graph_{i}.json")),
        )
    };
    assert_eq!(load(0).unwrap().op_name(id(1)), Some("B"));
    assert!(load(0).unwrap().check_schedulable().is_ok());
    assert!(load(1).unwrap().check_schedulable().is_err());
    assert!(load(2).is_err());
}

#[test]
fn a_missing_dump_folder_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let mut scheduler = Scheduler::new().with_dump_dir(folder.path().join("absent"));
    let error = scheduler.get(&two_branches(|op| op), &Request::default());
    assert!(matches!(
        error,
        Err(SchedulerError::Dump(DumpError::MissingFolder { .. }))
    ));
}
