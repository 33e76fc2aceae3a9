//! The usual IEEE 754 conversions of 16-bit floats: no scale, nearest even, overflow to infinity.

use crate::{Bfloat16, Converter, Float16, Overflow};

/// Rounds to float16 bit patterns as IEEE 754 does: ties to even, overflow to infinity.
pub fn f32_to_f16(values: &[f32]) -> Vec<u16> {
    ieee().encode_to_vec::<Float16>(values).0
}

/// Widens float16 bit patterns, exactly.
pub fn f16_to_f32(codes: &[u16]) -> Vec<f32> {
    ieee().decode_to_vec::<Float16>(codes)
}

/// Rounds to bfloat16 bit patterns as IEEE 754 does: ties to even, overflow to infinity.
pub fn f32_to_bf16(values: &[f32]) -> Vec<u16> {
    ieee().encode_to_vec::<Bfloat16>(values).0
}

/// Widens bfloat16 bit patterns, exactly.
pub fn bf16_to_f32(codes: &[u16]) -> Vec<f32> {
    ieee().decode_to_vec::<Bfloat16>(codes)
}

fn ieee() -> Converter {
    Converter::default().with_overflow(Overflow::Infinity)
}
