//! Measuring how far a tensor is from what was expected.

use crate::convert::storage_type;
use crate::{DataType, Tensor, TensorError};

/// How far one tensor is from another.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The largest difference, as a fraction of the largest finite expected magnitude (or of 1, if
    /// that is zero). Never NaN.
    ///
    /// It is infinite if integers differ at all, or if a NaN or infinity is not matched.
    pub relative_error: f64,
    /// The first of the elements that differ most, if any differ.
    pub worst: Option<Difference>,
}

/// An element that is not what was expected.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// Its position in [`Tensor::to_f64s`].
    pub index: usize,
    /// The expected value.
    pub expected: f64,
    /// The actual value.
    pub actual: f64,
}

/// Compares the values of two tensors, whose element types may differ.
///
/// Integers and booleans must match exactly. A NaN matches only a NaN. An expected `uint16` or
/// `uint8` tensor is taken as bit patterns when the actual one is bfloat16 or FP8, as in
/// [`Tensor::convert_to`].
///
/// # Errors
///
/// [`TensorError::NotComparable`] if the shapes differ, or only one tensor is complex.
pub fn compare(expected: &Tensor, actual: &Tensor) -> Result<Comparison, TensorError> {
    if expected.shape() != actual.shape() || is_complex(expected) != is_complex(actual) {
        return Err(TensorError::NotComparable {
            expected: expected.tensor_type().clone(),
            actual: actual.tensor_type().clone(),
        });
    }
    let expected = if expected.data_type() == storage_type(actual.data_type()) {
        expected.reinterpret(actual.data_type())?
    } else {
        expected.clone()
    };
    Ok(match (expected.integers(), actual.integers()) {
        (Some(expected), Some(actual)) => compare_integers(expected.zip(actual)),
        _ => compare_floats(&expected, actual),
    })
}

fn is_complex(tensor: &Tensor) -> bool {
    matches!(
        tensor.data_type(),
        DataType::Complex64 | DataType::Complex128
    )
}

fn compare_integers(pairs: impl Iterator<Item = (i128, i128)>) -> Comparison {
    let worst = pairs
        .enumerate()
        .filter(|(_, (expected, actual))| expected != actual)
        .min_by_key(|(_, (expected, actual))| -(expected - actual).abs())
        .map(|(index, (expected, actual))| Difference {
            index,
            expected: expected as f64,
            actual: actual as f64,
        });
    let relative_error = if worst.is_some() { f64::INFINITY } else { 0.0 };
    Comparison {
        relative_error,
        worst,
    }
}

fn compare_floats(expected: &Tensor, actual: &Tensor) -> Comparison {
    let finite = expected.iter_f64s().filter(|value| value.is_finite());
    let largest = finite.fold(0.0, |largest, value| value.abs().max(largest));
    let unit = if largest > 0.0 { largest } else { 1.0 };
    let mut comparison = Comparison::default();
    for (index, (expected, actual)) in expected.iter_f64s().zip(actual.iter_f64s()).enumerate() {
        let relative_error = distance(expected, actual) / unit;
        if relative_error > comparison.relative_error {
            let worst = Some(Difference {
                index,
                expected,
                actual,
            });
            comparison = Comparison {
                relative_error,
                worst,
            };
        }
    }
    comparison
}

fn distance(expected: f64, actual: f64) -> f64 {
    if expected == actual || (expected.is_nan() && actual.is_nan()) {
        0.0
    } else if expected.is_finite() && actual.is_finite() {
        (expected - actual).abs()
    } else {
        f64::INFINITY
    }
}
