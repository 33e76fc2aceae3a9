//! A partial placement, the bound that shows when it is hopeless, and the log that undoes it.
//!
//! Everything beneath the skyline is decided, and every unplaced item will lie above it.

use std::ops::Range;

use super::layout::Layout;

/// The work of one move apart from its loops, and of setting up one item for an attempt.
const FIXED_WORK: u64 = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// It may be placed at its lowest offset.
    Supported,
    /// It must rest on an item that is not placed yet.
    Waiting,
    Placed,
}

#[derive(Clone, Copy)]
pub(super) struct ItemState {
    /// The lowest offset that the item can still have; its offset, once placed.
    pub(super) lowest: u64,
    pub(super) status: Status,
}

/// A partial placement that cannot be completed.
pub(super) struct DeadEnd {
    /// Where that showed.
    pub(super) section: usize,
    /// Moves that touch none of these sections have no part in it.
    pub(super) cause: Range<usize>,
}

pub(super) type Step = Result<(), DeadEnd>;

pub(super) enum MoveKind {
    Place {
        item: usize,
    },
    /// A move with no alternative, given the state of the sections in `cause`.
    Forced {
        cause: Range<usize>,
    },
}

pub(super) struct Move {
    pub(super) kind: MoveKind,
    /// The sections that it touches; before the move they all had the same `floor`.
    pub(super) sections: Range<usize>,
    floor: u64,
    trail_len: usize,
}

pub(super) struct Skyline<'a> {
    pub(super) layout: &'a Layout,
    pub(super) height: u64,
    /// Per section, the height of the skyline.
    pub(super) floors: Vec<u64>,
    /// Per section, the total size of its unplaced items.
    pub(super) remaining: Vec<u64>,
    /// Per boundary, the number of unplaced items that cross it.
    pub(super) crossings: Vec<u32>,
    pub(super) states: Vec<ItemState>,
    /// Per section, the item that last showed it to be viable. It mostly still does.
    witnesses: Vec<usize>,
    moves: Vec<Move>,
    /// The earlier states of the items that `moves` changed.
    trail: Vec<(usize, ItemState)>,
    pub(super) placed: usize,
    pub(super) work: u64,
}

impl<'a> Skyline<'a> {
    pub(super) fn new(layout: &'a Layout, height: u64) -> Self {
        let states = (layout.items.iter())
            .map(|item| ItemState {
                lowest: item.fixed_offset.unwrap_or(0),
                status: Status::Supported,
            })
            .collect();
        Self {
            layout,
            height,
            floors: vec![0; layout.loads.len()],
            remaining: layout.loads.clone(),
            crossings: layout.crossings.clone(),
            states,
            witnesses: vec![0; layout.loads.len()],
            moves: Vec::new(),
            trail: Vec::new(),
            placed: 0,
            work: FIXED_WORK * layout.items.len() as u64,
        }
    }

    pub(super) fn is_viable_at_start(&mut self) -> bool {
        let layout = self.layout;
        for (witness, members) in self.witnesses.iter_mut().zip(&layout.members) {
            *witness = members[0];
        }
        layout
            .loads
            .iter()
            .all(|&load| load <= self.height + layout.max_padding)
            && (layout.items.iter().zip(&self.states))
                .all(|(item, state)| item.end_at(state.lowest) <= self.height)
            && self.check(0..layout.loads.len()).is_ok()
    }

    pub(super) fn offsets(&self) -> Vec<u64> {
        self.states.iter().map(|state| state.lowest).collect()
    }

    /// Whether the item can go on the floor of `valley` now.
    pub(super) fn is_candidate(&self, item: usize, valley: &Range<usize>) -> bool {
        let sections = &self.layout.items[item].sections;
        self.states[item].status == Status::Supported
            && valley.start <= sections.start
            && sections.end <= valley.end
    }

    /// The highest offset at which the unplaced items of a section can start.
    pub(super) fn highest_start(&self, section: usize) -> u64 {
        self.height + self.layout.max_padding - self.remaining[section]
    }

    /// The floors on the two sides of `sections`, where an unplaced item leads there.
    pub(super) fn walls(&self, sections: &Range<usize>) -> [Option<u64>; 2] {
        [
            (self.crossings[sections.start] > 0).then(|| self.floors[sections.start - 1]),
            (self.crossings[sections.end] > 0).then(|| self.floors[sections.end]),
        ]
    }

