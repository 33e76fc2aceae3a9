//! Why an executable cannot be built, saved, loaded or used.

use std::io;
use std::path::PathBuf;

use device_core::Target;

/// Why an executable cannot be built, saved, loaded or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExecutableError {
    /// The file could not be read or written.
    #[error("cannot {action} the executable {path:?}")]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The bytes do not start with ipukit's magic number. The vendor's formats are not
    /// published, so they cannot be told apart from other files.
    #[error(
        "this is not an ipukit executable; a bare Poplar or PopEF executable cannot be loaded, so \
         compile the ONNX model with ipukit"
    )]
    NotIpukit,
    /// A later release wrote the file.
    #[error(
        "the executable has format version {version}, which is newer than version {supported} \
         that this release reads; upgrade ipukit or compile the model again"
    )]
    Newer {
        /// The file's version.
        version: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
    /// The end is missing.
    #[error(
        "the executable is truncated: it has {actual_bytes} bytes of at least {expected_bytes}; \
         copy it again or compile the model again"
    )]
    Truncated {
        /// The length that the bytes present call for.
        expected_bytes: u64,
        /// The length found.
        actual_bytes: u64,
    },
    /// Some bytes differ from those written.
    #[error(
        "the executable was altered or is corrupt: {reason}; copy it again or compile the model \
         again"
    )]
    Altered {
        /// Which bytes.
        reason: String,
    },
    /// The checksums are right, but the content breaks a rule of the format.
    #[error("the executable is invalid: {reason}")]
    Invalid {
        /// The rule, and what breaks it.
        reason: String,
    },
    /// The executable is for another chip, or another number of its tiles.
    #[error(
        "the executable was built for the target {built_for}, but the device is {device}; use a \
         matching device or compile the model again"
    )]
    WrongTarget {
        /// The executable's target.
        built_for: Target,
        /// The device's target.
        device: Target,
    },
    /// The executable is for the same chip, but another number of them.
    #[error(
        "the executable was built for {built_for} IPU(s), but the device has {device}; ask for \
         {built_for} or compile the model again"
    )]
    WrongIpuCount {
        /// The executable's count.
        built_for: u32,
        /// The device's count.
        device: u32,
    },
    /// The data supplied for a weight does not match its type.
    #[error("weight {name:?} takes {expected_bytes} bytes, but {actual_bytes} were supplied")]
    WrongWeightSize {
        /// The weight.
        name: String,
        /// The size of its type.
        expected_bytes: usize,
        /// The size of the data.
        actual_bytes: usize,
    },
    /// The host has no room for the image.
    #[error("the host cannot allocate {bytes} bytes for the executable")]
    OutOfMemory {
        /// The size of the image.
        bytes: u64,
    },
}

impl ExecutableError {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::Invalid {
            reason: reason.to_string(),
        }
    }
}
