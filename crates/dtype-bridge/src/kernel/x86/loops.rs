//! Loops over whole registers. The ragged ends of a slice take the portable path.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch, _mm_sfence};
use std::slice;

use crate::Format;
use crate::kernel::lanes::Lanes;
use crate::kernel::portable::{self, COUNTING_RUN};
use crate::kernel::{Decoder, Encoder};

/// Outputs of this size are written around the cache. They would not stay in it, and an ordinary
/// store first reads the line that it is about to overwrite.
const STREAMING_BYTES: usize = 8 << 20;
const CACHE_LINE_BYTES: usize = size_of::<CacheLine>();
const MAX_REGISTERS_PER_LINE: usize = 2;
/// The hardware's own prefetching stops at each page boundary.
const PREFETCH_BYTES: usize = 2048;

/// Output is stored a whole line at a time. A streamed line that waits half written may be sent
/// to memory in pieces, which is far slower.
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A register of 32-bit lanes, for which any bits are valid.
pub(super) trait Register: Lanes {
    const LANES: usize = size_of::<Self>() / size_of::<u32>();
    const PER_LINE: usize = CACHE_LINE_BYTES / size_of::<Self>();

    /// Zero-extends `LANES` elements of 1, 2 or 4 bytes.
    ///
    /// # Safety
    ///
    /// That many must be readable at `source`.
    unsafe fn load<T>(source: *const T) -> Self;

    /// Stores around the cache.
    ///
    /// # Safety
    ///
    /// The thread must run a store fence before anything else touches `destination`.
    unsafe fn stream(self, destination: &mut Self);

    /// Narrows lanes that fit 16 bits, in order.
    fn pack_u16(registers: [Self; 2]) -> Self;
    /// Narrows lanes that fit 8 bits, in order.
    fn pack_u8(registers: [Self; 4]) -> Self;
    fn any(mask: Self::Mask) -> bool;
    fn sum(self) -> u32;
}

/// What encoding has seen, in each lane, of the current [`COUNTING_RUN`] of elements.
struct Run<R> {
    largest: R,
    overflows: R,
}

#[inline(always)]
pub(super) fn encode<R: Register, F: Format>(
    encoder: &Encoder<F>,
    values: &[f32],
    codes: &mut [F::Code],
) -> usize {
    let streaming = size_of_val(codes) >= STREAMING_BYTES;
    // SAFETY: codes and lines are plain bits.
    let (head, body, tail) = unsafe { codes.align_to_mut::<CacheLine>() };
    let (head_values, values) = values.split_at(head.len());
    let (values, tail_values) = values.split_at(values.len() - tail.len());
    let mut total =
        portable::encode(encoder, head_values, head) + portable::encode(encoder, tail_values, tail);

    let step = CACHE_LINE_BYTES / size_of::<F::Code>();
    for (values, body) in values
        .chunks(COUNTING_RUN)
        .zip(body.chunks_mut(COUNTING_RUN / step))
    {
        let mut run = Run {
            largest: R::splat(0),
            overflows: R::splat(0),
        };
        for (values, destination) in values.chunks_exact(step).zip(body) {
            prefetch_after(values);
            let mut line = [R::splat(0); MAX_REGISTERS_PER_LINE];
            for (packed, values) in line.iter_mut().zip(values.chunks_exact(step / R::PER_LINE)) {
                *packed = match size_of::<F::Code>() {
                    1 => R::pack_u8(encode_group(encoder, values, &mut run)),
                    _ => R::pack_u16(encode_group(encoder, values, &mut run)),
                };
            }
            // SAFETY: the fence follows the loop.
            unsafe { store(line, destination, streaming) };
        }
        total += run.overflows.sum() as usize;
    }
    fence(streaming);
    total
}

#[inline(always)]
pub(super) fn decode<R: Register, F: Format>(
    decoder: &Decoder<F>,
    codes: &[F::Code],
    values: &mut [f32],
) {
    let streaming = size_of_val(values) >= STREAMING_BYTES;
    // SAFETY: floats and lines are plain bits.
    let (head, body, tail) = unsafe { values.align_to_mut::<CacheLine>() };
    let (head_codes, codes) = codes.split_at(head.len());
    let (codes, tail_codes) = codes.split_at(codes.len() - tail.len());
    portable::decode(decoder, head_codes, head);
    portable::decode(decoder, tail_codes, tail);

    for (codes, destination) in codes.chunks_exact(R::LANES * R::PER_LINE).zip(body) {
        prefetch_after(codes);
        let mut line = [R::splat(0); MAX_REGISTERS_PER_LINE];
        for (widened, codes) in line.iter_mut().zip(codes.chunks_exact(R::LANES)) {
            *widened = decoder.widen(load(codes));
        }
        // SAFETY: the fence follows the loop.
        unsafe { store(line, destination, streaming) };
    }
    fence(streaming);
}

/// Encodes the `N` registers of floats that make one register of codes.
///
/// There are no closures here: they would be compiled without the caller's instructions.
#[inline(always)]
fn encode_group<R: Register, F: Format, const N: usize>(
    encoder: &Encoder<F>,
    values: &[f32],
    run: &mut Run<R>,
) -> [R; N] {
    let mut bits = [R::splat(0); N];
    let mut codes = bits;
    for index in 0..N {
        bits[index] = load(&values[index * R::LANES..]);
        codes[index] = encoder.round(bits[index]);
        run.largest = run.largest.max(bits[index].abs_f32());
    }
    // Overflows, infinities and NaNs are rare, and handling them is half the work. After one,
    // the rest of the run is handled in full, which costs less than a branch that keeps changing.
    if R::any(encoder.is_out_of_range(run.largest)) {
        for (code, bits) in codes.iter_mut().zip(bits) {
            *code = encoder.finish(bits, *code, &mut run.overflows);
        }
    } else {
        for (code, bits) in codes.iter_mut().zip(bits) {
            *code = Encoder::<F>::with_sign(*code, bits);
        }
    }
    codes
}

#[inline(always)]
fn load<R: Register, T>(elements: &[T]) -> R {
    // SAFETY: slicing checks the length.
    unsafe { R::load(elements[..R::LANES].as_ptr()) }
}

/// Stores the first `R::PER_LINE` registers.
///
/// # Safety
///
/// [`fence`] must run before anything else touches `line`.
#[inline(always)]
unsafe fn store<R: Register>(
    registers: [R; MAX_REGISTERS_PER_LINE],
    line: &mut CacheLine,
    streaming: bool,
) {
    // SAFETY: registers are plain bits, and a line is aligned for that many of them.
    let destinations =
        unsafe { slice::from_raw_parts_mut((&raw mut *line).cast::<R>(), R::PER_LINE) };
    for (register, destination) in registers.into_iter().zip(destinations) {
        if streaming {
            // SAFETY: the caller runs the fence.
            unsafe { register.stream(destination) }
        } else {
            *destination = register;
        }
    }
}

#[inline(always)]
fn fence(streaming: bool) {
    if streaming {
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() }
    }
}

#[inline(always)]
fn prefetch_after<T>(elements: &[T]) {
    for line in 0..size_of_val(elements).div_ceil(CACHE_LINE_BYTES) {
        let address = elements
            .as_ptr()
            .wrapping_byte_add(PREFETCH_BYTES + line * CACHE_LINE_BYTES);
        // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
