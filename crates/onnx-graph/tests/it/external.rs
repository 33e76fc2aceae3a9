//! Model files, and weights in other files.

use std::fs;
use std::path::Path;

use onnx_graph::{Graph, ImportError, ImportOptions, LoadError, Model, WeightError};

use crate::build::{FLOAT, INT64, Proto, external, graph, node, tensor};
use crate::run::{apply, floats, op_types, run};

/// Computes `x * w - s`, where the file holds `w = [2, 3]` and the scalar `s = 1`.
fn model(location: &str) -> Proto {
    let nodes = [
        node("Neg", &["s"], &["folded"]),
        node("Mul", &["x", "w"], &["a"]),
        node("Add", &["a", "folded"], &["y"]),
    ];
    let graph = graph(&nodes, &["y"]).input("x", FLOAT, &["2"]);
    let graph = graph.weight(external(tensor("w", FLOAT, &[2]), location, 0));
    graph
        .weight(external(tensor("s", FLOAT, &[]), location, 8))
        .model(17)
}

fn weights() -> Vec<u8> {
    [2.0_f32, 3.0, 1.0].map(f32::to_le_bytes).concat()
}

fn import(path: &Path) -> Result<Graph, ImportError> {
    Model::load(path).unwrap().import(&ImportOptions::new())
}

#[test]
fn the_graph_is_the_same_with_and_without_the_weight_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("m.onnx"), folder.path().join("m.data"));
    fs::write(&path, model("m.data")).unwrap();
    assert_eq!(
        Model::load(&path).unwrap().external_files(),
        [data.as_path()]
    );
    for partial in [None, Some(&weights()[..6])] {
        partial.inspect(|bytes| fs::write(&data, bytes).unwrap());
        let graph = import(&path).unwrap();
        assert_eq!(op_types(&graph), ["Mul", "Add"]);
        let error = run(&graph, &floats("x", &[1.0, 1.0])).unwrap_err();
        assert!(
            matches!(error.downcast_ref(), Some(WeightError::External { path, .. }) if *path == data)
        );
    }
    fs::write(&data, weights()).unwrap();
    let graph = import(&path).unwrap();
    assert_eq!(op_types(&graph), ["Mul", "Add"]);
    assert_eq!(apply(&graph, &[1.0, 1.0]), [1.0, 2.0]);
}

#[test]
fn a_shape_in_the_weight_file_needs_that_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.onnx");
    let model = graph(&[node("Expand", &["x", "shape"], &["y"])], &["y"]).input("x", FLOAT, &["1"]);
    let model = model.weight(external(tensor("shape", INT64, &[1]), "m.data", 0));
    fs::write(&path, model.model(17)).unwrap();
    assert!(matches!(import(&path), Err(ImportError::ShapeData(_))));
    fs::write(folder.path().join("m.data"), 2_i64.to_le_bytes()).unwrap();
    assert_eq!(apply(&import(&path).unwrap(), &[5.0]), [5.0, 5.0]);
}

#[cfg(unix)]
#[test]
fn links_work_as_a_model_hub_lays_them_out() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (
        folder.path().join("blobs"),
        folder.path().join("snapshots/1"),
    );
    fs::create_dir_all(&blobs).unwrap();
    fs::create_dir_all(&snapshot).unwrap();
    fs::write(blobs.join("aaaa"), model("m.data")).unwrap();
    fs::write(blobs.join("bbbb"), weights()).unwrap();
    symlink("../../blobs/aaaa", snapshot.join("m.onnx")).unwrap();
    symlink("../../blobs/bbbb", snapshot.join("m.data")).unwrap();
    let graph = import(&snapshot.join("m.onnx")).unwrap();
    assert_eq!(apply(&graph, &[1.0, 1.0]), [1.0, 2.0]);
}

#[test]
fn locations_outside_the_folder_are_refused() {
    for location in ["/m.data", "../m.data", "sub/../../m.data", ""] {
        let error = Model::from_bytes(model(location).0).unwrap_err();
        assert!(
            matches!(error, LoadError::UnsafeLocation { .. }),
            "{location}"
        );
    }
}

#[test]
fn missing_truncated_and_foreign_files_are_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("absent.onnx")] {
        assert!(matches!(Model::load(path), Err(LoadError::Read { .. })));
    }
    let whole = model("m.data").0;
    let truncated = (0..whole.len()).map(|length| whole[..length].to_vec());
    for bytes in truncated.chain([b"{\"json\": 1}".to_vec(), b"PK\x03\x04".to_vec()]) {
        assert!(matches!(
            Model::from_bytes(bytes),
            Err(LoadError::NotOnnx { .. })
        ));
    }
}
