//! The four narrow float formats.

use crate::DataType;

/// A float format narrower than `f32`: [`Float16`], [`Bfloat16`], [`Float8_143`] or [`Float8_152`].
pub trait Format: sealed::Layout {
    /// The integer that holds one bit pattern: `u8` or `u16`.
    type Code: Copy + Default + Into<u32> + sealed::Code;
    /// The matching element type.
    const DATA_TYPE: DataType;
    /// The largest finite value, at scale 0.
    const MAX: f32 = f32::from_bits(
        (Self::MAX_CODE << Self::DROPPED_BITS)
            + ((F32_BIAS - Self::BIAS) << F32_MANTISSA_BITS) as u32,
    );
}

pub(crate) const F32_MANTISSA_BITS: u32 = 23;
pub(crate) const F32_BIAS: i32 = 127;

pub(crate) mod sealed {
    use super::{F32_BIAS, F32_MANTISSA_BITS};

    pub trait Layout {
        const EXPONENT_BITS: u32;
        const MANTISSA_BITS: u32;
        const BIAS: i32;
        /// Whether the top exponent holds infinity and NaNs. Otherwise it holds numbers, and the
        /// only NaN has the pattern of negative zero.
        const IEEE: bool;

        const SIGN_POSITION: u32 = Self::EXPONENT_BITS + Self::MANTISSA_BITS;
        const SIGN: u32 = 1 << Self::SIGN_POSITION;
        /// The mantissa bits that `f32` has and this format lacks.
        const DROPPED_BITS: u32 = F32_MANTISSA_BITS - Self::MANTISSA_BITS;
        /// What an infinite value becomes, without its sign.
        const INFINITY_CODE: u32 = if Self::IEEE {
            Self::SIGN - (1 << Self::MANTISSA_BITS)
        } else {
            Self::SIGN
        };
        const MAX_CODE: u32 = Self::INFINITY_CODE - 1;
        const NAN_CODE: u32 = if Self::IEEE {
            Self::INFINITY_CODE | 1 << (Self::MANTISSA_BITS - 1)
        } else {
            Self::SIGN
        };
        /// Whether the format spans all of `f32`'s exponents, so that a scale moves it past them.
        const SPANS_F32: bool = Self::BIAS == F32_BIAS;
    }

    pub trait Code {
        fn truncate(bits: u32) -> Self;
    }

    impl Code for u8 {
        #[inline(always)]
        fn truncate(bits: u32) -> Self {
            bits as Self
        }
    }

    impl Code for u16 {
        #[inline(always)]
        fn truncate(bits: u32) -> Self {
            bits as Self
        }
    }
}

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident($code:ty):
       exponent $exponent:literal, mantissa $mantissa:literal, bias $bias:literal, ieee $ieee:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name {}

        impl Format for $name {
            type Code = $code;
            const DATA_TYPE: DataType = DataType::$name;
        }

        impl sealed::Layout for $name {
            const EXPONENT_BITS: u32 = $exponent;
            const MANTISSA_BITS: u32 = $mantissa;
            const BIAS: i32 = $bias;
            const IEEE: bool = $ieee;
        }
    )*};
}

formats! {
    /// IEEE 754 half precision: magnitudes from 2^-24 to 65,504.
    Float16(u16): exponent 5, mantissa 10, bias 15, ieee true;
    /// The upper half of an `f32`: magnitudes from 2^-133 to about 3.39e38.
    Bfloat16(u16): exponent 8, mantissa 7, bias 127, ieee true;
    /// The IPU's 1.4.3 format: magnitudes from 2^-10 to 240, no infinity, and `0x80` for NaN.
    Float8_143(u8): exponent 4, mantissa 3, bias 8, ieee false;
    /// The IPU's 1.5.2 format: magnitudes from 2^-17 to 57,344, no infinity, and `0x80` for NaN.
    Float8_152(u8): exponent 5, mantissa 2, bias 16, ieee false;
}
