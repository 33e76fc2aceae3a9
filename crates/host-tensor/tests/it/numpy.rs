//! Files that NumPy wrote (see `fixtures/make.py`), and files that are written here.

use std::fs;
use std::io::Cursor;

use host_tensor::numpy::{
    read_npy, read_npy_from, read_npz, read_npz_from, write_npy, write_npy_to, write_npz,
    write_npz_to,
};
use host_tensor::{DataType, NamedTensors, Tensor};

use crate::{one_of_each_type, vector};

pub(crate) const COUNTING: &[u8] = include_bytes!("../fixtures/counting.npy");
pub(crate) const SHAPES: &[u8] = include_bytes!("../fixtures/shapes.npz");
const LAYOUTS: &[u8] = include_bytes!("../fixtures/layouts.npz");

#[test]
fn every_type_reads_the_same_in_every_layout() {
    let arrays = read_npz_from(Cursor::new(LAYOUTS)).unwrap();
    assert_eq!(arrays.len(), 28);
    for (name, tensor) in &arrays {
        let counting = (0..24).map(f64::from);
        let expected: Vec<_> = match &name[..1] {
            "b" => counting.map(|value| value.min(1.0)).collect(),
            "c" => counting.flat_map(|value| [value, 0.0]).collect(),
            _ => counting.collect(),
        };
        assert_eq!(
            (tensor.shape(), tensor.to_f64s()),
            (&[2, 3, 4][..], expected),
            "{name}"
        );
        assert_eq!(tensor, &arrays[&name.replace("awkward", "plain")]);
    }
}

#[test]
fn scalars_empty_arrays_and_odd_names_are_read() {
    let arrays = read_npz_from(Cursor::new(SHAPES)).unwrap();
    assert_eq!(arrays["scalar"].tensor_type().to_string(), "float16[]");
    assert_eq!(arrays["scalar"].to_f64s(), [1.5]);
    assert_eq!(arrays["empty"].tensor_type().to_string(), "int64[2, 0, 3]");
    assert_eq!(arrays["/encoder/größe:0"], vector(&[true, false]));
}

#[test]
fn an_npy_file_is_written_as_numpy_writes_it() {
    let mut written = Vec::new();
    write_npy_to(&mut written, &read_npy_from(COUNTING).unwrap()).unwrap();
    assert_eq!(written, COUNTING);
}

#[test]
fn every_type_and_name_survives_a_round_trip() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.npz");
    for shape in [&[][..], &[3], &[0, 2], &[2, 1, 3]] {
        let named = |tensor: Tensor| (format!("../{}/é.npy", tensor.data_type()), tensor);
        let tensors: NamedTensors = one_of_each_type(shape).map(named).collect();
        write_npz(&path, &tensors).unwrap();
        let read = read_npz(&path).unwrap();
        assert_eq!(read.len(), tensors.len());
        for (name, tensor) in &tensors {
            assert_eq!(&read[name].convert_to(tensor.data_type()).unwrap(), tensor);
        }
        assert_eq!(read["../bfloat16/é.npy"].data_type(), DataType::Uint16);
    }
}

#[test]
fn an_archive_may_be_empty() {
    let mut written = Vec::new();
    write_npz_to(&mut written, &NamedTensors::new()).unwrap();
    assert!(read_npz_from(Cursor::new(written)).unwrap().is_empty());
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    fs::write(&path, "old").unwrap();
    let tensors = ["a", "b\0"]
        .map(|name| (name.to_owned(), vector(&[1_u8])))
        .into();
    let message = write_npz(&path, &tensors).unwrap_err().to_string();
    assert!(
        message.contains("out.npz") && message.contains("NUL"),
        "{message}"
    );
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_symbolic_link_is_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (
        folder.path().join("real.npy"),
        folder.path().join("link.npy"),
    );
    fs::write(&real, "old").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    write_npy(&link, &vector(&[1_u8])).unwrap();
    assert_eq!(read_npy(&real).unwrap(), vector(&[1_u8]));
}
