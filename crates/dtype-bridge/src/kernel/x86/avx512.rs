//! Sixteen lanes at a time.

use std::arch::x86_64::*;

use super::loops::{self, Register};
use crate::Format;
use crate::kernel::lanes::Lanes;
use crate::kernel::{Decoder, Encoder};

#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn encode<F: Format>(
    encoder: &Encoder<F>,
    values: &[f32],
    codes: &mut [F::Code],
) -> usize {
    loops::encode::<Zmm, F>(encoder, values, codes)
}

#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn decode<F: Format>(decoder: &Decoder<F>, codes: &[F::Code], values: &mut [f32]) {
    loops::decode::<Zmm, F>(decoder, codes, values);
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Zmm(__m512i);

impl Zmm {
    intrinsics! {
        fn from_floats(floats: __m512) -> Self { Self(_mm512_castps_si512(floats)) }
        fn floats(self) -> __m512 { _mm512_castsi512_ps(self.0) }
    }
}

impl Lanes for Zmm {
    type Mask = __mmask16;

    intrinsics! {
        fn splat(bits: u32) -> Self { Self(_mm512_set1_epi32(bits.cast_signed())) }
        fn and(self, other: Self) -> Self { Self(_mm512_and_si512(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm512_or_si512(self.0, other.0)) }
        fn add(self, other: Self) -> Self { Self(_mm512_add_epi32(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm512_sub_epi32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_epi32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_epi32(self.0, other.0)) }
        fn shift_left(self, count: u32) -> Self { Self(_mm512_sllv_epi32(self.0, Self::splat(count).0)) }
        fn shift_right(self, count: u32) -> Self { Self(_mm512_srlv_epi32(self.0, Self::splat(count).0)) }
        fn add_f32(self, other: Self) -> Self { Self::from_floats(_mm512_add_ps(self.floats(), other.floats())) }
        fn sub_f32(self, other: Self) -> Self { Self::from_floats(_mm512_sub_ps(self.floats(), other.floats())) }
        fn mul_f32(self, other: Self) -> Self { Self::from_floats(_mm512_mul_ps(self.floats(), other.floats())) }
        fn greater(self, other: Self) -> __mmask16 { _mm512_cmpgt_epi32_mask(self.0, other.0) }
        fn equal(self, other: Self) -> __mmask16 { _mm512_cmpeq_epi32_mask(self.0, other.0) }
        fn replace(self, mask: __mmask16, other: Self) -> Self { Self(_mm512_mask_mov_epi32(self.0, mask, other.0)) }
        fn keep(self, mask: __mmask16) -> Self { Self(_mm512_maskz_mov_epi32(mask, self.0)) }
        fn count(self, mask: __mmask16) -> Self { Self(_mm512_mask_add_epi32(self.0, mask, self.0, Self::splat(1).0)) }
    }
}

impl Register for Zmm {
    #[inline(always)]
    unsafe fn load<T>(source: *const T) -> Self {
        // SAFETY: each arm reads sixteen elements, which the caller vouches for.
        Self(unsafe {
            match size_of::<T>() {
                1 => _mm512_cvtepu8_epi32(_mm_loadu_si128(source.cast())),
                2 => _mm512_cvtepu16_epi32(_mm256_loadu_si256(source.cast())),
                _ => _mm512_loadu_si512(source.cast()),
            }
        })
    }

    #[inline(always)]
    unsafe fn stream(self, destination: &mut Self) {
        // SAFETY: a reference is aligned and writable, and the caller runs the fence.
        unsafe { _mm512_stream_si512(&raw mut destination.0, self.0) }
    }

    // Packing works within each 128-bit quarter, so a permutation restores the order.
    intrinsics! {
        fn pack_u16([a, b]: [Self; 2]) -> Self {
            let order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
            Self(_mm512_permutexvar_epi64(order, _mm512_packus_epi32(a.0, b.0)))
        }
        fn pack_u8([a, b, c, d]: [Self; 4]) -> Self {
            let packed = _mm512_packus_epi16(_mm512_packus_epi32(a.0, b.0), _mm512_packus_epi32(c.0, d.0));
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            Self(_mm512_permutexvar_epi32(order, packed))
        }
        fn sum(self) -> u32 { _mm512_reduce_add_epi32(self.0).cast_unsigned() }
    }

    #[inline(always)]
    fn any(mask: __mmask16) -> bool {
        mask != 0
    }
}
