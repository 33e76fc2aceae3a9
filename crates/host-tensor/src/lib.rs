//! Typed tensors in host memory, and the .npy and .npz files that hold them.

mod element;
mod error;
mod tensor;
mod tensor_type;

pub use bytes::Bytes;
pub use dtype_bridge::DataType;
pub use element::Element;
pub use error::TensorError;
pub use tensor::{NamedTensors, Tensor};
pub use tensor_type::TensorType;
