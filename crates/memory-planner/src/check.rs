//! The independent checker. It shares no code with the planner, so that one mistake cannot be
//! made in both.

use std::collections::BTreeMap;

use crate::Buffer;

/// Why offsets are not a valid placement. Buffers are named by their index.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// There is not exactly one offset per buffer.
    #[error("there are {buffers} buffers but {offsets} offsets")]
    WrongCount {
        /// The number of buffers.
        buffers: usize,
        /// The number of offsets.
        offsets: usize,
    },
    /// An offset is not a multiple of its buffer's alignment.
    #[error("the offset of buffer {buffer} is not a multiple of its alignment")]
    Misaligned {
        /// The buffer at fault.
        buffer: usize,
    },
    /// A buffer with a fixed offset lies elsewhere.
    #[error("buffer {buffer} is not at its fixed offset")]
    Moved {
        /// The buffer at fault.
        buffer: usize,
    },
    /// A buffer ends past the arena.
    #[error("buffer {buffer} ends past the arena's size of {arena_size}")]
    OutsideArena {
        /// The buffer at fault.
        buffer: usize,
        /// The size of the arena.
        arena_size: u64,
    },
    /// Two buffers use the same memory at the same time.
    #[error("buffers {first} and {second} overlap at time {time}")]
    Overlap {
        /// The buffer with the lower index.
        first: usize,
        /// The buffer with the higher index.
        second: usize,
        /// The first time at which both are live.
        time: i64,
    },
}

/// Verifies that `offsets` place `buffers` validly in an arena of `arena_size`, in O(n log n).
///
/// # Errors
///
/// The first violation found.
pub fn check(buffers: &[Buffer], offsets: &[u64], arena_size: u64) -> Result<(), Violation> {
    if buffers.len() != offsets.len() {
        return Err(Violation::WrongCount {
            buffers: buffers.len(),
            offsets: offsets.len(),
        });
    }
    for (index, (buffer, &offset)) in buffers.iter().zip(offsets).enumerate() {
        if !offset.is_multiple_of(buffer.alignment) {
            return Err(Violation::Misaligned { buffer: index });
        }
        if buffer.fixed_offset.is_some_and(|fixed| fixed != offset) {
            return Err(Violation::Moved { buffer: index });
        }
        if offset
            .checked_add(buffer.size)
            .is_none_or(|end| end > arena_size)
        {
            return Err(Violation::OutsideArena {
                buffer: index,
                arena_size,
            });
        }
    }
    check_overlaps(buffers, offsets)
}

/// Frees sort first, because lifetimes are half-open.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Free,
    Allocate,
}

/// Replays the allocations in time order against a map of the memory in use.
fn check_overlaps(buffers: &[Buffer], offsets: &[u64]) -> Result<(), Violation> {
    let mut events = Vec::with_capacity(2 * buffers.len());
    for (index, buffer) in buffers.iter().enumerate() {
        if buffer.size > 0 && !buffer.lifetime.is_empty() {
            events.push((buffer.lifetime.start, Event::Allocate, index));
            events.push((buffer.lifetime.end, Event::Free, index));
        }
    }
    events.sort_unstable();

    let mut live_by_offset = BTreeMap::<u64, usize>::new();
    for (time, event, index) in events {
        let offset = offsets[index];
        if event == Event::Free {
            live_by_offset.remove(&offset);
            continue;
        }
        // Live buffers are disjoint, so of those starting below our end the last reaches highest.
        let below = live_by_offset
            .range(..offset + buffers[index].size)
            .next_back();
        if let Some((&start, &other)) = below
            && start + buffers[other].size > offset
        {
            let (first, second) = (index.min(other), index.max(other));
            return Err(Violation::Overlap {
                first,
                second,
                time,
            });
        }
        live_by_offset.insert(offset, index);
    }
    Ok(())
}
