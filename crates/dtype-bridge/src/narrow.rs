//! Checked narrowing of the 64-bit types, which the IPU lacks.

use std::fmt::Debug;

use crate::DataType;

/// The first element that is out of the narrower type's range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("element {index} is {value}, which does not fit {to}")]
#[non_exhaustive]
pub struct NarrowError {
    /// The element's position in the slice.
    pub index: usize,
    /// The element, as text.
    pub value: String,
    /// The narrower type.
    pub to: DataType,
}

/// Narrows to `i32`, or reports the first value that does not fit.
pub fn narrow_i64(values: &[i64]) -> Result<Vec<i32>, NarrowError> {
    check(values, DataType::Int32, |value| {
        i32::try_from(value).is_ok()
    })?;
    Ok(values.iter().map(|&value| value as i32).collect())
}

/// Narrows to `u32`, or reports the first value that does not fit.
pub fn narrow_u64(values: &[u64]) -> Result<Vec<u32>, NarrowError> {
    check(values, DataType::Uint32, |value| {
        u32::try_from(value).is_ok()
    })?;
    Ok(values.iter().map(|&value| value as u32).collect())
}

/// Rounds to the nearest `f32`, or reports the first finite value that would become infinite.
///
/// NaNs and infinities carry over, and values too small for `f32` round to zero.
pub fn narrow_f64(values: &[f64]) -> Result<Vec<f32>, NarrowError> {
    check(values, DataType::Float32, |value| {
        (value as f32).is_finite() == value.is_finite()
    })?;
    Ok(values.iter().map(|&value| value as f32).collect())
}

fn check<T: Copy + Debug>(
    values: &[T],
    to: DataType,
    fits: impl Fn(T) -> bool,
) -> Result<(), NarrowError> {
    match values.iter().position(|&value| !fits(value)) {
        Some(index) => Err(NarrowError {
            index,
            value: format!("{:?}", values[index]),
            to,
        }),
        None => Ok(()),
    }
}