    /// In each section, some unplaced item must start low enough for the rest to fit above it.
    pub(super) fn check(&mut self, sections: Range<usize>) -> Step {
        self.work += sections.len() as u64;
        for section in sections {
            let highest_start = self.highest_start(section);
            let is_witness = |item: usize| {
                let state = self.states[item];
                state.status != Status::Placed && state.lowest <= highest_start
            };
            if self.remaining[section] == 0 || is_witness(self.witnesses[section]) {
                continue;
            }
            let members = &self.layout.members[section];
            self.work += members.len() as u64;
            match members.iter().find(|&&item| is_witness(item)) {
                Some(&item) => self.witnesses[section] = item,
                None => return Err(self.explain(section)),
            }
        }
        Ok(())
    }

    /// Finds few sections that account for every unplaced item of `section` starting too high.
    ///
    /// An item is held up either by a high floor within its lifetime, or by a move that made it
    /// wait. Such a move touches all of its lifetime, and so `section` too.
    fn explain(&self, section: usize) -> DeadEnd {
        let highest_start = self.highest_start(section);
        let mut cause = section..section + 1;
        let mut high_floors = None;
        for &index in &self.layout.members[section] {
            let item = &self.layout.items[index];
            if self.states[index].status == Status::Placed {
                continue;
            }
            if !self.layout.is_unconstrained {
                // Alignment lets a lower floor hold the item up as well.
                cause = hull(&cause, &item.sections);
                continue;
            }
            let nearest = *high_floors
                .get_or_insert_with(|| self.nearest_floors_above(highest_start, section));
            let reached = nearest
                .into_iter()
                .flatten()
                .filter(|high| item.sections.contains(high));
            if let Some(widened) = reached
                .map(|high| hull(&cause, &(high..high + 1)))
                .min_by_key(Range::len)
            {
                cause = widened;
            }
        }
        DeadEnd { section, cause }
    }

    /// The nearest section on each side, `section` included, whose floor is above `address`.
    fn nearest_floors_above(&self, address: u64, section: usize) -> [Option<usize>; 2] {
        let is_above = |&other: &usize| self.floors[other] > address;
        [
            (0..=section).rfind(is_above),
            (section..self.floors.len()).find(is_above),
        ]
    }

    pub(super) fn begin(&mut self, kind: MoveKind, sections: &Range<usize>) {
        self.work += FIXED_WORK;
        self.moves.push(Move {
            kind,
            sections: sections.clone(),
            floor: self.floors[sections.start],
            trail_len: self.trail.len(),
        });
    }

    /// Marks an item as placed at its lowest offset.
    pub(super) fn lay(&mut self, index: usize) {
        let item = &self.layout.items[index];
        let (sections, offset) = (&item.sections, self.states[index].lowest);
        self.set(index, offset, Status::Placed);
        self.placed += 1;
        self.floors[sections.clone()].fill(offset + item.size);
        self.remaining[sections.clone()]
            .iter_mut()
            .for_each(|load| *load -= item.size);
        self.crossings[sections.start + 1..sections.end]
            .iter_mut()
            .for_each(|count| *count -= 1);
    }

    pub(super) fn set(&mut self, item: usize, lowest: u64, status: Status) {
        self.trail.push((item, self.states[item]));
        self.states[item] = ItemState { lowest, status };
    }

    pub(super) fn undo(&mut self) -> Option<Move> {
        let undone = self.moves.pop()?;
        for (item, state) in self.trail.drain(undone.trail_len..).rev() {
            self.states[item] = state;
        }
        let sections = &undone.sections;
        self.floors[sections.clone()].fill(undone.floor);
        if let MoveKind::Place { item } = undone.kind {
            let size = self.layout.items[item].size;
            self.placed -= 1;
            self.remaining[sections.clone()]
                .iter_mut()
                .for_each(|load| *load += size);
            self.crossings[sections.start + 1..sections.end]
                .iter_mut()
                .for_each(|count| *count += 1);
        }
        Some(undone)
    }
}

/// The smallest range that holds both.
pub(super) fn hull(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}
