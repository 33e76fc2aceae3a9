//! The buffers in the form that the planners work on.
//!
//! Time is reduced to *sections*: the moments at which the set of live buffers is maximal. Two
//! buffers are live together exactly when they share a section.

use std::ops::Range;

use crate::Buffer;

/// A buffer that takes up both space and time.
#[derive(Clone)]
pub(super) struct Item {
    /// Its index among the caller's buffers.
    pub(super) buffer: usize,
    pub(super) sections: Range<usize>,
    pub(super) size: u64,
    pub(super) alignment: u64,
    pub(super) fixed_offset: Option<u64>,
}

pub(super) struct Instance {
    pub(super) items: Vec<Item>,
    /// Per section, the total size of the items in it.
    pub(super) loads: Vec<u64>,
}

impl Instance {
    pub(super) fn new(buffers: &[Buffer]) -> Self {
        let mut items = Vec::new();
        let mut events = Vec::new();
        for (index, buffer) in buffers.iter().enumerate() {
            if buffer.size > 0 && !buffer.lifetime.is_empty() {
                events.push((buffer.lifetime.start, true, items.len()));
                events.push((buffer.lifetime.end, false, items.len()));
                items.push(Item {
                    buffer: index,
                    sections: 0..0,
                    size: buffer.size,
                    alignment: buffer.alignment,
                    fixed_offset: buffer.fixed_offset,
                });
            }
        }
        events.sort_unstable();

        let mut loads = Vec::new();
        let (mut load, mut rising) = (0, false);
        for (_, starts, item) in events {
            let item = &mut items[item];
            if starts {
                item.sections.start = loads.len();
                load += item.size;
            } else {
                if rising {
                    loads.push(load);
                }
                item.sections.end = loads.len();
                load -= item.size;
            }
            rising = starts;
        }
        Self { items, loads }
    }
}
