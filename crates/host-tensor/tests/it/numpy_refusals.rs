//! Files that are damaged, lie about their size, or hold something else.

use std::io::{Cursor, Write};

use host_tensor::numpy::{NumpyError, read_npy_from, read_npz_from, write_npy_to};
use host_tensor::{Tensor, TensorError};
use zip::write::SimpleFileOptions;

use crate::numpy::{COUNTING, SHAPES};

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': True, 'shape': {shape}}}\n");
    [
        b"\x93NUMPY\x02\x00",
        &(text.len() as u32).to_le_bytes()[..],
        text.as_bytes(),
        data,
    ]
    .concat()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Changes the expanded size that the index gives for the first member.
fn claim_size(mut archive: Vec<u8>, bytes: u32) -> Vec<u8> {
    let entry = archive
        .windows(4)
        .position(|magic| magic == b"PK\x01\x02")
        .unwrap();
    archive[entry + 24..][..4].copy_from_slice(&bytes.to_le_bytes());
    archive
}

#[track_caller]
fn npy_error(bytes: &[u8]) -> NumpyError {
    read_npy_from(bytes).unwrap_err()
}

#[track_caller]
fn npz_error(bytes: &[u8]) -> NumpyError {
    match read_npz_from(Cursor::new(bytes)).unwrap_err() {
        NumpyError::InArray { cause, .. } => *cause,
        other => other,
    }
}

#[test]
fn a_header_that_lies_is_refused_without_allocating() {
    let terabytes = npy("'<f4'", "(1000000, 1000000)", &[0; 8]);
    assert!(matches!(
        npy_error(&terabytes),
        NumpyError::Truncated { found_bytes: 8, .. }
    ));
    assert!(matches!(
        npz_error(&zip(&[("x.npy", &terabytes)])),
        NumpyError::Truncated { found_bytes: 8, .. }
    ));
    let overflowing = npy("'<f4'", "(4294967296, 4294967296)", &[]);
    assert!(matches!(
        npy_error(&overflowing),
        NumpyError::Tensor(TensorError::TooLarge { .. })
    ));
    assert!(matches!(
        npy_error(&npy("'<f4'", "(1,)", &[0; 5])),
        NumpyError::TrailingData(_)
    ));
    assert!(matches!(
        npy_error(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"),
        NumpyError::BadHeader(_)
    ));
}

#[test]
fn malformed_shapes_are_refused() {
    let too_many = format!("({})", "1,".repeat(65));
    for shape in [
        "(-1,)",
        "(1 2)",
        "(1.5,)",
        "[1]",
        "(,)",
        "(99999999999999999999,)",
        &too_many,
    ] {
        assert!(
            matches!(
                npy_error(&npy("'|u1'", shape, &[0])),
                NumpyError::BadHeader(_)
            ),
            "{shape}"
        );
    }
}

#[test]
fn only_plain_numbers_are_accepted() {
    for descr in ["'|O'", "'<U3'", "'<M8[s]'", "'<f16'", "[('a', '<f4')]"] {
        assert!(
            matches!(
                npy_error(&npy(descr, "()", &[])),
                NumpyError::UnsupportedDtype(_)
            ),
            "{descr}"
        );
    }
}

#[test]
fn other_writers_habits_are_accepted() {
    let read = |descr, shape| read_npy_from(&npy(descr, shape, &[7, 0])[..]).unwrap();
    assert_eq!(read("\"|b1\"", "(2L,)").bytes()[..], [1, 0]);
    assert_eq!(
        read("'<V2'", "(1)"),
        Tensor::from_slice([1], &[7_u16]).unwrap()
    );
    let archive = zip(&[
        ("x/", b""),
        ("x/y.npy", COUNTING),
        ("__MACOSX/x/._y.npy", b"junk"),
    ]);
    assert!(
        read_npz_from(Cursor::new(archive))
            .unwrap()
            .keys()
            .eq(["x/y"])
    );
}

#[test]
fn a_zip_bomb_is_refused_whether_or_not_it_owns_up() {
    let archive = zip(&[("x.npy", &npy("'|u1'", "(100000,)", &[0; 100_000]))]);
    assert!(read_npz_from(Cursor::new(&archive)).is_ok());
    assert!(matches!(
        npz_error(&claim_size(archive.clone(), 3 << 30)),
        NumpyError::ExpandsTooMuch { .. }
    ));
    assert!(read_npz_from(Cursor::new(claim_size(archive, 1000))).is_err());
}

#[test]
fn each_kind_of_file_is_told_from_the_other() {
    assert!(matches!(npy_error(SHAPES), NumpyError::NpzForNpy));
    assert!(matches!(npz_error(COUNTING), NumpyError::NpyForNpz));
    assert!(matches!(npy_error(b"1,2,3\n"), NumpyError::NotNpy));
    assert!(matches!(npz_error(b""), NumpyError::BadArchive(_)));
    assert!(matches!(
        npz_error(&zip(&[("x", COUNTING), ("x.npy", COUNTING)])),
        NumpyError::DuplicateName
    ));
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for length in 0..COUNTING.len() {
        npy_error(&COUNTING[..length]);
    }
    for length in 0..SHAPES.len() {
        npz_error(&SHAPES[..length]);
    }
}

#[test]
fn a_changed_element_fails_the_checksum() {
    let mut archive = SHAPES.to_vec();
    let data = archive
        .windows(3)
        .position(|bytes| bytes == b"\n\x00\x3e")
        .unwrap();
    archive[data + 1] ^= 1;
    assert!(matches!(npz_error(&archive), NumpyError::Io(_)));
}

#[test]
fn fuzz_npy_and_npz() {
    let fortran = npy("'>i2'", "(2, 1, 3)", &[1; 12]);
    let compressed = zip(&[("a.npy", &fortran), ("b/c.npy", COUNTING)]);
    fuzz_harness::fuzz(&[COUNTING, SHAPES, &fortran, &compressed], 5000, |bytes| {
        let archived = read_npz_from(Cursor::new(bytes)).unwrap_or_default();
        for tensor in archived.into_values().chain(read_npy_from(bytes)) {
            let mut written = Vec::new();
            write_npy_to(&mut written, &tensor).unwrap();
            assert_eq!(read_npy_from(&written[..]).unwrap(), tensor);
        }
    });
}
