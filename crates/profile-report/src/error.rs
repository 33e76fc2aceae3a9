//! Why a profile could not be read, written or drawn.

use std::io;
use std::path::PathBuf;

use ipu_executable::ExecutableError;

/// Why a profile could not be read, written or drawn.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// The path does not lead to one sound profile.
    #[error("cannot read a profile from {}: {fault}", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        fault: ReadFault,
    },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the system or SQLite reported.
        cause: io::Error,
    },
    /// The operation needs steps, and ipukit reads none from a Poplar profile.
    #[error(
        "this needs a profile made by ipukit; from Poplar's, only the target and the memory of \
         each tile are read"
    )]
    NoPlan,
}

/// What is wrong with a file or folder that should hold a profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadFault {
    /// The system could not open or read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The folder holds no profile.
    #[error("the folder holds no profile.pop; a profiled run writes one")]
    NotFound,
    /// The folder holds more than one profile.
    #[error("the folder holds several, such as {first:?} and {second:?}; name one of them")]
    Ambiguous {
        /// One of the profiles.
        first: PathBuf,
        /// Another.
        second: PathBuf,
    },
    /// The file is of some other kind.
    #[error(
        "it is not a profile; give a profile.pop from ipukit or Poplar, its folder, or an \
         executable saved by ipukit"
    )]
    NotAProfile,
    /// The file is an executable of ipukit's that cannot be loaded.
    #[error(transparent)]
    Executable(Box<ExecutableError>),
    /// A later release of ipukit wrote the file.
    #[error("it has format version {found}, but this release reads up to {newest}; update ipukit")]
    NewerFormat {
        /// The file's version.
        found: u32,
        /// The newest version that this release reads.
        newest: u32,
    },
    /// Poplar wrote the file without its graph profile, or was stopped early.
    #[error(
        "Poplar recorded no tile memory in it; compile with autoReport.outputGraphProfile set to \
         \"true\" and let the program finish"
    )]
    NoTileMemory,
    /// The file is cut short, altered or contradicts itself.
    #[error("it is damaged ({reason}); profile the model again")]
    Damaged {
        /// What gave the damage away. It holds no control characters.
        reason: String,
    },
    /// The file is beyond one of the documented limits.
    #[error("it holds more than {limit} {what}, which is the limit")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The most that is read.
        limit: usize,
    },
}

impl ReadFault {
    /// SQLite's messages quote the file, so the reason is made safe for a terminal.
    pub(crate) fn damaged(reason: impl ToString) -> Self {
        Self::Damaged {
            reason: crate::render::printable(&reason.to_string(), 200),
        }
    }
}
