//! What the search looks up about an instance and never changes.

use std::ops::Range;

use crate::pack::instance::{Instance, Item};

pub(super) struct Layout {
    pub(super) items: Vec<Item>,
    pub(super) loads: Vec<u64>,
    pub(super) is_unconstrained: bool,
    pub(super) max_padding: u64,
    /// Per item, the others that are live together with it.
    pub(super) neighbours: Vec<Vec<usize>>,
    /// Per section, the items in it.
    pub(super) members: Vec<Vec<usize>>,
    /// Per boundary, the number of items that cross it. Boundary `s` lies just before section `s`.
    pub(super) crossings: Vec<u32>,
    /// Per boundary, the first item that starts after it.
    first_items: Vec<usize>,
}

impl Layout {
    pub(super) fn new(instance: &Instance) -> Self {
        let sections = instance.loads.len();
        let mut neighbours = vec![Vec::new(); instance.items.len()];
        let mut members = vec![Vec::new(); sections];
        let mut crossings = vec![0; sections + 1];
        for (index, item) in instance.items.iter().enumerate() {
            for other in instance.later_neighbours(index) {
                neighbours[index].push(other);
                neighbours[other].push(index);
            }
            for section in item.sections.clone() {
                members[section].push(index);
                crossings[section] += u32::from(section > item.sections.start);
            }
        }
        Self {
            items: instance.items.clone(),
            loads: instance.loads.clone(),
            is_unconstrained: instance.is_unconstrained,
            max_padding: instance
                .items
                .iter()
                .map(|item| item.padding)
                .max()
                .unwrap_or(0),
            neighbours,
            members,
            crossings,
            first_items: (0..=sections)
                .map(|section| instance.first_item_from(section))
                .collect(),
        }
    }

    pub(super) fn items_starting_in(&self, sections: &Range<usize>) -> Range<usize> {
        self.first_items[sections.start]..self.first_items[sections.end]
    }
}
