//! Which move to try next.

use std::cmp::Reverse;
use std::ops::Range;

use fastrand::Rng;

use super::layout::Layout;
use super::skyline::Skyline;

/// The share of a section's blame that outlasts a restart.
const BLAME_RETAINED: f32 = 0.7;

/// Each attempt scales the measure by which it ranks an item by up to this much more.
const RANK_NOISE: f32 = 0.3;

/// Half of the attempts ignore steps in the skyline of up to 2^-n of the load, for an n in this
/// range. Sizes that differ only by rounding would otherwise break every level into slivers.
const NEGLIGIBLE_DEPTH_SHIFTS: Range<u32> = 8..14;

pub(super) enum Next {
    Place(usize),
    /// The valley has no candidate.
    Fill(Range<usize>),
    /// The valley is so shallow that it is better treated as level with its lower wall.
    Smooth {
        valley: Range<usize>,
        wall: u64,
    },
    Done,
}

pub(super) struct Branching {
    /// Per section, how many recent dead ends showed there.
    blame: Vec<f32>,
    /// The search stays among the items connected to this section until they are all placed.
    focus: usize,
    /// Per item, the highest load during its lifetime.
    peak_loads: Vec<u64>,
    /// Per item, the sum of the pressure on its sections, which is 1 at the highest load.
    pressures: Vec<f32>,
    /// Per item; of the candidates for a section, the highest goes first.
    ranks: Vec<(u64, u32, u64)>,
    /// Whether candidates that leave a simpler skyline go before those of a higher rank.
    prefers_flush: bool,
    /// Valleys up to this deep are smoothed over.
    negligible_depth: u64,
    /// Scratch: per boundary, the change in the number of candidates.
    candidate_steps: Vec<i32>,
}

/// A section to branch on. The least is the best.
#[derive(PartialEq, PartialOrd)]
struct Urgency {
    options_per_blame: f32,
    slack: u64,
    floor: u64,
}

impl Branching {
    pub(super) fn new(layout: &Layout) -> Self {
        let max_load = layout.loads.iter().copied().max().unwrap_or(1) as f32;
        // The eighth power, so that only sections near the highest load count.
        let pressure = |&load: &u64| (0..3).fold(load as f32 / max_load, |power, _| power * power);
        let loads_by_item = || {
            layout
                .items
                .iter()
                .map(|item| layout.loads[item.sections.clone()].iter())
        };
        Self {
            blame: vec![0.0; layout.loads.len()],
            focus: 0,
            peak_loads: loads_by_item()
                .map(|loads| loads.copied().max().unwrap_or(0))
                .collect(),
            pressures: loads_by_item()
                .map(|loads| loads.map(pressure).sum())
                .collect(),
            ranks: Vec::new(),
            prefers_flush: false,
            negligible_depth: 0,
            candidate_steps: vec![0; layout.loads.len() + 1],
        }
    }

    /// Draws a new way of ranking the items.
    pub(super) fn restart(&mut self, layout: &Layout, rng: &mut Rng) {
        self.blame
            .iter_mut()
            .for_each(|blame| *blame *= BLAME_RETAINED);
        let max_load = layout.loads.iter().max().unwrap_or(&0);
        self.negligible_depth = if rng.bool() {
            max_load >> rng.u32(NEGLIGIBLE_DEPTH_SHIFTS)
        } else {
            0
        };
        self.prefers_flush = rng.u8(..3) == 0;
        let (busiest_first, by_area, by_pressure) = (rng.bool(), rng.bool(), rng.bool());
        let mut noise = 1.0;
        let rank = |index: usize| {
            let item = &layout.items[index];
            // Items of one lifetime stack only in their own order, so noise must not change that.
            if index == 0 || layout.items[index - 1].sections != item.sections {
                noise = 1.0 + RANK_NOISE * rng.f32();
            }
            let length = if by_pressure {
                self.pressures[index]
            } else {
                item.sections.len() as f32
            };
            let thickness = if by_area { item.size as f32 } else { 1.0 };
            let measure = length * thickness * noise;
            let peak_load = if busiest_first {
                self.peak_loads[index]
            } else {
                0
            };
            // The bits of floats that are not negative sort as the floats do.
            (peak_load, measure.to_bits(), item.size)
        };
        self.ranks = (0..layout.items.len()).map(rank).collect();
    }

    pub(super) fn blame(&mut self, section: usize) {
        self.blame[section] += 1.0;
        self.focus = section;
    }

