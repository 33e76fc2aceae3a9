//! Small random graphs, against the documented rules tried on every permutation.

use graph_scheduler::annotated::{
    AnnotatedGraph, ExecutionContext, LossPath, Op, Quality, Request, Scheduler,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option};

const OPS: usize = 5;
const CONTEXTS: [ExecutionContext; 4] = [
    ExecutionContext::WeightsFromHost,
    ExecutionContext::Normal,
    ExecutionContext::AccumulateOuter,
    ExecutionContext::WeightsToHost,
];
const NORMAL: usize = 1;
const ACCUMULATE_OUTER: usize = 2;

#[derive(Clone, Debug)]
struct Spec {
    reads: Option<usize>,
    phase: Option<i32>,
    stage: Option<i32>,
    ipu: Option<i32>,
    context: usize,
    from_loss: Option<bool>,
}

fn spec() -> impl Strategy<Value = Spec> {
    let number = |probability| option::weighted(probability, -1..2);
    let context = prop_oneof![6 => Just(NORMAL), 3 => Just(ACCUMULATE_OUTER), 1 => 0..4_usize];
    let reads = option::weighted(0.25, 0..OPS);
    let from_loss = option::weighted(0.3, any::<bool>());
    (
        reads,
        number(0.3),
        number(0.6),
        number(0.9),
        context,
        from_loss,
    )
        .prop_map(|(reads, phase, stage, ipu, context, from_loss)| Spec {
            reads,
            phase,
            stage,
            ipu,
            context,
            from_loss,
        })
}

fn build(specs: &[Spec]) -> AnnotatedGraph {
    let mut graph = AnnotatedGraph::new("random");
    graph.features_mut().implicit_recomputation = true;
    let tensors: Vec<_> = (1..=OPS as u64).map(|n| graph.add_tensor("t", n)).collect();
    for (spec, &output) in specs.iter().zip(&tensors) {
        let mut op = Op::new("op")
            .with_inputs(spec.reads.map(|producer| tensors[producer]))
            .with_outputs([output])
            .with_context(CONTEXTS[spec.context])
            .with_loss_path(match spec.from_loss {
                None => LossPath::Unrelated,
                Some(false) => LossPath::ToLoss,
                Some(true) => LossPath::FromLoss,
            });
        op = spec.phase.into_iter().fold(op, Op::with_execution_phase);
        op = spec.stage.into_iter().fold(op, Op::with_pipeline_stage);
        graph.add_op(spec.ipu.into_iter().fold(op, Op::with_ipu));
    }
    graph
}

fn must_precede(specs: &[Spec], first: usize, second: usize) -> bool {
    fn is_lower<T: Ord>(a: Option<T>, b: Option<T>) -> bool {
        a.zip(b).is_some_and(|(a, b)| a < b)
    }
    let (a, b) = (&specs[first], &specs[second]);
    let both_in = |context| a.context == context && b.context == context;
    b.reads == Some(first)
        || a.context < b.context
        || is_lower(a.phase, b.phase)
        || is_lower(a.from_loss, b.from_loss)
        || both_in(NORMAL) && is_lower(a.stage, b.stage)
        || both_in(ACCUMULATE_OUTER) && is_lower(a.stage.and(a.ipu), b.stage.and(b.ipu))
}

fn is_valid(specs: &[Spec], order: &[usize]) -> bool {
    (0..order.len()).all(|i| (0..=i).all(|j| !must_precede(specs, order[i], order[j])))
}

fn has_valid_order(specs: &[Spec], prefix: &[usize]) -> bool {
    let mut unused = (0..OPS).filter(|op| !prefix.contains(op));
    is_valid(specs, prefix)
        && (prefix.len() == OPS
            || unused.any(|op| has_valid_order(specs, &[prefix, &[op]].concat())))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_order_is_found_exactly_when_one_exists(specs in collection::vec(spec(), OPS)) {
        let (graph, exists) = (build(&specs), has_valid_order(&specs, &[]));
        let mut scheduler = Scheduler::new();
        prop_assert_eq!(scheduler.is_schedulable(&graph, &Request::default()), exists);
        for quality in [Quality::Optimal, Quality::AnyValid] {
            let found = scheduler.get(&graph, &Request::default().with_quality(quality));
            prop_assert_eq!(found.is_ok(), exists);
            if let Ok(schedule) = found {
                let order: Vec<_> = schedule.order().iter().map(|op| op.index()).collect();
                prop_assert!(order.len() == OPS && is_valid(&specs, &order));
            }
        }
    }
}
