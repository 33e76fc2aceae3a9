//! Breaks an instance into pieces that can be placed independently, losing no solution.
//!
//! Items that share no time, directly or through others, do not affect each other. An item that is
//! live for the whole of its group can go to the bottom, and without it the rest may fall apart
//! again.

use std::ops::Range;

use super::instance::Instance;

/// Consecutive items that lie at or above `base` and meet no other item there.
pub(super) struct Piece {
    pub(super) items: Range<usize>,
    pub(super) base: u64,
}

/// Pieces that together hold every item once, in linear time.
pub(super) fn decompose(instance: &Instance) -> Vec<Piece> {
    let groups = groups(instance);
    let mut pieces = Vec::new();
    // The items at the bottom of the current place: where their group ends, and their top.
    let mut beneath: Vec<(usize, u64)> = Vec::new();
    let mut next = 0;
    while let Some(item) = instance.items.get(next) {
        while beneath
            .last()
            .is_some_and(|&(end_item, _)| end_item <= next)
        {
            beneath.pop();
        }
        let base = beneath.last().map_or(0, |&(_, top)| top);
        let group = groups[next];
        let end = if instance.is_unconstrained && item.sections.end == group.end_section {
            beneath.push((group.end_item, base + item.size));
            next + 1
        } else {
            group.end_item
        };
        pieces.push(Piece {
            items: next..end,
            base,
        });
        next = end;
    }
    pieces
}

/// An item and the later items that are connected to it without the help of earlier ones.
#[derive(Clone, Copy, Default)]
struct Group {
    end_item: usize,
    end_section: usize,
}

fn groups(instance: &Instance) -> Vec<Group> {
    let items = &instance.items;
    let mut groups = vec![Group::default(); items.len()];
    for (index, item) in items.iter().enumerate().rev() {
        let mut group = Group {
            end_item: index + 1,
            end_section: item.sections.end,
        };
        while (items.get(group.end_item))
            .is_some_and(|next| next.sections.start < group.end_section)
        {
            let absorbed = groups[group.end_item];
            group.end_item = absorbed.end_item;
            group.end_section = group.end_section.max(absorbed.end_section);
        }
        groups[index] = group;
    }
    groups
}
