//! Eight lanes at a time.

use std::arch::x86_64::*;

use super::loops::{self, Register};
use crate::Format;
use crate::kernel::lanes::Lanes;
use crate::kernel::{Decoder, Encoder};

#[target_feature(enable = "avx2")]
pub(super) fn encode<F: Format>(
    encoder: &Encoder<F>,
    values: &[f32],
    codes: &mut [F::Code],
) -> usize {
    loops::encode::<Ymm, F>(encoder, values, codes)
}

#[target_feature(enable = "avx2")]
pub(super) fn decode<F: Format>(decoder: &Decoder<F>, codes: &[F::Code], values: &mut [f32]) {
    loops::decode::<Ymm, F>(decoder, codes, values);
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Ymm(__m256i);

impl Ymm {
    intrinsics! {
        fn from_floats(floats: __m256) -> Self { Self(_mm256_castps_si256(floats)) }
        fn floats(self) -> __m256 { _mm256_castsi256_ps(self.0) }
    }
}

impl Lanes for Ymm {
    /// All ones for true.
    type Mask = __m256i;

    intrinsics! {
        fn splat(bits: u32) -> Self { Self(_mm256_set1_epi32(bits.cast_signed())) }
        fn and(self, other: Self) -> Self { Self(_mm256_and_si256(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm256_or_si256(self.0, other.0)) }
        fn add(self, other: Self) -> Self { Self(_mm256_add_epi32(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm256_sub_epi32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_epi32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_epi32(self.0, other.0)) }
        fn shift_left(self, count: u32) -> Self { Self(_mm256_sllv_epi32(self.0, Self::splat(count).0)) }
        fn shift_right(self, count: u32) -> Self { Self(_mm256_srlv_epi32(self.0, Self::splat(count).0)) }
        fn add_f32(self, other: Self) -> Self { Self::from_floats(_mm256_add_ps(self.floats(), other.floats())) }
        fn sub_f32(self, other: Self) -> Self { Self::from_floats(_mm256_sub_ps(self.floats(), other.floats())) }
        fn mul_f32(self, other: Self) -> Self { Self::from_floats(_mm256_mul_ps(self.floats(), other.floats())) }
        fn greater(self, other: Self) -> __m256i { _mm256_cmpgt_epi32(self.0, other.0) }
        fn equal(self, other: Self) -> __m256i { _mm256_cmpeq_epi32(self.0, other.0) }
        fn replace(self, mask: __m256i, other: Self) -> Self { Self(_mm256_blendv_epi8(self.0, other.0, mask)) }
        fn keep(self, mask: __m256i) -> Self { Self(_mm256_and_si256(self.0, mask)) }
        fn count(self, mask: __m256i) -> Self { Self(_mm256_sub_epi32(self.0, mask)) }
    }
}

impl Register for Ymm {
    #[inline(always)]
    unsafe fn load<T>(source: *const T) -> Self {
        // SAFETY: each arm reads eight elements, which the caller vouches for.
        Self(unsafe {
            match size_of::<T>() {
                1 => _mm256_cvtepu8_epi32(_mm_loadu_si64(source.cast())),
                2 => _mm256_cvtepu16_epi32(_mm_loadu_si128(source.cast())),
                _ => _mm256_loadu_si256(source.cast()),
            }
        })
    }

    #[inline(always)]
    unsafe fn stream(self, destination: &mut Self) {
        // SAFETY: a reference is aligned and writable, and the caller runs the fence.
        unsafe { _mm256_stream_si256(&raw mut destination.0, self.0) }
    }

    // Packing works within each 128-bit half, so a permutation restores the order.
    intrinsics! {
        fn pack_u16([a, b]: [Self; 2]) -> Self {
            Self(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(a.0, b.0)))
        }
        fn pack_u8([a, b, c, d]: [Self; 4]) -> Self {
            let packed = _mm256_packus_epi16(_mm256_packus_epi32(a.0, b.0), _mm256_packus_epi32(c.0, d.0));
            Self(_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        }
        fn any(mask: __m256i) -> bool { _mm256_movemask_epi8(mask) != 0 }
        fn sum(self) -> u32 { std::mem::transmute::<__m256i, [u32; 8]>(self.0).iter().sum() }
    }
}
