//! Loops that take one element at a time, shaped so that the compiler vectorises them.

use super::{Decoder, Encoder};
use crate::Format;
use crate::format::sealed::Code;

/// Overflows are counted in 32-bit lanes, which are totalled after this many elements.
pub(super) const COUNTING_RUN: usize = 4096;

pub(super) fn encode<F: Format>(
    encoder: &Encoder<F>,
    values: &[f32],
    codes: &mut [F::Code],
) -> usize {
    let mut total = 0;
    for (values, codes) in values
        .chunks(COUNTING_RUN)
        .zip(codes.chunks_mut(COUNTING_RUN))
    {
        let mut overflows = 0;
        for (value, code) in values.iter().zip(codes) {
            let bits = value.to_bits();
            *code = Code::truncate(encoder.finish(bits, encoder.round(bits), &mut overflows));
        }
        total += overflows as usize;
    }
    total
}

pub(super) fn decode<F: Format>(decoder: &Decoder<F>, codes: &[F::Code], values: &mut [f32]) {
    for (&code, value) in codes.iter().zip(values) {
        *value = f32::from_bits(decoder.widen::<u32>(code.into()));
    }
}
