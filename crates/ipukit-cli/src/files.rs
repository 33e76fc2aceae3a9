//! Naming and writing the user's files.

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};

use crate::Context;

impl Context {
    /// Replaces `path` with `contents`, completely or not at all.
    pub(crate) fn write_file(&self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        self.writes
            .pass(|| replace(path, contents.as_ref()))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// What summaries and reports call the model at `path`.
pub(crate) fn title_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    // Renaming over a pipe or a device, such as /dev/stdout, would destroy it.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return std::fs::write(path, contents);
    }
    // A symlink is written through, as a plain write would.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut options = std::fs::File::options();
    options.write(true).create_new(true);
    let mut temporary = tempfile::Builder::new().make_in(
        path.parent().unwrap_or(Path::new(".")),
        // Opened here because `tempfile` itself would make it readable by its owner alone.
        |name| options.open(name),
    )?;
    temporary.write_all(contents)?;
    temporary.persist(path)?;
    Ok(())
}
