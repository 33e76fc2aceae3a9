//! Why a session's work failed.

use device_core::DeviceError;
use dtype_bridge::DataType;
use graph_compiler::CompileError;
use host_tensor::TensorError;
use ipu_executable::ExecutableError;
use onnx_graph::LoadError;
use profile_cache::{CacheError, OptionsError};
use profile_report::ProfileError;

/// Why a [`Session`](crate::Session) could not do its work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model's file is missing, damaged or not ONNX.
    #[error(transparent)]
    Model(#[from] LoadError),
    /// The model cannot be planned, or its plan cannot become an executable.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// An executable cannot be read, written or used on this device.
    #[error(transparent)]
    Executable(#[from] ExecutableError),
    /// There is no device, or the device failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// An input's values do not fit the type that the model takes.
    #[error("input {name:?} cannot be converted to {to}, which the model takes")]
    InputConversion {
        /// The input's name.
        name: String,
        /// The type that the model takes.
        to: DataType,
        /// The first value that does not fit.
        source: TensorError,
    },
    /// There is not enough host memory for a random input.
    #[error(transparent)]
    Tensor(#[from] TensorError),
    /// The engine options are invalid.
    #[error(transparent)]
    EngineOptions(#[from] OptionsError),
    /// A weight file cannot be hashed, or the report folder cannot be used.
    #[error(transparent)]
    Cache(#[from] CacheError),
    /// A profile cannot be made.
    #[error(transparent)]
    Profile(#[from] ProfileError),
    /// There is nowhere to make a profile.
    #[error("cannot create a temporary folder; set TMPDIR to a writable one")]
    TemporaryFolder(#[source] std::io::Error),
}
