//! Keys: a hash over everything that shapes a result.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blake3::{Hash, Hasher};

use crate::{CacheError, EngineOptions};

/// Names one entry. It displays as 64 hexadecimal digits.
#[derive(Clone, Debug)]
pub struct Key {
    pub(crate) hash: Hash,
    sources: Vec<Source>,
}

impl Key {
    /// Starts a key.
    pub fn builder() -> KeyBuilder {
        KeyBuilder {
            hasher: Hasher::new_derive_key("ipukit profile-cache key 1"),
            sources: Vec::new(),
        }
    }

    /// A compiler reads its files after they were hashed. If one was rewritten in between, storing
    /// the result would serve the new model to whoever asks for the old one.
    pub(crate) fn check_sources_unchanged(&self) -> Result<(), CacheError> {
        let changed = self.sources.iter().find(|source| {
            !fs::metadata(&source.path).is_ok_and(|now| Stamp::of(&now) == source.stamp)
        });
        match changed {
            Some(Source { path, .. }) => Err(CacheError::SourceChanged { path: path.clone() }),
            None => Ok(()),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Key {}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hash.fmt(f)
    }
}

/// Gathers the parts of a [`Key`]. Their names, values and order all count.
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyBuilder {
    hasher: Hasher,
    sources: Vec<Source>,
}

impl KeyBuilder {
    /// Adds a named value.
    pub fn field(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.hashed_field(name, blake3::hash(value.as_ref()))
    }

    /// Adds a file by its content; its path and times do not count.
    ///
    /// Nothing is stored under the key once the file has changed.
    pub fn file(mut self, name: &str, path: impl AsRef<Path>) -> Result<Self, CacheError> {
        let path = path.as_ref();
        let _span = tracing::info_span!("hash", ?path).entered();
        let (stamp, content) = hash_file(path).map_err(CacheError::io("read", path))?;
        let path = std::path::absolute(path).map_err(CacheError::io("locate", path))?;
        self.sources.push(Source { path, stamp });
        Ok(self.hashed_field(name, content))
    }

    /// Adds every engine option but `autoReport.*`, so that asking for a profile, or moving the
    /// report folder, finds the same entry.
    ///
    /// If your compiler instruments the executable for an execution profile, add
    /// [`ProfileCacher::wants_execution_profile`](crate::ProfileCacher::wants_execution_profile)
    /// as a field too.
    pub fn engine_options(self, options: &EngineOptions) -> Self {
        options
            .iter()
            .filter(|(name, _)| !name.starts_with("autoReport."))
            .fold(self, |key, (name, value)| {
                key.field(&format!("engine option {name}"), value)
            })
    }

    /// The finished key.
    pub fn finish(self) -> Key {
        Key {
            hash: self.hasher.finalize(),
            sources: self.sources,
        }
    }

    /// Both halves have a fixed length, so no two lists of fields feed the hasher the same bytes.
    fn hashed_field(mut self, name: &str, value: Hash) -> Self {
        self.hasher.update(blake3::hash(name.as_bytes()).as_bytes());
        self.hasher.update(value.as_bytes());
        self
    }
}

fn hash_file(path: &Path) -> std::io::Result<(Stamp, Hash)> {
    let file = File::open(path)?;
    let stamp = Stamp::of(&file.metadata()?);
    Ok((stamp, Hasher::new().update_reader(file)?.finalize()))
}

/// A file that went into a key, as it was just before it was read.
#[derive(Clone, Debug)]
struct Source {
    path: PathBuf,
    stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq)]
struct Stamp {
    size_bytes: u64,
    modified: Option<SystemTime>,
    /// The inode and its change time, which reveal a copy that keeps the modification time.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size_bytes: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
