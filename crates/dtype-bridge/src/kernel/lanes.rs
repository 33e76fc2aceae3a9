//! The operations that the kernels are written in.

/// One or more 32-bit lanes. Integer arithmetic wraps, and comparisons are signed.
pub(super) trait Lanes: Copy {
    /// One truth value per lane.
    type Mask: Copy;

    fn splat(bits: u32) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn shift_left(self, count: u32) -> Self;
    /// Shifts zeros in.
    fn shift_right(self, count: u32) -> Self;
    fn add_f32(self, other: Self) -> Self;
    fn sub_f32(self, other: Self) -> Self;
    fn mul_f32(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    /// `self`, with `other` in the lanes of `mask`.
    fn replace(self, mask: Self::Mask, other: Self) -> Self;
    /// `self`, with zero outside the lanes of `mask`.
    fn keep(self, mask: Self::Mask) -> Self;
    /// `self`, plus one in the lanes of `mask`.
    fn count(self, mask: Self::Mask) -> Self;

    #[inline(always)]
    fn abs_f32(self) -> Self {
        self.and(Self::splat(!super::F32_SIGN))
    }
}

impl Lanes for u32 {
    type Mask = bool;

    #[inline(always)]
    fn splat(bits: u32) -> Self {
        bits
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self & other
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        self | other
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.cast_signed().min(other.cast_signed()).cast_unsigned()
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.cast_signed().max(other.cast_signed()).cast_unsigned()
    }

    #[inline(always)]
    fn shift_left(self, count: u32) -> Self {
        self << count
    }

    #[inline(always)]
    fn shift_right(self, count: u32) -> Self {
        self >> count
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        (f32::from_bits(self) + f32::from_bits(other)).to_bits()
    }

    #[inline(always)]
    fn sub_f32(self, other: Self) -> Self {
        (f32::from_bits(self) - f32::from_bits(other)).to_bits()
    }

    #[inline(always)]
    fn mul_f32(self, other: Self) -> Self {
        (f32::from_bits(self) * f32::from_bits(other)).to_bits()
    }

    #[inline(always)]
    fn greater(self, other: Self) -> bool {
        self.cast_signed() > other.cast_signed()
    }

    #[inline(always)]
    fn equal(self, other: Self) -> bool {
        self == other
    }

    #[inline(always)]
    fn replace(self, mask: bool, other: Self) -> Self {
        if mask { other } else { self }
    }

    #[inline(always)]
    fn keep(self, mask: bool) -> Self {
        if mask { self } else { 0 }
    }

    #[inline(always)]
    fn count(self, mask: bool) -> Self {
        self.wrapping_add(Self::from(mask))
    }
}
