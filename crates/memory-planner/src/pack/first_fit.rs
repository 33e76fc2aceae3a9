//! Greedy placement: each item in turn takes the lowest offset that is free for its lifetime.

use std::ops::Range;

use super::instance::{Instance, Item};

/// The offset of each item, when they are placed in `order` around the fixed ones.
pub(super) fn place(instance: &Instance, order: &[usize]) -> Vec<u64> {
    let mut occupancy = Occupancy::new(instance.loads.len());
    let mut offsets = vec![0; instance.items.len()];
    let is_fixed = |index: &&usize| instance.items[**index].fixed_offset.is_some();
    let free = order.iter().filter(|index| !is_fixed(index));
    for &index in order.iter().filter(is_fixed).chain(free) {
        let item = &instance.items[index];
        offsets[index] = item
            .fixed_offset
            .unwrap_or_else(|| occupancy.lowest_gap(item));
        occupancy.insert(&item.sections, offsets[index]..offsets[index] + item.size);
    }
    offsets
}

/// The addresses in use, as a segment tree over sections. Node `i` has children `2i` and `2i + 1`.
struct Occupancy {
    /// Per node, the items that span it but not its parent.
    spanning: Vec<AddressSet>,
    /// Per node, the items of `spanning` in it or in any node below.
    within: Vec<AddressSet>,
}

impl Occupancy {
    fn new(sections: usize) -> Self {
        let sets = vec![AddressSet::default(); 2 * sections.next_power_of_two()];
        Self {
            spanning: sets.clone(),
            within: sets,
        }
    }

    fn insert(&mut self, sections: &Range<usize>, addresses: Range<u64>) {
        visit(
            1,
            0..self.within.len() / 2,
            sections,
            &mut |node, spanned| {
                self.within[node].insert(addresses.clone());
                if spanned {
                    self.spanning[node].insert(addresses.clone());
                }
            },
        );
    }

    fn lowest_gap(&self, item: &Item) -> u64 {
        let mut sets = Vec::new();
        visit(
            1,
            0..self.within.len() / 2,
            &item.sections,
            &mut |node, spanned| {
                let set = if spanned {
                    &self.within[node]
                } else {
                    &self.spanning[node]
                };
                if !set.0.is_empty() {
                    sets.push(set.0.as_slice());
                }
            },
        );
        let mut offset = 0;
        loop {
            let before = offset;
            for set in &mut sets {
                while let Some(used) = set.first().filter(|used| used.start < offset + item.size) {
                    if used.end > offset {
                        offset = used.end.next_multiple_of(item.alignment);
                    }
                    *set = &set[1..];
                }
            }
            if offset == before {
                return offset;
            }
        }
    }
}

/// Calls `action` on each node that meets `sections`, and goes no deeper where they span it.
fn visit(
    node: usize,
    extent: Range<usize>,
    sections: &Range<usize>,
    action: &mut impl FnMut(usize, bool),
) {
    if extent.end <= sections.start || sections.end <= extent.start {
        return;
    }
    let spanned = sections.start <= extent.start && extent.end <= sections.end;
    action(node, spanned);
    if !spanned {
        let middle = extent.start.midpoint(extent.end);
        visit(2 * node, extent.start..middle, sections, action);
        visit(2 * node + 1, middle..extent.end, sections, action);
    }
}

/// Sorted address ranges, merged wherever they touch.
#[derive(Clone, Default)]
struct AddressSet(Vec<Range<u64>>);

impl AddressSet {
    fn insert(&mut self, new: Range<u64>) {
        let first = self.0.partition_point(|used| used.end < new.start);
        let touched = self.0[first..]
            .iter()
            .take_while(|used| used.start <= new.end)
            .count();
        if touched == 0 {
            self.0.insert(first, new);
        } else {
            let last = first + touched - 1;
            self.0[first] = new.start.min(self.0[first].start)..new.end.max(self.0[last].end);
            self.0.drain(first + 1..=last);
        }
    }
}
