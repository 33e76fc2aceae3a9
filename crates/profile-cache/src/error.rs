//! What can go wrong with a cache, an entry or the engine options.

use std::io;
use std::path::{Path, PathBuf};

/// A failure to read or write a cache, a keyed file or a report folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CacheError {
    /// The operating system refused an operation.
    #[error("cannot {action} {path:?}")]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or folder it was tried on.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A link was found where following it could lead outside the cache or the report folder.
    #[error("{path:?} is a symbolic link, which is never followed here; remove it")]
    Symlink {
        /// The link.
        path: PathBuf,
    },
    /// The report folder holds no profile.
    #[error(
        "there is no profile.pop in or below {report_dir:?}; check that autoReport.directory \
         and the engine name are those that the compiler used"
    )]
    ProfileNotFound {
        /// The folder that was searched.
        report_dir: PathBuf,
    },
    /// The profile's files are too large to cache.
    #[error("the profile in {report_dir:?} takes {size_bytes} bytes; the limit is {limit_bytes}")]
    ProfileTooLarge {
        /// The folder that holds the profile.
        report_dir: PathBuf,
        /// The size of its files together.
        size_bytes: u64,
        /// The most that an entry holds.
        limit_bytes: u64,
    },
    /// A path inside the report folder would not mean the same on every system.
    #[error("the report path {path:?} cannot be cached; use UTF-8 names without backslashes")]
    UnportablePath {
        /// The path, relative to the report folder.
        path: PathBuf,
    },
    /// A keyed file changed, so the result may not belong to the key.
    #[error("{path:?} changed after the cache key was made from it")]
    SourceChanged {
        /// The file.
        path: PathBuf,
    },
    /// The cache has only read-only folders.
    #[error("the cache has no writable folder")]
    ReadOnly,
}

impl CacheError {
    /// For `map_err`: adds the action and the path to an I/O error.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.to_owned(),
            source,
        }
    }

    /// The message with its cause, for a log line.
    pub(crate) fn with_cause(&self) -> String {
        match self {
            Self::Io { source, .. } => format!("{self}: {source}"),
            _ => self.to_string(),
        }
    }
}

/// Why an entry cannot be used. Lookups treat every kind as a miss.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The file is shorter or longer than it was written.
    #[error("it has {actual_bytes} bytes where {expected_bytes} are expected")]
    WrongLength {
        /// The length that the header calls for.
        expected_bytes: u64,
        /// The file's length.
        actual_bytes: u64,
    },
    /// Some bytes differ from those written.
    #[error("its {part} does not match its checksum")]
    Altered {
        /// `manifest`, `executable`, `profile` or `debug information`.
        part: &'static str,
    },
    /// The file does not follow the entry format.
    #[error("it is not a cache entry: {reason}")]
    Malformed {
        /// The rule that it breaks.
        reason: String,
    },
    /// The file was stored under another key and then renamed.
    #[error("it belongs to another key")]
    WrongKey,
    /// The file could not be read. It may be sound, so pruning does not count it as damaged.
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// Engine options or an engine name that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OptionsError {
    /// The text is not a flat JSON object.
    #[error(r#"{origin} must be a JSON object such as {{"autoReport.all": "true"}}: {reason}"#)]
    NotAnObject {
        /// Where the text came from.
        origin: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// A switch is neither on nor off.
    #[error(r#"the engine option {option} is {value:?}; use "true" or "false""#)]
    NotABoolean {
        /// The option's name.
        option: &'static str,
        /// Its value.
        value: String,
    },
    /// The engine name would lead out of `autoReport.directory`.
    #[error("the engine name {name:?} is not a plain folder name; remove any `..` or leading `/`")]
    UnsafeEngineName {
        /// The name.
        name: String,
    },
}
