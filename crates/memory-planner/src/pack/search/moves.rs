//! The moves of the search, and what each implies for the unplaced items.

use std::ops::Range;

use super::skyline::{DeadEnd, ItemState, MoveKind, Skyline, Status, Step, hull};

impl Skyline<'_> {
    /// Puts a candidate beneath all the unplaced items that it is live with.
    pub(super) fn place(&mut self, item: usize) -> Step {
        let layout = self.layout;
        let (sections, size) = (&layout.items[item].sections, layout.items[item].size);
        let top = self.states[item].lowest + size;
        self.begin(MoveKind::Place { item }, sections);
        self.lay(item);

        let mut affected = sections.clone();
        self.work += layout.neighbours[item].len() as u64;
        for &other in &layout.neighbours[item] {
            if self.states[other].status == Status::Placed {
                continue;
            }
            let lowest = self.offset_from(other, top, sections)?;
            if lowest >= self.states[other].lowest {
                self.set(other, lowest, Status::Supported);
                affected = hull(&affected, &layout.items[other].sections);
            }
            // Two items of one lifetime that lie on each other can trade places, so one order is
            // enough: that of the items.
            if layout.is_unconstrained
                && other < item
                && layout.items[other].sections == *sections
                && self.states[other].lowest == top
            {
                self.set(other, top + 1, Status::Waiting);
            }
        }
        self.check(affected)
    }

    /// Gives up the space in a valley that has no candidate, up to its lower wall.
    pub(super) fn fill(&mut self, valley: Range<usize>) -> Step {
        let layout = self.layout;
        let floor = self.floors[valley.start];
        let walls = self.walls(&valley);
        let cause = valley.start - usize::from(walls[0].is_some())
            ..valley.end + usize::from(walls[1].is_some());
        let dead_end = || DeadEnd {
            section: valley.start,
            cause: valley.clone(),
        };
        let wall = walls.into_iter().flatten().min().ok_or_else(dead_end)?;
        self.begin(MoveKind::Forced { cause }, &valley);
        self.floors[valley.clone()].fill(wall);
        for index in layout.items_starting_in(&valley) {
            let item = &layout.items[index];
            if self.states[index].status == Status::Placed || item.sections.end > valley.end {
                continue;
            }
            // The item could drop into the space given up, and that placement is explored too.
            if self.offset_from(index, floor, &valley)? + item.size <= wall {
                return Err(dead_end());
            }
            self.postpone(index, wall, &valley)?;
        }
        self.check(valley)
    }

    /// Raises a valley to `wall` and keeps its candidates. This may lose solutions, so a search
    /// that has done it proves nothing by failing.
    pub(super) fn smooth(&mut self, valley: Range<usize>, wall: u64) -> Step {
        self.begin(
            MoveKind::Forced {
                cause: valley.clone(),
            },
            &valley,
        );
        self.floors[valley.clone()].fill(wall);
        for item in self.layout.items_starting_in(&valley) {
            let ItemState { lowest, status } = self.states[item];
            if status != Status::Placed && lowest < wall {
                self.set(item, self.offset_from(item, wall, &valley)?, status);
            }
        }
        self.check(valley)
    }

    /// Undoes moves back to the last placement that touches `cause`, and takes its alternative.
    /// `None` means that there is no such placement, so the dead end was unavoidable.
    pub(super) fn backtrack(&mut self, mut cause: Range<usize>) -> Option<Step> {
        loop {
            let undone = self.undo()?;
            if undone.sections.end <= cause.start || cause.end <= undone.sections.start {
                continue;
            }
            match undone.kind {
                MoveKind::Place { item } => {
                    return Some(self.reject(item, hull(&cause, &undone.sections)));
                }
                MoveKind::Forced { cause: earlier } => cause = hull(&cause, &earlier),
            }
        }
    }

    /// Rules that some unplaced item lies beneath `item`.
    fn reject(&mut self, item: usize, cause: Range<usize>) -> Step {
        let layout = self.layout;
        let rejected = &layout.items[item];
        let sections = &rejected.sections;
        self.begin(MoveKind::Forced { cause }, sections);
        self.work += layout.neighbours[item].len() as u64;
        let thinnest = (layout.neighbours[item].iter())
            .filter(|&&other| self.states[other].status != Status::Placed)
            .map(|&other| layout.items[other].size)
            .min()
            .ok_or_else(|| DeadEnd {
                section: sections.start,
                cause: sections.clone(),
            })?;
        let address = self.floors[sections.start] + thinnest;
        self.postpone(item, address, sections)?;

        // An identical item would only fail in the same way.
        for twin in layout.items_starting_in(&(sections.start..sections.start + 1)) {
            let other = &layout.items[twin];
            if layout.is_unconstrained
                && (other.size, &other.sections) == (rejected.size, sections)
                && self.states[twin].status == Status::Supported
            {
                self.postpone(twin, address, sections)?;
            }
        }
        self.check(sections.clone())
    }

    /// Makes an item wait for a support that reaches `address`, for reasons within `cause`.
    fn postpone(&mut self, item: usize, address: u64, cause: &Range<usize>) -> Step {
        let lowest = self.offset_from(item, address, cause)?;
        self.set(item, lowest.max(self.states[item].lowest), Status::Waiting);
        Ok(())
    }

    /// The lowest offset of an item that was pushed up to `address` by the sections in `cause`.
    fn offset_from(&self, item: usize, address: u64, cause: &Range<usize>) -> Result<u64, DeadEnd> {
        let item = &self.layout.items[item];
        (item.offset_from(address))
            .filter(|&offset| item.end_at(offset) <= self.height)
            .ok_or_else(|| DeadEnd {
                section: cause.start.max(item.sections.start),
                cause: cause.clone(),
            })
    }
}
