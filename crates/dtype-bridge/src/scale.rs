//! The power-of-two scale that a tensor of narrow floats carries.

use std::fmt;
use std::str::FromStr;

use crate::Format;

/// A scale `s` in `-32..=31`. As in Poplar, a code `q` stands for `q * 2^s`. The default is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Log2Scale(i32);

/// A scale that is not a whole number in range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a log2 scale is a whole number from {min} to {max}, not {0:?}", min = Log2Scale::MIN, max = Log2Scale::MAX)]
pub struct ScaleError(String);

impl Log2Scale {
    /// The smallest scale, -32.
    pub const MIN: Self = Self(-32);
    /// The largest scale, 31.
    pub const MAX: Self = Self(31);

    /// The scale `2^exponent`.
    pub fn new(exponent: i32) -> Result<Self, ScaleError> {
        if (Self::MIN.0..=Self::MAX.0).contains(&exponent) {
            Ok(Self(exponent))
        } else {
            Err(ScaleError(exponent.to_string()))
        }
    }

    /// The smallest scale at which `F` holds the largest finite magnitude in `values`.
    ///
    /// Nothing then overflows, however it is rounded, and as little as possible underflows. The
    /// answer is 0 if there is no finite value but zero, and [`MAX`](Self::MAX) if no scale fits.
    pub fn best_for<F: Format>(values: &[f32]) -> Self {
        // Magnitudes are ordered as their bits are, and an integer maximum vectorises.
        let finite_bits = |value: &f32| {
            if value.is_finite() {
                value.abs().to_bits()
            } else {
                0
            }
        };
        let largest = f32::from_bits(values.iter().map(finite_bits).fold(0, u32::max));
        if largest == 0.0 {
            return Self::default();
        }
        (Self::MIN.0..Self::MAX.0)
            .find(|&exponent| {
                f64::from(largest) <= f64::from(F::MAX) * f64::from(power_of_two(exponent))
            })
            .map_or(Self::MAX, Self)
    }

    /// The exponent `s`.
    pub fn get(self) -> i32 {
        self.0
    }
}

/// `2^exponent`, exactly, for exponents in `f32`'s normal range.
pub(crate) fn power_of_two(exponent: i32) -> f32 {
    use crate::format::{F32_BIAS, F32_MANTISSA_BITS};
    f32::from_bits(((exponent + F32_BIAS) << F32_MANTISSA_BITS) as u32)
}

impl fmt::Display for Log2Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Log2Scale {
    type Err = ScaleError;

    fn from_str(text: &str) -> Result<Self, ScaleError> {
        Self::new(text.parse().map_err(|_| ScaleError(text.to_owned()))?)
    }
}
