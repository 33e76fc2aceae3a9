//! JSON, petgraph and DOT.

use graph_scheduler::{
    EdgeKind, Graph, JsonError, MAX_JSON_BYTES, OpId, Options, Weight, check, schedule,
};
use petgraph::graph::DiGraph;
use petgraph::visit::NodeFiltered;

use super::{add_tensor, for_peak, lettered};

const SAMPLE: &str = r#"{"ops":[
{"address":0,"outs":[1,2],"allocs":[0],"debugString":"load","fwdLink":-1},
{"address":1,"outs":[3],"allocs":[0,1],"debugString":"left","fwdLink":3},
{"address":2,"outs":[],"allocs":[0,2],"debugString":"right","fwdLink":-1},
{"address":3,"outs":[],"allocs":[1,2],"debugString":"store","fwdLink":-1}
],
"allocs":[
{"address":0,"weight":[0,0,0,4096,0,0,0]},
{"address":1,"weight":[0,-1,0,0.5,0,0,0]},
{"address":2,"weight":[0,0,0,16,0,0.1,0]}
]}
"#;

#[test]
fn json_is_written_as_it_was_read() {
    assert_eq!(Graph::from_json(SAMPLE).unwrap().to_json().unwrap(), SAMPLE);
}

#[test]
fn json_reads_the_same_however_it_was_saved() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{SAMPLE}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    let mut lines: Vec<&str> = SAMPLE.lines().collect();
    lines.swap(1, 3);
    lines.swap(7, 8);
    let variants: [Vec<u8>; 7] = [
        format!("\u{feff}\n\n{}", SAMPLE.replace('\n', "\r\n")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        lines.join(" ").into(),
        SAMPLE
            .replace("4096", "4.096e+03")
            .replace(":3", ":3.0")
            .into(),
        SAMPLE
            .replace("4096", "\"4096\"")
            .replace(":-1", ":\"-1\"")
            .into(),
        SAMPLE.replace("\"outs\"", "\"note\":[{}],\"outs\"").into(),
    ];
    for variant in variants {
        assert_eq!(
            Graph::from_json(variant).unwrap().to_json().unwrap(),
            SAMPLE
        );
    }
}

#[test]
fn the_escapes_that_poprithms_writes_are_read() {
    let json = SAMPLE.replace("load", "it\\'s\\? \\\\? \\\"q\\\" \\\n\\\t\\a\\u00e9");
    let graph = Graph::from_json(&json).unwrap();
    assert_eq!(
        graph.op_name(OpId::new(0)),
        Some("it's? \\? \"q\" \n\t\x07é")
    );
    assert_eq!(Graph::from_json(graph.to_json().unwrap()).unwrap(), graph);
    let error = Graph::from_json(json.replace("4096", "true")).unwrap_err();
    assert!(
        matches!(error, JsonError::Invalid { line: 9, .. }),
        "{error}"
    );
}

#[test]
fn bad_json_names_the_line_and_the_cause() {
    let cases = [
        (SAMPLE, "", 1, "the file is empty"),
        (SAMPLE, "42", 1, "expected a shift graph"),
        ("\n]}\n", "", 10, "may be truncated"),
        ("\"left\",", "\"left\"", 3, "not JSON"),
        ("\"outs\":[3]", "\"out\":[3]", 3, "missing field `outs`"),
        ("\"outs\":[3]", "\"outs\":[9]", 3, "op 9 is referred to"),
        ("\"outs\":[3]", "\"outs\":[1.5]", 3, "1.5 is not an address"),
        ("\"allocs\":[0,2]", "\"allocs\":[0,3]", 4, "alloc 3 is used"),
        (
            "\"address\":2,\"outs",
            "\"address\":1,\"outs",
            4,
            "op address 1 is used twice",
        ),
        (
            "\"address\":2,\"weight",
            "\"address\":3,\"weight",
            10,
            "alloc address 3 is too large",
        ),
        (
            "\"right\",\"fwdLink\":-1",
            "\"right\",\"fwdLink\":3",
            4,
            "both linked",
        ),
        ("\"fwdLink\":3", "\"fwdLink\":-2", 3, "or -1 for no link"),
        (
            "0,0,0,4096,0,0,0",
            "4096",
            8,
            "expected a weight of 7 numbers",
        ),
        ("0.5", "1e300", 9, "out of range"),
        ("0.5", "\"NaN\"", 9, "out of range"),
    ];
    for (good, bad, expected_line, cause) in cases {
        let error = Graph::from_json(SAMPLE.replace(good, bad)).unwrap_err();
        let JsonError::Invalid { line, problem } = &error else {
            panic!("{error}")
        };
        assert!(
            *line == expected_line && problem.contains(cause),
            "{bad}: {error}"
        );
    }
}

