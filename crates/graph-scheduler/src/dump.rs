//! Numbered dumps of a graph, named as PopART names them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::GraphError;
use crate::graph::Graph;

/// Why a graph could not be dumped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DumpError {
    /// The folder does not exist, or is not a folder.
    #[error("there is no folder {} to dump the graph in; create it first", path.display())]
    MissingFolder {
        /// The folder.
        path: PathBuf,
    },
    /// The file could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// The graph is faulty.
    #[error(transparent)]
    Graph(#[from] GraphError),
}

impl Graph {
    /// Writes [`to_json`](Self::to_json) to the first free `poprithms_shift_graph_<i>.json` in
    /// `folder`, counting from 0, and returns its path.
    ///
    /// Threads and processes may share the folder: each gets a file of its own.
    ///
    /// # Errors
    ///
    /// If the folder is missing or cannot be written, or the graph is faulty.
    pub fn dump(&self, folder: impl AsRef<Path>) -> Result<PathBuf, DumpError> {
        let _span = tracing::info_span!("dump_graph").entered();
        let folder = folder.as_ref();
        if !folder.is_dir() {
            let path = folder.to_owned();
            return Err(DumpError::MissingFolder { path });
        }
        let json = self.to_json()?;
        let mut number = 0_u64;
        loop {
            let path = folder.join(format!("poprithms_shift_graph_{number}.json"));
            match write_new(&path, &json) {
                Ok(()) => return Ok(path),
                Err(taken) if taken.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(source) => return Err(DumpError::Write { path, source }),
            }
        }
    }
}

/// Creating the file is what claims its name, so no two writers can pick the same one.
fn write_new(path: &Path, contents: &str) -> io::Result<()> {
    let written = File::create_new(path)?.write_all(contents.as_bytes());
    if written.is_err() {
        // The failure to write is the one to report.
        let _ = fs::remove_file(path);
    }
    written
}
