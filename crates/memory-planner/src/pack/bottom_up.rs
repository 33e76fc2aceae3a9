//! Greedy placement from the bottom up: the lowest level of the skyline takes the first item in
//! the order whose lifetime lies within it, or is given up if there is none.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::instance::Instance;

/// The work of taking a level from the skyline and putting its pieces back.
const WORK_PER_LEVEL: u64 = 150;

/// The work of visiting one node of the tree of unplaced items.
const WORK_PER_NODE: u64 = 2;

/// The offset of each item, or `None` once `work` passes `work_limit`. No item may be fixed.
pub(super) fn place(
    instance: &Instance,
    order: &[usize],
    work: &mut u64,
    work_limit: u64,
) -> Option<Vec<u64>> {
    let mut levels = Levels::default();
    levels.insert(0..instance.loads.len(), 0);
    let mut unplaced = Unplaced::new(instance, order);
    let mut offsets = vec![0; order.len()];
    let mut placed = 0;
    while placed < order.len() && *work <= work_limit {
        *work += WORK_PER_LEVEL;
        let (level, floor) = levels.take_lowest();
        let Some(rank) = unplaced.first_within(&level, work) else {
            levels.insert(level.clone(), levels.lower_wall(&level));
            continue;
        };
        let index = order[rank];
        let item = &instance.items[index];
        offsets[index] = floor.next_multiple_of(item.alignment);
        unplaced.remove(index);
        placed += 1;
        levels.insert(level.start..item.sections.start, floor);
        levels.insert(item.sections.clone(), offsets[index] + item.size);
        levels.insert(item.sections.end..level.end, floor);
    }
    (placed == order.len()).then_some(offsets)
}

/// The skyline, as runs of sections with one floor.
#[derive(Default)]
struct Levels {
    /// The end and the floor of each level, by its start.
    by_start: BTreeMap<usize, (usize, u64)>,
    /// The floor and the start of each level.
    by_floor: BTreeSet<(u64, usize)>,
}

impl Levels {
    fn insert(&mut self, level: Range<usize>, floor: u64) {
        if !level.is_empty() {
            self.by_start.insert(level.start, (level.end, floor));
            self.by_floor.insert((floor, level.start));
        }
    }

    /// Removes the leftmost of the lowest levels, joined with those of equal floor that follow it.
    fn take_lowest(&mut self) -> (Range<usize>, u64) {
        let &(floor, start) = self
            .by_floor
            .first()
            .expect("the levels cover every section");
        let mut end = start;
        while self.by_floor.remove(&(floor, end)) {
            (end, _) = self
                .by_start
                .remove(&end)
                .expect("both maps hold the same levels");
        }
        (start..end, floor)
    }

    /// The lower of the floors beside a level that was taken out.
    fn lower_wall(&self, level: &Range<usize>) -> u64 {
        let before = self
            .by_start
            .range(..level.start)
            .next_back()
            .map(|(_, wall)| wall);
        let walls = before.into_iter().chain(self.by_start.get(&level.end));
        (walls.map(|&(_, floor)| floor).min()).expect("any item fits a level without walls")
    }
}

/// A segment tree over the items, which are sorted by start. Node `i` has children `2i` and `2i + 1`.
struct Unplaced<'a> {
    instance: &'a Instance,
    nodes: Vec<Summary>,
}

/// The least position in the order, and the least end, of some unplaced items.
#[derive(Clone, Copy)]
struct Summary {
    rank: usize,
    end: usize,
}

impl Summary {
    const EMPTY: Self = Self {
        rank: usize::MAX,
        end: usize::MAX,
    };
}

impl<'a> Unplaced<'a> {
    fn new(instance: &'a Instance, order: &[usize]) -> Self {
        let leaves = order.len().next_power_of_two();
        let mut tree = Self {
            instance,
            nodes: vec![Summary::EMPTY; 2 * leaves],
        };
        for (rank, &index) in order.iter().enumerate() {
            tree.nodes[leaves + index] = Summary {
                rank,
                end: instance.items[index].sections.end,
            };
        }
        (1..leaves).rev().for_each(|node| tree.summarise(node));
        tree
    }

    fn remove(&mut self, index: usize) {
        let mut node = self.nodes.len() / 2 + index;
        self.nodes[node] = Summary::EMPTY;
        while node > 1 {
            node /= 2;
            self.summarise(node);
        }
    }

    fn summarise(&mut self, node: usize) {
        let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
        self.nodes[node] = Summary {
            rank: left.rank.min(right.rank),
            end: left.end.min(right.end),
        };
    }

    /// The least rank among the items that lie within `level`, by branch and bound.
    fn first_within(&self, level: &Range<usize>, work: &mut u64) -> Option<usize> {
        let first_item = self.instance.first_item_from(level.start);
        let mut best = usize::MAX;
        let mut pending = Vec::with_capacity(32);
        pending.push((1, 0..self.nodes.len() / 2));
        while let Some((node, items)) = pending.pop() {
            *work += WORK_PER_NODE;
            let summary = self.nodes[node];
            if items.end <= first_item || summary.end > level.end || summary.rank >= best {
                continue;
            }
            if items.len() == 1 {
                best = summary.rank;
                continue;
            }
            let middle = items.start.midpoint(items.end);
            let mut children = [
                (2 * node, items.start..middle),
                (2 * node + 1, middle..items.end),
            ];
            if self.nodes[2 * node].rank == summary.rank {
                children.reverse();
            }
            pending.extend(children);
        }
        (best != usize::MAX).then_some(best)
    }
}