#[test]
fn a_missing_or_huge_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.json");
    assert!(matches!(Graph::load(&path), Err(JsonError::Io { .. })));
    std::fs::File::create(&path)
        .unwrap()
        .set_len(MAX_JSON_BYTES + 1)
        .unwrap();
    assert!(matches!(Graph::load(&path), Err(JsonError::TooLarge)));
}

#[test]
fn bins_and_priorities_become_helper_ops_with_the_same_effect() {
    let (mut graph, [a, b, c, d]) = lettered();
    graph.add_bins("stage", [[d, c], [b, a]]);
    for op in [b, d] {
        graph.add_priority(op, Weight::at_level(1, 1.0));
    }
    let exported = Graph::from_json(graph.to_json().unwrap()).unwrap();
    let mut order = schedule(&exported, &Options::default())
        .unwrap()
        .into_order();
    assert_eq!(order.len(), 6);
    order.retain(|op| op.index() < 4);
    assert_eq!(order, [d, c, b, a]);
}

#[test]
fn fuzz_graph_json() {
    let escaped = SAMPLE.replace("load", "it\\'s\\?\\\n");
    let unlinked = SAMPLE
        .replace(":3}", ":-1}")
        .replace("[1,2],\"allocs", "[],\"allocs");
    fuzz_harness::fuzz(&[SAMPLE, &escaped, &unlinked], 3000, |json| {
        let Ok(graph) = Graph::from_json(json) else {
            return;
        };
        let written = graph.to_json().unwrap();
        assert_eq!(
            Graph::from_json(&written).unwrap().to_json().unwrap(),
            written
        );
        for options in [Options::default().with_bound(true), for_peak()] {
            let Ok(found) = schedule(&graph, &options) else {
                return;
            };
            assert_eq!(check(&graph, found.order()).as_ref(), Ok(found.liveness()));
            assert!(found.peak_lower_bound() <= Some(found.peak_bytes()));
        }
    });
}

#[test]
fn a_petgraph_graph_with_gaps_converts() {
    let mut source = DiGraph::<(&str, u64), ()>::new();
    let [gap, sum, x, y] =
        [("gap", 9), ("sum", 1), ("x", 10), ("y", 100)].map(|node| source.add_node(node));
    source.extend_with_edges([(x, y), (x, sum), (y, sum)]);
    let source = NodeFiltered::from_fn(&source, |node| node != gap);
    let (graph, nodes) = Graph::from_petgraph(&source, |_, &(name, bytes)| {
        (name.to_owned(), Weight::bytes(bytes))
    });
    let found = schedule(&graph, &Options::default()).unwrap();
    assert_eq!(
        found
            .order()
            .iter()
            .map(|op| nodes[op.index()])
            .collect::<Vec<_>>(),
        [x, y, sum]
    );
    assert_eq!(found.peak_bytes(), 111);
}

#[test]
fn dot_shows_each_rule_and_keeps_names_as_text() {
    let (mut graph, [a]) = lettered();
    let odd = graph.add_op("\"]; evil \\");
    add_tensor(&mut graph, 64, a, &[]);
    graph.add_link(a, odd);
    graph.add_bins("stage", [[a], [odd]]);
    let kinds: Vec<EdgeKind> = graph
        .to_petgraph()
        .unwrap()
        .edge_weights()
        .copied()
        .collect();
    assert_eq!(
        kinds,
        [
            EdgeKind::Link,
            EdgeKind::Use,
            EdgeKind::Constraint,
            EdgeKind::Constraint
        ]
    );
    let dot = graph.to_dot().unwrap();
    for part in [
        r#"label = "\"]; evil \\""#,
        "\"64 B\"",
        "\"start of stage 1\"",
        "0 -> 1 [ style = bold ]",
    ] {
        assert!(dot.contains(part), "{part} is missing from {dot}");
    }
}