    pub(super) fn next(&mut self, skyline: &mut Skyline) -> Next {
        let Some(mut start) = self.start_of_focus(skyline) else {
            return Next::Done;
        };
        let mut best: Option<(Urgency, usize, Range<usize>)> = None;
        loop {
            let level = level_from(skyline, start);
            skyline.work += level.len() as u64;
            let walls = skyline.walls(&level);
            let lower_wall = walls.into_iter().flatten().min();
            if lower_wall.is_none_or(|wall| wall > skyline.floors[start]) {
                if let Some(wall) =
                    lower_wall.filter(|&wall| self.can_smooth(skyline, &level, wall))
                {
                    return Next::Smooth {
                        valley: level,
                        wall,
                    };
                }
                let Some((urgency, section)) = self.most_urgent_section(skyline, &level) else {
                    return Next::Fill(level);
                };
                if best.as_ref().is_none_or(|(least, ..)| urgency < *least) {
                    best = Some((urgency, section, level.clone()));
                }
            }
            if walls[1].is_none() {
                let (_, section, valley) = best.expect("the lowest level is a valley");
                return Next::Place(self.best_candidate(skyline, section, &valley));
            }
            start = level.end;
        }
    }

    fn can_smooth(&self, skyline: &Skyline, valley: &Range<usize>, wall: u64) -> bool {
        wall - skyline.floors[valley.start] <= self.negligible_depth
            && (valley.clone()).all(|section| wall <= skyline.highest_start(section))
    }

    /// The first of the sections that unplaced items connect to the focus.
    fn start_of_focus(&mut self, skyline: &Skyline) -> Option<usize> {
        let sections = (self.focus..skyline.floors.len()).chain(0..self.focus);
        self.focus = sections
            .into_iter()
            .find(|&section| skyline.remaining[section] > 0)?;
        (0..=self.focus).rfind(|&boundary| skyline.crossings[boundary] == 0)
    }

    /// The section of a valley that is likeliest to fail, if the valley has any candidate.
    fn most_urgent_section(
        &mut self,
        skyline: &mut Skyline,
        valley: &Range<usize>,
    ) -> Option<(Urgency, usize)> {
        let items = skyline.layout.items_starting_in(valley);
        skyline.work += (items.len() + valley.len()) as u64;
        self.candidate_steps[valley.start..=valley.end].fill(0);
        for item in items.filter(|&item| skyline.is_candidate(item, valley)) {
            let sections = &skyline.layout.items[item].sections;
            self.candidate_steps[sections.start] += 1;
            self.candidate_steps[sections.end] -= 1;
        }

        let floor = skyline.floors[valley.start];
        let mut best: Option<(Urgency, usize)> = None;
        let mut candidates = 0;
        for section in valley.clone() {
            candidates += self.candidate_steps[section];
            if candidates == 0 {
                continue;
            }
            let slack = skyline.highest_start(section) - floor;
            // With slack, leaving the floor empty is one more option.
            let options = candidates + i32::from(slack > 0);
            let options_per_blame = options as f32 / (1.0 + self.blame[section]);
            let urgency = Urgency {
                options_per_blame,
                slack,
                floor,
            };
            if best.as_ref().is_none_or(|(least, _)| urgency < *least) {
                best = Some((urgency, section));
            }
        }
        best
    }

    fn best_candidate(&self, skyline: &Skyline, section: usize, valley: &Range<usize>) -> usize {
        let flushness = |item| {
            if self.prefers_flush {
                flushness(skyline, item, valley)
            } else {
                0
            }
        };
        (skyline.layout.members[section].iter().copied())
            .filter(|&item| skyline.is_candidate(item, valley))
            .max_by_key(|&item| (flushness(item), self.ranks[item], Reverse(item)))
            .expect("the section was chosen for having candidates")
    }
}

/// The sections from `start` that are connected and have the same floor.
fn level_from(skyline: &Skyline, start: usize) -> Range<usize> {
    let floor = skyline.floors[start];
    let later = skyline.floors[start + 1..]
        .iter()
        .zip(&skyline.crossings[start + 1..]);
    start
        ..start
            + 1
            + later
                .take_while(|&(&next, &crossings)| next == floor && crossings > 0)
                .count()
}

/// One point for each wall of the valley that an item touches, and one more if it is as high.
fn flushness(skyline: &Skyline, item: usize, valley: &Range<usize>) -> u8 {
    let item = &skyline.layout.items[item];
    let top = skyline.floors[valley.start] + item.size;
    let touches = [
        item.sections.start == valley.start,
        item.sections.end == valley.end,
    ];
    (touches.into_iter().zip(skyline.walls(valley)))
        .map(|(touches, wall)| u8::from(touches) * (1 + u8::from(wall == Some(top))))
        .sum()
}
