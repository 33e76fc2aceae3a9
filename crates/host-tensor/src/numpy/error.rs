//! What can go wrong with a NumPy file.

use std::io;
use std::path::PathBuf;

use crate::{TensorError, TensorType};

/// A NumPy file could not be read or written. Each message is complete, without a source chain.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NumpyError {
    /// Something went wrong with the file at `path`.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    InFile {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: Box<Self>,
    },
    /// Something went wrong with one array of an archive.
    #[error("array {name:?}: {cause}")]
    #[non_exhaustive]
    InArray {
        /// The array's name.
        name: String,
        /// What went wrong.
        cause: Box<Self>,
    },
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The array is too large.
    #[error(transparent)]
    Tensor(#[from] TensorError),
    /// The data does not start as an `.npy` file does.
    #[error("this is not an .npy file; save one array with numpy.save")]
    NotNpy,
    /// The data is a zip archive, and one array was wanted.
    #[error("this is an .npz archive, not an .npy file; save one of its arrays with numpy.save")]
    NpzForNpy,
    /// The data is one array, and named arrays were wanted.
    #[error("this is an .npy file, whose array has no name; use numpy.savez(path, name=array)")]
    NpyForNpz,
    /// The data is not a readable zip archive.
    #[error("this is not a readable .npz archive ({0}); save it with numpy.savez")]
    BadArchive(String),
    /// The header of an array cannot be understood.
    #[error("the .npy header is damaged or unsupported: {0}")]
    BadHeader(String),
    /// The elements are not plain numbers.
    #[error("NumPy dtype {0:?} is not supported; save plain numbers or booleans, using astype")]
    UnsupportedDtype(String),
    /// There is less data than the header says.
    #[error(
        "the header says {tensor_type}, which takes {} bytes, but only {found_bytes} follow; the file is cut short",
        tensor_type.byte_len()
    )]
    #[non_exhaustive]
    Truncated {
        /// What the header describes.
        tensor_type: TensorType,
        /// The bytes after the header.
        found_bytes: u64,
    },
    /// There is more data than the header says.
    #[error(
        "more data follows the {0} array that the header describes; save one array to each file"
    )]
    TrailingData(TensorType),
    /// The archive expands implausibly.
    #[error(
        "the archive expands to {expanded_bytes} bytes, over the limit of {limit_bytes} for its size; \
         if that is intended, save it uncompressed with numpy.savez"
    )]
    #[non_exhaustive]
    ExpandsTooMuch {
        /// The total size of the members.
        expanded_bytes: u64,
        /// The most that an archive of this size may hold.
        limit_bytes: u64,
    },
    /// Two members of the archive stand for one name.
    #[error("the archive has two arrays of the same name; save it again with numpy.savez")]
    DuplicateName,
    /// A name cannot be stored so that NumPy reads it back.
    #[error("an array's name must be under 65,000 bytes and have no NUL character")]
    UnstorableName,
}
