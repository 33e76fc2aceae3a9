//! The checker rejects each kind of damage, and faulty graphs are refused.

use graph_scheduler::{
    AllocId, Amount, CheckError, Graph, GraphError, OpId, Options, Weight, check, schedule,
};

use super::{add_tensor, lettered};

#[test]
fn each_kind_of_damage_is_named() {
    let (mut graph, [a, b, c, d, e, f]) = lettered();
    graph.add_constraint(a, b);
    graph.add_link(c, d);
    graph.add_bins("stage", [vec![e], vec![], vec![f]]);
    assert!(check(&graph, &[a, b, c, d, e, f]).is_ok());

    let stranger = OpId::new(6);
    let broken_bins = CheckError::BrokenBins {
        label: "stage".into(),
        before: e,
        after: f,
    };
    let damaged = [
        (vec![a, b, c, d, e], CheckError::MissingOp(f)),
        (vec![a, b, c, d, e, e], CheckError::RepeatedOp(e)),
        (
            vec![a, b, c, d, e, f, stranger],
            CheckError::UnknownOp(stranger),
        ),
        (
            vec![b, a, c, d, e, f],
            CheckError::BrokenConstraint {
                before: a,
                after: b,
            },
        ),
        (
            vec![a, c, b, d, e, f],
            CheckError::BrokenLink {
                before: c,
                after: d,
            },
        ),
        (
            vec![a, b, d, c, e, f],
            CheckError::BrokenLink {
                before: c,
                after: d,
            },
        ),
        (vec![a, b, c, d, f, e], broken_bins),
    ];
    for (order, error) in damaged {
        assert_eq!(check(&graph, &order), Err(error));
    }
}

#[test]
fn an_alloc_is_live_from_its_first_op_to_its_last() {
    let (mut graph, [a, b, c]) = lettered();
    add_tensor(&mut graph, 100, a, &[c, c]);
    add_tensor(&mut graph, 7, b, &[]);
    graph.add_alloc(Weight::bytes(5000));
    graph.add_priority(b, Weight::at_level(0, -0.25));
    let liveness = check(&graph, &[a, b, c]).unwrap();
    assert_eq!((liveness.peak_bytes(), liveness.peak_step), (107, Some(1)));
    assert_eq!(
        serde_json::to_string(&liveness.sum).unwrap(),
        "[-0.5,0,0,307,0,0,0]"
    );
}

#[test]
fn sums_past_64_bits_stay_exact() {
    let (mut graph, [a, b, c]) = lettered();
    add_tensor(&mut graph, 1 << 63, a, &[c]);
    add_tensor(&mut graph, 1, a, &[c]);
    graph.add_bins("order", [[a], [b], [c]]);
    let found = schedule(&graph, &Options::default().with_bound(true)).unwrap();
    assert_eq!(found.sum_liveness()[3], Amount::from(3 * ((1 << 63) + 1)));
    assert_eq!(found.peak_bytes(), (1 << 63) + 1);
    assert_eq!(found.peak_lower_bound(), Some(1 << 63));
}

#[track_caller]
fn assert_fault(damage: impl Fn(&mut Graph, [OpId; 3]), expected: GraphError) {
    let (mut graph, ops) = lettered();
    damage(&mut graph, ops);
    assert_eq!(schedule(&graph, &Options::default()).unwrap_err(), expected);
    assert_eq!(graph.to_json().unwrap_err(), expected);
    assert_eq!(graph.to_dot().unwrap_err(), expected);
    assert_eq!(check(&graph, &ops), Err(CheckError::Graph(expected)));
}

#[test]
fn faulty_graphs_are_refused() {
    let [first, op, second, stranger] = [0, 1, 2, 3].map(OpId::new);
    let alloc = AllocId::new(0);
    assert_fault(
        |graph, [a, ..]| graph.add_bins("stage", [[a], [stranger]]),
        GraphError::UnknownOp {
            op: stranger,
            op_count: 3,
        },
    );
    assert_fault(
        |graph, [a, ..]| graph.add_use(a, alloc),
        GraphError::UnknownAlloc {
            alloc,
            alloc_count: 0,
        },
    );
    assert_fault(
        |graph, [a, b, c]| {
            [a, c]
                .into_iter()
                .for_each(|before| graph.add_link(before, b))
        },
        GraphError::ConflictingLinks { op, first, second },
    );
    for value in [f64::NAN, f64::INFINITY, -1e20] {
        assert_fault(
            |graph, [a, b, _]| graph.add_attraction(a, b, Weight::at_level(5, value)),
            GraphError::WeightOutOfRange { alloc },
        );
    }
    assert_fault(
        |graph, [_, b, _]| graph.add_priority(b, Weight::bytes(1)),
        GraphError::InvalidPriority { op },
    );
}
