//! The conversion kernels.
//!
//! The arithmetic is written once, without branches, over [`lanes::Lanes`]. The portable loops run
//! it on one `u32` at a time and leave vectorising to the compiler; the x86-64 loops run it on
//! whole registers. So every path gives the same bits.

mod decoder;
mod encoder;
mod lanes;
mod portable;
pub(crate) mod stochastic;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

use std::fmt;

pub(crate) use decoder::Decoder;
pub(crate) use encoder::Encoder;

use crate::Format;

const F32_SIGN: u32 = 1 << 31;
const F32_INFINITY: u32 = f32::INFINITY.to_bits();

/// A set of vector instructions that this processor has. The default is the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Backend);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Backend {
    Portable,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Extension),
}

impl InstructionSet {
    /// Plain Rust, which the compiler vectorises for whatever the build targets.
    pub const PORTABLE: Self = Self(Backend::Portable);

    /// Every set that this processor has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let detected = x86::Extension::detect().map(|extension| Self(Backend::X86(extension)));
        #[cfg(not(target_arch = "x86_64"))]
        let detected = std::iter::empty();
        detected.chain([Self::PORTABLE])
    }

    pub(crate) fn encode<F: Format>(
        self,
        encoder: Encoder<F>,
        values: &[f32],
        codes: &mut [F::Code],
    ) -> usize {
        match self.0 {
            Backend::Portable => portable::encode(&encoder, values, codes),
            #[cfg(target_arch = "x86_64")]
            Backend::X86(extension) => extension.encode(encoder, values, codes),
        }
    }

    pub(crate) fn decode<F: Format>(
        self,
        decoder: Decoder<F>,
        codes: &[F::Code],
        values: &mut [f32],
    ) {
        match self.0 {
            Backend::Portable => portable::decode(&decoder, codes, values),
            #[cfg(target_arch = "x86_64")]
            Backend::X86(extension) => extension.decode(decoder, codes, values),
        }
    }
}

impl Default for InstructionSet {
    fn default() -> Self {
        Self::available().next().unwrap_or(Self::PORTABLE)
    }
}

/// Prints `AVX-512`, `AVX2` or `portable`.
impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0 {
            Backend::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Backend::X86(extension) => extension.name(),
        })
    }
}
