//! The input of placement.

use std::ops::Range;

/// A block of memory that is needed for a span of time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// When the buffer is live, half-open: `0..3` and `3..5` may share memory.
    ///
    /// A buffer with an empty lifetime conflicts with no other, but still lies inside the arena.
    pub lifetime: Range<i64>,
    /// The size, in the unit that offsets and the capacity are also given in.
    pub size: u64,
    /// The offset must be a multiple of this.
    pub alignment: u64,
    /// The offset, if the caller has already decided it.
    pub fixed_offset: Option<u64>,
}

impl Buffer {
    /// A buffer that may lie at any offset.
    pub fn new(lifetime: Range<i64>, size: u64) -> Self {
        Self {
            lifetime,
            size,
            alignment: 1,
            fixed_offset: None,
        }
    }

    /// Requires the offset to be a multiple of `alignment`, which need not be a power of two.
    #[must_use]
    pub fn with_alignment(mut self, alignment: u64) -> Self {
        self.alignment = alignment;
        self
    }

    /// Pins the buffer to `offset`.
    #[must_use]
    pub fn with_fixed_offset(mut self, offset: u64) -> Self {
        self.fixed_offset = Some(offset);
        self
    }
}
