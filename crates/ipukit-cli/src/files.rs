//! Naming and writing the user's files.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context as _, Result};

use crate::Context;

impl Context {
    /// Replaces `path` with `contents`, completely or not at all.
    pub(crate) fn write_file(&self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(path, || {
            replace(path, contents.as_ref())
                .with_context(|| format!("cannot write {}", path.display()))
        })
    }

    /// Creates the folder of `path`, and runs `write` where Ctrl-C will wait for it.
    pub(crate) fn write_with(&self, path: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let folder = path.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the folder for {}", path.display()))?;
        match self.writes.pass(write) {
            Err(error) if is_closed_pipe(&error) => Ok(()),
            written => written,
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

/// What summaries and reports call the model at `path`.
pub(crate) fn title_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    // Renaming over a pipe or a device, such as /dev/stdout, would destroy it.
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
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
    if let Some(existing) = existing {
        temporary
            .as_file()
            .set_permissions(existing.permissions())?;
    }
    temporary.write_all(contents)?;
    temporary.persist(path)?;
    Ok(())
}
