//! A type and the bytes that it describes.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use dtype_bridge::DataType;

use crate::element::sealed::LittleEndian;
use crate::{Element, TensorError, TensorType};

/// Tensors by name: the inputs or outputs of a model, or the contents of an `.npz` file.
pub type NamedTensors = BTreeMap<String, Tensor>;

/// An immutable tensor: little-endian, row-major and cheap to clone.
///
/// `==` compares types and bits; [`compare`](crate::compare) measures how far apart values are.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    tensor_type: TensorType,
    bytes: Bytes,
}

impl Tensor {
    /// Wraps `bytes`, which must be as long as `tensor_type` says, without copying them.
    pub fn new(tensor_type: TensorType, bytes: impl Into<Bytes>) -> Result<Self, TensorError> {
        let bytes = bytes.into();
        if bytes.len() != tensor_type.byte_len() {
            return Err(TensorError::WrongLength {
                tensor_type,
                found_bytes: bytes.len(),
            });
        }
        Ok(Self { tensor_type, bytes })
    }

    /// Copies `values`, which must fill `shape` exactly.
    pub fn from_slice<T: Element>(
        shape: impl Into<Vec<usize>>,
        values: &[T],
    ) -> Result<Self, TensorError> {
        Self::new(TensorType::new(T::DATA_TYPE, shape)?, T::to_bytes(values))
    }

    /// The element type and shape.
    pub fn tensor_type(&self) -> &TensorType {
        &self.tensor_type
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.tensor_type.data_type()
    }

    /// The length of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.tensor_type.shape()
    }

    /// The elements' bytes, at no particular alignment.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Copies the elements out. `T` must be their type exactly.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, TensorError> {
        if self.data_type() != T::DATA_TYPE {
            return Err(TensorError::WrongDataType {
                wanted: T::DATA_TYPE,
                found: self.data_type(),
            });
        }
        Ok(T::from_bytes(&self.bytes).collect())
    }

    /// The elements of a tensor of any type, as numbers.
    ///
    /// Integers beyond 2^53 are rounded, and a complex element gives two numbers.
    pub fn to_f64s(&self) -> Vec<f64> {
        let bytes = &self.bytes[..];
        let widen = |values: Vec<f32>| values.into_iter().map(f64::from).collect();
        let codes = || u16::from_bytes(bytes).collect::<Vec<_>>();
        match self.data_type() {
            DataType::Float64 | DataType::Complex128 => f64::from_bytes(bytes).collect(),
            DataType::Float32 | DataType::Complex64 => {
                f32::from_bytes(bytes).map(f64::from).collect()
            }
            DataType::Float16 => widen(dtype_bridge::f16_to_f32(&codes())),
            DataType::Bfloat16 => widen(dtype_bridge::bf16_to_f32(&codes())),
            DataType::Int8 => i8::from_bytes(bytes).map(f64::from).collect(),
            DataType::Int16 => i16::from_bytes(bytes).map(f64::from).collect(),
            DataType::Int32 => i32::from_bytes(bytes).map(f64::from).collect(),
            DataType::Int64 => i64::from_bytes(bytes).map(|value| value as f64).collect(),
            DataType::Uint16 => u16::from_bytes(bytes).map(f64::from).collect(),
            DataType::Uint32 => u32::from_bytes(bytes).map(f64::from).collect(),
            DataType::Uint64 => u64::from_bytes(bytes).map(|value| value as f64).collect(),
            _ => u8::from_bytes(bytes).map(f64::from).collect(),
        }
    }
}

/// Prints the type only, as the data can run to gigabytes.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.tensor_type)
    }
}
