//! Offsets for buffers.

mod first_fit;
mod instance;

use crate::{Buffer, Violation, check};
use instance::Instance;

/// Settings for [`pack`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PackOptions {
    /// The memory available. The arena is minimised either way, but the search goes on for much
    /// longer while it is above the capacity.
    pub capacity: Option<u64>,
}

impl PackOptions {
    /// Sets [`capacity`](Self::capacity).
    #[must_use]
    pub fn with_capacity(mut self, capacity: u64) -> Self {
        self.capacity = Some(capacity);
        self
    }
}

/// Whether the buffers fit the capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The placement is within the capacity, or there is no capacity.
    Fits,
    /// It is proven that no placement is within the capacity.
    CannotFit,
    /// The work budget ran out. A placement within the capacity may or may not exist.
    NoFitFound,
}

/// The best placement found. It is valid whatever the verdict, but may exceed the capacity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    offsets: Vec<u64>,
    arena_size: u64,
    lower_bound: u64,
    verdict: Verdict,
}

impl Placement {
    /// The offset of each buffer, in the order given.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// Where the highest buffer ends.
    pub fn arena_size(&self) -> u64 {
        self.arena_size
    }

    /// A size that no arena can be below: the max load, which is the most memory live at one
    /// time, or the end of a single buffer if that is higher.
    pub fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    /// Whether the arena is within the capacity and, if not, whether another could be.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// Why buffers cannot be packed at all. Buffers are named by their index.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PackError {
    /// A lifetime ends before it starts.
    #[error("the lifetime of buffer {buffer} ends before it starts")]
    ReversedLifetime {
        /// The buffer at fault.
        buffer: usize,
    },
    /// An alignment is zero.
    #[error("buffer {buffer} has an alignment of 0; use 1 for none")]
    ZeroAlignment {
        /// The buffer at fault.
        buffer: usize,
    },
    /// Offsets might not fit 63 bits.
    #[error("the sizes up to buffer {buffer} add up to 2^63 or more; give them in a larger unit")]
    Overflow {
        /// The buffer at which the sum passes the limit.
        buffer: usize,
    },
    /// The fixed offsets are invalid among themselves.
    #[error("the fixed offsets are invalid: {0}")]
    FixedOffsets(Violation),
}

/// Gives each buffer an offset, such that buffers that are live together do not overlap and the
/// arena is small.
///
/// The result has passed [`check`] and depends only on the arguments, never on the machine.
///
/// # Errors
///
/// When the buffers are invalid. Missing the capacity is not an error: see [`Placement::verdict`].
pub fn pack(buffers: &[Buffer], options: &PackOptions) -> Result<Placement, PackError> {
    let _span = tracing::info_span!("pack", buffers = buffers.len()).entered();
    validate(buffers)?;
    let instance = Instance::new(buffers);
    let mut order: Vec<usize> = (0..instance.items.len()).collect();
    order.sort_by_key(|&item| std::cmp::Reverse(instance.items[item].size));
    let mut offsets: Vec<u64> = buffers
        .iter()
        .map(|buffer| buffer.fixed_offset.unwrap_or(0))
        .collect();
    let highest_end = |offsets: &[u64]| {
        let ends = buffers
            .iter()
            .zip(offsets)
            .map(|(buffer, offset)| offset + buffer.size);
        ends.max().unwrap_or(0)
    };
    let lower_bound = highest_end(&offsets).max(instance.loads.iter().copied().max().unwrap_or(0));
    for (item, offset) in instance
        .items
        .iter()
        .zip(first_fit::place(&instance, &order))
    {
        offsets[item.buffer] = offset;
    }
    let arena_size = highest_end(&offsets);
    if let Err(violation) = check(buffers, &offsets, arena_size) {
        panic!("the planner made an invalid placement, which is a bug: {violation}");
    }
    let verdict = match options.capacity {
        Some(capacity) if lower_bound > capacity => Verdict::CannotFit,
        Some(capacity) if arena_size > capacity => Verdict::NoFitFound,
        _ => Verdict::Fits,
    };
    Ok(Placement {
        offsets,
        arena_size,
        lower_bound,
        verdict,
    })
}

/// After this, even stacking every buffer stays below 2^63, so the sum of two offsets is safe.
fn validate(buffers: &[Buffer]) -> Result<(), PackError> {
    let (mut stacked, mut highest_fixed) = (0_u128, 0);
    for (index, buffer) in buffers.iter().enumerate() {
        if buffer.lifetime.end < buffer.lifetime.start {
            return Err(PackError::ReversedLifetime { buffer: index });
        }
        if buffer.alignment == 0 {
            return Err(PackError::ZeroAlignment { buffer: index });
        }
        stacked += u128::from(buffer.size) + u128::from(buffer.alignment - 1);
        highest_fixed = highest_fixed.max(buffer.fixed_offset.unwrap_or(0));
        if stacked + u128::from(highest_fixed) >= 1 << 63 {
            return Err(PackError::Overflow { buffer: index });
        }
    }
    // Emptying the free buffers, and not dropping them, keeps the indices in a violation true.
    let only_fixed = |buffer: &Buffer| match buffer.fixed_offset {
        Some(offset) => (buffer.clone(), offset),
        None => (Buffer::new(0..0, 0), 0),
    };
    let (fixed, offsets): (Vec<_>, Vec<_>) = buffers.iter().map(only_fixed).unzip();
    check(&fixed, &offsets, u64::MAX).map_err(PackError::FixedOffsets)
}
