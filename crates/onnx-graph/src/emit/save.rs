//! Writes a model to disk so that it loads there, without ever replacing a weight file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{EmitError, Reordered, external};

/// The external data files of a model that was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// The files that the saved model reads. Move them with it.
    pub weight_files: Vec<PathBuf>,
    /// Where the saved model expects the files that the original lacked too.
    pub missing_weight_files: Vec<PathBuf>,
}

pub(super) fn save(model: &Reordered<'_>, path: &Path) -> Result<Saved, EmitError> {
    let mut destination = Destination::new(path).map_err(|e| EmitError::write(path, e))?;
    let folder = model.model.folder.as_ref();
    let sources: BTreeMap<_, _> = (external::locations(model)?.into_iter())
        .map(|location| (location.clone(), folder.map(|f| f.resolve(&location))))
        .collect();
    for (location, source) in &sources {
        let expected = destination.folder.join(location);
        if source.iter().chain([&expected]).any(|w| is_same(w, path)) {
            let path = path.to_owned();
            return Err(EmitError::WouldReplaceWeights { path });
        }
    }

    let mut saved = Saved::default();
    let mut renamed = BTreeMap::new();
    for (location, source) in sources {
        let expected = destination.folder.join(&location);
        match source.filter(|source| source.is_file()) {
            None => saved.missing_weight_files.push(expected),
            Some(source) if destination.reaches(&location, &source) => {
                saved.weight_files.push(expected);
            }
            Some(source) => {
                let name = destination.copy_weights(&source)?;
                saved.weight_files.push(destination.folder.join(&name));
                renamed.insert(location, name);
            }
        }
    }
    let encoded = external::relocate(model, &renamed)?;
    destination
        .finish(|out| encoded.write_to(out))
        .map_err(|source| EmitError::write(path, source))?;
    Ok(saved)
}

/// A model file being written. Unless it is finished, it leaves nothing behind.
struct Destination<'a> {
    path: &'a Path,
    folder: &'a Path,
    real_folder: PathBuf,
    /// How many names for weight files have been tried.
    names_tried: usize,
    new_copies: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    fn new(path: &'a Path) -> io::Result<Self> {
        // Renaming over a pipe or a device would destroy it.
        if path.file_name().is_none() || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        Ok(Self {
            path,
            folder,
            real_folder: Path::new(".").join(folder).canonicalize()?,
            names_tried: 0,
            new_copies: Vec::new(),
        })
    }

    /// Whether `location` already leads to `source` through no symlink, which loaders refuse.
    fn reaches(&self, location: &str, source: &Path) -> bool {
        (source.canonicalize()).is_ok_and(|real| real == self.real_folder.join(location))
    }

    /// Returns the name of a file beside the model that has the contents of `source`.
    fn copy_weights(&mut self, source: &Path) -> Result<String, EmitError> {
        self.try_copy_weights(source)
            .map_err(|error| EmitError::CopyWeights {
                from: source.to_owned(),
                to: self.real_folder.clone(),
                source: error,
            })
    }

    fn try_copy_weights(&mut self, source: &Path) -> io::Result<String> {
        loop {
            let name = self.next_weight_name();
            let path = self.folder.join(&name);
            match path.symlink_metadata() {
                // Left by an earlier run, so that writing again does not pile up copies.
                Ok(found) if found.is_file() && has_same_contents(source, &path)? => {
                    return Ok(name);
                }
                Ok(_) => continue,
                Err(_) => {}
            }
            let mut copy = self.temporary()?;
            io::copy(&mut File::open(source)?, copy.as_file_mut())?;
            match copy.persist_noclobber(&path) {
                Ok(_) => {
                    self.new_copies.push(path);
                    return Ok(name);
                }
                Err(lost_race) if lost_race.error.kind() == ErrorKind::AlreadyExists => {}
                Err(failure) => return Err(failure.error),
            }
        }
    }

    /// `NAME.data`, then `NAME.1.data` and so on.
    fn next_weight_name(&mut self) -> String {
        let model_name = self.path.file_name().unwrap_or_default().to_string_lossy();
        self.names_tried += 1;
        match self.names_tried - 1 {
            0 => format!("{model_name}.data"),
            number => format!("{model_name}.{number}.data"),
        }
    }

    fn finish(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut out = BufWriter::new(self.temporary()?);
        write(&mut out)?;
        out.into_inner()?.persist(self.path)?;
        self.new_copies.clear();
        Ok(())
    }

    /// Opened here because `tempfile` itself would make it readable by its owner alone.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().make_in(&self.real_folder, |path| File::create_new(path))
    }
}

impl Drop for Destination<'_> {
    fn drop(&mut self) {
        for copy in &self.new_copies {
            // The error that stopped the write matters more than a copy that stays behind.
            let _ = fs::remove_file(copy);
        }
    }
}

/// Whether two paths name one file, which need not exist yet.
fn is_same(first: &Path, second: &Path) -> bool {
    let real = |path: &Path| {
        let in_real_folder = || {
            let folder = Path::new(".").join(path.parent()?).canonicalize().ok()?;
            Some(folder.join(path.file_name()?))
        };
        path.canonicalize().ok().or_else(in_real_folder)
    };
    real(first).is_some_and(|first| Some(first) == real(second))
}

fn has_same_contents(first: &Path, second: &Path) -> io::Result<bool> {
    if first.metadata()?.len() != second.metadata()?.len() {
        return Ok(false);
    }
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(1 << 20, file));
    let (mut first, mut second) = (open(first)?, open(second)?);
    loop {
        let (left, right) = (first.fill_buf()?, second.fill_buf()?);
        let common = left.len().min(right.len());
        if common == 0 || left[..common] != right[..common] {
            return Ok(left == right);
        }
        first.consume(common);
        second.consume(common);
    }
}
