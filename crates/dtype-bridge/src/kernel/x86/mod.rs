//! The AVX2 and AVX-512 paths.

/// Defines trait methods whose bodies are intrinsics that touch no memory.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $output:ty { $($body:tt)* })*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $output {
            // SAFETY: each register type is private to its module, which uses it only within
            // functions that require its instructions.
            unsafe { $($body)* }
        }
    )*};
}

mod avx2;
mod avx512;
mod loops;

use super::{Decoder, Encoder};
use crate::Format;

/// An extension that this processor has: only [`Extension::detect`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extension(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Avx512,
    Avx2,
}

impl Extension {
    /// Fastest first.
    pub(super) fn detect() -> impl Iterator<Item = Self> {
        let avx512 = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        let avx2 = is_x86_feature_detected!("avx2");
        [avx512.then_some(Kind::Avx512), avx2.then_some(Kind::Avx2)]
            .into_iter()
            .flatten()
            .map(Self)
    }

    pub(super) fn name(self) -> &'static str {
        match self.0 {
            Kind::Avx512 => "AVX-512",
            Kind::Avx2 => "AVX2",
        }
    }

    pub(super) fn encode<F: Format>(
        self,
        encoder: Encoder<F>,
        values: &[f32],
        codes: &mut [F::Code],
    ) -> usize {
        // SAFETY: `detect` found the instructions.
        unsafe {
            match self.0 {
                Kind::Avx512 => avx512::encode(&encoder, values, codes),
                Kind::Avx2 => avx2::encode(&encoder, values, codes),
            }
        }
    }

    pub(super) fn decode<F: Format>(
        self,
        decoder: Decoder<F>,
        codes: &[F::Code],
        values: &mut [f32],
    ) {
        // SAFETY: `detect` found the instructions.
        unsafe {
            match self.0 {
                Kind::Avx512 => avx512::decode(&decoder, codes, values),
                Kind::Avx2 => avx2::decode(&decoder, codes, values),
            }
        }
    }
}
