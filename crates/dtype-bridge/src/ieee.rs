//! The usual IEEE 754 conversions of 16-bit floats: no scale, nearest even, overflow to infinity.

use half::{bf16, f16};

/// Rounds to float16 bit patterns as IEEE 754 does: ties to even, overflow to infinity.
pub fn f32_to_f16(values: &[f32]) -> Vec<u16> {
    values.iter().map(|&x| f16::from_f32(x).to_bits()).collect()
}

/// Widens float16 bit patterns, exactly.
pub fn f16_to_f32(codes: &[u16]) -> Vec<f32> {
    codes.iter().map(|&x| f16::from_bits(x).to_f32()).collect()
}

/// Rounds to bfloat16 bit patterns as IEEE 754 does: ties to even, overflow to infinity.
pub fn f32_to_bf16(values: &[f32]) -> Vec<u16> {
    values
        .iter()
        .map(|&x| bf16::from_f32(x).to_bits())
        .collect()
}

/// Widens bfloat16 bit patterns, exactly.
pub fn bf16_to_f32(codes: &[u16]) -> Vec<f32> {
    codes.iter().map(|&x| bf16::from_bits(x).to_f32()).collect()
}
