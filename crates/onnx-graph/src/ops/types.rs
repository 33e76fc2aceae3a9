//! Checked tensor types and the shape rules that many ops share.

use std::fmt::Display;

use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::{Result, ensure, invalid, require, unsupported};
use crate::limits::{MAX_RANK, MAX_TENSOR_BYTES};

/// The element type with this ONNX code, if kernels can hold it.
pub(crate) fn element_type(code: i32) -> Result<DataType> {
    let data_type = DataType::from_onnx_code(code)
        .map_err(|_| unsupported!("the ONNX element type {code} is not supported"))?;
    check_element_type(data_type)?;
    Ok(data_type)
}

fn check_element_type(data_type: DataType) -> Result<()> {
    require!(
        data_type.is_float() || data_type.is_integer() || data_type == DataType::Bool,
        "the element type {data_type} is not supported"
    );
    Ok(())
}

/// The bytes in one element of a type that passed [`element_type`].
pub(crate) fn width(data_type: DataType) -> usize {
    data_type.size_bytes().unwrap_or(1)
}

/// The lowest and highest value of an integer type, or of `bool`.
pub(super) fn int_range(data_type: DataType) -> (i128, i128) {
    use DataType::{Bool, Int8, Int16, Int32, Int64};
    let count = 1_i128 << (8 * width(data_type));
    match data_type {
        Bool => (0, 1),
        Int8 | Int16 | Int32 | Int64 => (-count / 2, count / 2 - 1),
        _ => (0, count - 1),
    }
}

/// A type within the limits. Every product of its dimensions then fits an `isize` many times over,
/// even if one of them is zero, which is why kernels can do plain arithmetic on them.
pub(crate) fn tensor_type(data_type: DataType, shape: impl Into<Vec<usize>>) -> Result<TensorType> {
    let shape = shape.into();
    check_element_type(data_type)?;
    require!(
        shape.len() <= MAX_RANK,
        "a tensor has {} axes and the limit is {MAX_RANK}",
        shape.len()
    );
    let grow = |bytes: u64, &size: &usize| bytes.saturating_mul(size.max(1) as u64);
    require!(
        shape.iter().fold(width(data_type) as u64, grow) <= MAX_TENSOR_BYTES,
        "{data_type}{shape:?} exceeds the limit of {} TiB for one tensor",
        MAX_TENSOR_BYTES >> 40
    );
    TensorType::new(data_type, shape).map_err(|error| unsupported!("{error}"))
}

pub(crate) fn onnx_tensor_type(code: i32, dims: &[i64]) -> Result<TensorType> {
    tensor_type(element_type(code)?, sizes(dims, "the shape")?)
}

/// `values`, none of which may be negative.
pub(super) fn sizes(values: &[i64], what: &str) -> Result<Vec<usize>> {
    let size = |&value| usize::try_from(value).map_err(|_| invalid!("{what} holds {value}"));
    values.iter().map(size).collect()
}

pub(crate) fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

/// Resolves a position that may count from the end.
pub(super) fn position(index: i64, length: usize) -> Option<usize> {
    let shifted = index + if index < 0 { length as i64 } else { 0 };
    usize::try_from(shifted).ok().filter(|&at| at < length)
}

pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| invalid!("axis {axis} is out of range for {rank} axes"))
}

/// Resolves axes that must all differ.
pub(super) fn axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &given in axes {
        let axis = axis(given, rank)?;
        ensure!(!resolved.contains(&axis), "axis {given} is repeated");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// The elements before, along and after `axis`.
pub(super) fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    let product = |sizes: &[usize]| sizes.iter().product();
    (
        product(&shape[..axis]),
        shape[axis],
        product(&shape[axis + 1..]),
    )
}

/// The shape that NumPy's rules broadcast two shapes to.
pub(super) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        }
        ensure!(
            other == *size || other == 1,
            "the shapes {a:?} and {b:?} do not broadcast"
        );
    }
    Ok(shape)
}

pub(super) fn check_broadcasts_to(shape: &[usize], target: &[usize]) -> Result<()> {
    ensure!(
        broadcast(shape, target)? == target,
        "the shape {shape:?} does not broadcast to {target:?}"
    );
    Ok(())
}

/// The items, separated by commas.
pub(crate) fn list(items: &[impl Display]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    items.join(", ")
}
