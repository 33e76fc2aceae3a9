//! Numbered dumps.

use std::collections::HashSet;
use std::fs;
use std::sync::Barrier;

use graph_scheduler::{DumpError, Graph, OpId};

fn graph_named(name: &str) -> Graph {
    let mut graph = Graph::new();
    graph.add_op(name);
    graph
}

#[test]
fn the_first_free_number_is_taken_and_no_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = |i| {
        folder
            .path()
            .join(format!("poprithms_shift_graph_{i}.json"))
    };
    for taken in [0, 2] {
        fs::write(path(taken), "mine").unwrap();
    }
    for free in [1, 3] {
        assert_eq!(graph_named("a").dump(folder.path()).unwrap(), path(free));
    }
    assert_eq!(fs::read_to_string(path(2)).unwrap(), "mine");
}

#[test]
fn racing_writers_each_get_a_whole_file() {
    const WRITERS: usize = 8;
    const DUMPS_EACH: usize = 20;
    let (folder, start) = (tempfile::tempdir().unwrap(), Barrier::new(WRITERS));
    let write_all = |writer| {
        start.wait();
        for dump in 0..DUMPS_EACH {
            let graph = graph_named(&format!("{writer}/{dump}"));
            graph.dump(folder.path()).unwrap();
        }
    };
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || write_all(writer));
        }
    });
    let names: HashSet<_> = (fs::read_dir(folder.path()).unwrap())
        .map(|entry| Graph::load(entry.unwrap().path()).unwrap())
        .map(|graph| graph.op_name(OpId::new(0)).unwrap().to_owned())
        .collect();
    assert_eq!(names.len(), WRITERS * DUMPS_EACH);
}

#[test]
fn a_missing_folder_is_named_and_not_created() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    let error = graph_named("a").dump(&absent).unwrap_err();
    assert!(matches!(&error, DumpError::MissingFolder { path } if *path == absent));
    assert!(!absent.exists());
}
