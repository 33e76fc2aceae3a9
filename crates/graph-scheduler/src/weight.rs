//! What an alloc costs, and exact totals of such costs.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Serialize, Serializer};

/// The number of levels in a [`Weight`].
pub const LEVELS: usize = 7;

/// The level of a [`Weight`] that counts bytes. Lower levels outrank it; higher ones break ties.
pub const BYTES_LEVEL: usize = 3;

const TWO_TO_THE_64: f64 = (1_u128 << 64) as f64;

/// The cost of keeping an alloc live for one step: seven levels, compared in order.
///
/// Values may be fractional or negative. They are doubles, so whole numbers are exact up to 2^53.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight([f64; LEVELS]);

impl Weight {
    /// A weight with all seven levels given, the most important first.
    pub const fn new(levels: [f64; LEVELS]) -> Self {
        Self(levels)
    }

    /// A weight of plain memory.
    pub const fn bytes(bytes: u64) -> Self {
        Self::at_level(BYTES_LEVEL, bytes as f64)
    }

    /// A weight that is zero at every level but one.
    ///
    /// # Panics
    ///
    /// If `level` is not below [`LEVELS`].
    pub const fn at_level(level: usize, value: f64) -> Self {
        let mut levels = [0.0; LEVELS];
        levels[level] = value;
        Self(levels)
    }

    /// The seven levels, the most important first.
    pub const fn levels(&self) -> [f64; LEVELS] {
        self.0
    }

    /// Whether every level is a number small enough for an [`Amount`] to sum without overflow.
    pub(crate) fn is_in_range(&self) -> bool {
        self.0.iter().all(|value| value.abs() <= TWO_TO_THE_64)
    }
}

impl PartialEq for Weight {
    fn eq(&self, other: &Self) -> bool {
        self.0.map(f64::to_bits) == other.0.map(f64::to_bits)
    }
}

impl Eq for Weight {}

impl Hash for Weight {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.map(f64::to_bits).hash(state);
    }
}

/// An exact total of weights at one level, with 64 binary places after the point.
///
/// It prints and serializes as an integer when it is one, and as a double otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount {
    floor: i128,
    /// What lies above `floor`, in units of 2^-64.
    fraction: u64,
}

impl Amount {
    /// The exact value, if it is a whole number.
    pub fn to_integer(self) -> Option<i128> {
        (self.fraction == 0).then_some(self.floor)
    }

    /// The value as a double.
    pub fn to_f64(self) -> f64 {
        if self.floor < 0 {
            // Adding a fraction to a negative floor would cancel the digits of a small value.
            return -self.negated().to_f64();
        }
        self.floor as f64 + self.fraction as f64 / TWO_TO_THE_64
    }

    /// The value rounded up, and clamped to the range of `u64`.
    pub(crate) fn to_u64_ceil(self) -> u64 {
        let ceiling = self.floor + i128::from(self.fraction != 0);
        u64::try_from(ceiling.max(0)).unwrap_or(u64::MAX)
    }

    pub(crate) fn from_level(value: f64) -> Self {
        // Nearly every weight is a small whole number, and the wide conversions below are slow.
        if value as i64 as f64 == value && value.abs() < TWO_TO_THE_64 / 2.0 {
            return Self::from(i128::from(value as i64));
        }
        let magnitude = Self {
            floor: value.abs() as i128,
            fraction: (value.abs().fract() * TWO_TO_THE_64) as u64,
        };
        if value < 0.0 {
            magnitude.negated()
        } else {
            magnitude
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        let (fraction, carry) = self.fraction.overflowing_add(other.fraction);
        let floor = self.floor + other.floor + i128::from(carry);
        Self { floor, fraction }
    }

    pub(crate) fn negated(self) -> Self {
        Self {
            floor: -self.floor - i128::from(self.fraction != 0),
            fraction: self.fraction.wrapping_neg(),
        }
    }

    pub(crate) fn times(self, factor: u32) -> Self {
        let fraction = i128::from(self.fraction) * i128::from(factor);
        Self {
            floor: self.floor * i128::from(factor) + (fraction >> 64),
            fraction: fraction as u64,
        }
    }
}

impl From<i128> for Amount {
    fn from(floor: i128) -> Self {
        Self { floor, fraction: 0 }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_integer() {
            Some(integer) => integer.fmt(f),
            None => self.to_f64().fmt(f),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_integer() {
            Some(integer) => serializer.serialize_i128(integer),
            None => serializer.serialize_f64(self.to_f64()),
        }
    }
}
