//! The models of `tests/models/cases.tsv`, each of which stands for a kind of fault.

use host_tensor::numpy::read_npz;
use host_tensor::{NamedTensors, compare};
use onnx_graph::{ImportOptions, Model};

use crate::run::{Result, run};

fn outputs(case: &str) -> Result<NamedTensors> {
    let model = Model::load(format!("tests/models/{case}.onnx"))?;
    let inputs = read_npz(format!("tests/models/{case}.inputs.npz"))?;
    run(&model.import(&ImportOptions::new())?, &inputs)
}

#[test]
fn awkward_models_match_or_are_refused_by_name() {
    for line in include_str!("../models/cases.tsv").lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        let (case, result) = (fields[0], outputs(fields[0]));
        if fields[1] == "refuse" {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(fields[2]), "{case}: {message}");
            continue;
        }
        let actual = result.unwrap();
        for (name, expected) in read_npz(format!("tests/models/{case}.expected.npz")).unwrap() {
            let error = compare(&expected, &actual[&name]).unwrap().relative_error;
            assert!(error < 1e-5, "{case}: {name} is off by {error}");
        }
    }
}
