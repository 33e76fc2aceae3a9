//! Reads and writes the elements of little-endian tensors, whatever their alignment.
//!
//! [`Elements`] and [`Writer`] handle every type through `f64` and `i128`, which keeps kernels
//! short. Hot `float32` loops use [`Lane`] instead, which vectorises.

use bytes::Bytes;
use dtype_bridge::{DataType, Overflow};
use host_tensor::TensorType;

use super::types::width;
use super::{Result, require, unsupported};

/// The bytes of one `float32`.
pub(super) type Lane = [u8; 4];

pub(super) fn lanes(bytes: &[u8]) -> &[Lane] {
    bytes.as_chunks().0
}

#[inline]
pub(super) fn lane_value(lane: &Lane) -> f32 {
    f32::from_le_bytes(*lane)
}

pub(super) fn lane_bytes(lanes: Vec<Lane>) -> Bytes {
    lanes.into_flattened().into()
}

/// An empty vector with room for `count` items, or an error where `Vec` would abort.
pub(super) fn buffer<T>(count: usize) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(count).map_err(|_| {
        let bytes = count.saturating_mul(size_of::<T>());
        unsupported!("the host has no memory left for {bytes} bytes")
    })?;
    Ok(buffer)
}

/// Collects `count` items through [`buffer`].
pub(super) fn collect<T>(count: usize, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = buffer(count)?;
    buffer.extend(items);
    Ok(buffer)
}

pub(super) fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = buffer(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// Refuses the types that only `Cast` and the ops that move data take.
pub(super) fn check_computable(data_type: DataType) -> Result<()> {
    require!(
        !data_type.is_float() || width(data_type) > 1,
        "it cannot compute in {data_type}"
    );
    Ok(())
}

/// The elements of one tensor.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    data_type: DataType,
    bytes: &'a [u8],
}

impl<'a> Elements<'a> {
    pub(super) fn new(data_type: DataType, bytes: &'a [u8]) -> Self {
        Self { data_type, bytes }
    }

    pub(super) fn len(self) -> usize {
        self.bytes.len() / width(self.data_type)
    }

    #[inline]
    fn raw<const N: usize>(self, index: usize) -> [u8; N] {
        self.bytes.as_chunks().0[index]
    }

    /// An element, with a float rounded toward zero.
    #[inline]
    pub(super) fn int(self, index: usize) -> i128 {
        match self.data_type {
            DataType::Bool => (self.bytes[index] != 0).into(),
            DataType::Uint8 => self.bytes[index].into(),
            DataType::Int8 => i8::from_le_bytes(self.raw(index)).into(),
            DataType::Uint16 => u16::from_le_bytes(self.raw(index)).into(),
            DataType::Int16 => i16::from_le_bytes(self.raw(index)).into(),
            DataType::Uint32 => u32::from_le_bytes(self.raw(index)).into(),
            DataType::Int32 => i32::from_le_bytes(self.raw(index)).into(),
            DataType::Uint64 => u64::from_le_bytes(self.raw(index)).into(),
            DataType::Int64 => i64::from_le_bytes(self.raw(index)).into(),
            _ => self.float(index) as i128,
        }
    }

    #[inline]
    pub(super) fn float(self, index: usize) -> f64 {
        match self.data_type {
            DataType::Float32 => f32::from_le_bytes(self.raw(index)).into(),
            DataType::Float64 => f64::from_le_bytes(self.raw(index)),
            narrow if narrow.is_float() => {
                let bytes = &self.bytes[index * width(narrow)..][..width(narrow)];
                super::precision::widen_one(narrow, bytes).into()
            }
            _ => self.int(index) as f64,
        }
    }

    /// An element as an index or a size. One beyond `i64` saturates, so it stays out of range.
    #[inline]
    pub(super) fn index(self, index: usize) -> i64 {
        self.int(index).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub(super) fn indices(self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(move |index| self.index(index))
    }

    pub(super) fn floats(self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(move |index| self.float(index))
    }
}

/// Appends elements to a tensor, converting them as `Cast` does.
pub(super) struct Writer {
    data_type: DataType,
    /// Floats narrower than `float32` are held as that until [`Writer::finish`].
    bytes: Vec<u8>,
}

impl Writer {
    pub(super) fn new(ty: &TensorType) -> Result<Self> {
        let data_type = ty.data_type();
        let least_width = if data_type.is_float() { 4 } else { 1 };
        let bytes = buffer(ty.element_count() * width(data_type).max(least_width))?;
        Ok(Self { data_type, bytes })
    }

    /// An integer that does not fit wraps around.
    #[inline]
    pub(super) fn push_int(&mut self, value: i128) {
        match self.data_type {
            DataType::Bool => self.bytes.push((value != 0).into()),
            DataType::Int8 | DataType::Uint8 => self.bytes.push(value as u8),
            DataType::Int16 | DataType::Uint16 => self.bytes.extend((value as u16).to_le_bytes()),
            DataType::Int32 | DataType::Uint32 => self.bytes.extend((value as u32).to_le_bytes()),
            DataType::Int64 | DataType::Uint64 => self.bytes.extend((value as u64).to_le_bytes()),
            DataType::Float64 => self.bytes.extend((value as f64).to_le_bytes()),
            _ => self.bytes.extend((value as f32).to_le_bytes()),
        }
    }

    #[inline]
    pub(super) fn push_float(&mut self, value: f64) {
        match self.data_type {
            DataType::Float64 => self.bytes.extend(value.to_le_bytes()),
            DataType::Bool => self.bytes.push((value != 0.0).into()),
            float if float.is_float() => self.bytes.extend((value as f32).to_le_bytes()),
            _ => self.push_int(value as i128),
        }
    }

    pub(super) fn finish(self) -> Result<Bytes> {
        if self.data_type.is_float() && width(self.data_type) < 4 {
            return super::precision::narrow(self.data_type, &self.bytes, Overflow::Saturate);
        }
        Ok(self.bytes.into())
    }

    /// A whole tensor from its elements.
    pub(super) fn floats(ty: &TensorType, values: impl IntoIterator<Item = f64>) -> Result<Bytes> {
        let mut writer = Self::new(ty)?;
        values.into_iter().for_each(|v| writer.push_float(v));
        writer.finish()
    }

    /// A whole tensor from its elements.
    pub(super) fn ints(ty: &TensorType, values: impl IntoIterator<Item = i128>) -> Result<Bytes> {
        let mut writer = Self::new(ty)?;
        values.into_iter().for_each(|v| writer.push_int(v));
        writer.finish()
    }
}
