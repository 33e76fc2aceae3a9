//! The JSON format of poprithms' shift graphs, which PopART dumps.

mod read;
mod text;
mod write;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::GraphError;
use crate::graph::Graph;

/// The size of the largest JSON text that is read.
pub const MAX_JSON_BYTES: u64 = 512 << 20;

/// Why a graph could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The file could not be read.
    #[error("cannot read {}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// The text is longer than [`MAX_JSON_BYTES`].
    #[error("the graph's JSON is larger than {} MiB; schedule it in parts", MAX_JSON_BYTES >> 20)]
    TooLarge,
    /// The text is not a shift graph.
    #[error("line {line}: {problem}")]
    Invalid {
        /// The line of the fault, counted from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
}

impl Graph {
    /// Reads a graph from a file of poprithms' JSON. See [`from_json`](Self::from_json).
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is too large or is not a shift graph.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, JsonError> {
        let path = path.as_ref();
        let failed = |source| JsonError::Io {
            path: path.to_owned(),
            source,
        };
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        if length > MAX_JSON_BYTES {
            return Err(JsonError::TooLarge);
        }
        // A pipe has no length, so the read is bounded as well.
        let mut json = Vec::with_capacity(length as usize);
        file.take(MAX_JSON_BYTES + 1)
            .read_to_end(&mut json)
            .map_err(failed)?;
        Self::from_json(json)
    }

    /// Reads poprithms' JSON. Each op's id is its `address`.
    ///
    /// The C escapes that poprithms writes (`\'`, `\?` and the like) are accepted, and so are a
    /// byte order mark, UTF-16, and entries in any order.
    ///
    /// # Errors
    ///
    /// If the text is too large or is not a shift graph. A cycle is no error until scheduling.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, JsonError> {
        let json = json.as_ref();
        if json.len() as u64 > MAX_JSON_BYTES {
            return Err(JsonError::TooLarge);
        }
        let _span = tracing::info_span!("read_graph", bytes = json.len()).entered();
        read::parse(&text::to_strict_json(json))
    }

    /// Writes standard JSON that poprithms reads. Each op's `address` is its id.
    ///
    /// The format has no bins or priorities. They become helper ops after the graph's own: one
    /// between each two bins, and one before all ops if there are priorities. Helper ops take a
    /// step each, so they raise sum-liveness.
    ///
    /// # Errors
    ///
    /// If the graph is faulty. A cycle is written like anything else.
    pub fn to_json(&self) -> Result<String, GraphError> {
        self.validate()?;
        Ok(write::to_json(self))
    }
}
