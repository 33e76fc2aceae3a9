//! A complete search for a placement within a given height.
//!
//! Items are placed from the bottom up. Each decision takes an item in a valley of the skyline and
//! either rests it on the valley's floor or, on backtracking, rules that some unplaced item lies
//! beneath it. If any placement exists, so does one in which no item can drop lower, and only those
//! are explored. That idea and the per-section bound come from Moffitt's MiniMalloc (ASPLOS 2023).
//!
//! Two things keep a wrong early decision from being fatal. A dead end names the sections that
//! caused it, so decisions elsewhere are skipped when backtracking. And attempts are short: each
//! ranks the items afresh, and goes first to the sections where earlier ones failed.

mod branching;
mod layout;
mod moves;
mod skyline;

use fastrand::Rng;

use super::instance::Instance;
use branching::{Branching, Next};
use layout::Layout;
use skyline::Skyline;

/// With more pairs of items that are live together, the search would need over 100 MB.
const MAX_NEIGHBOUR_PAIRS: u64 = 4_000_000;

/// The shortest attempts give up after this many dead ends in a row without getting further.
const BASE_PATIENCE: u64 = 100;

pub(super) enum Outcome {
    Placed(Vec<u64>),
    Impossible,
    GaveUp,
}

pub(super) struct Search {
    layout: Layout,
    branching: Branching,
    attempts: u64,
    work: u64,
}

impl Search {
    /// Roughly the work of placing every item once, or `None` if the instance is too large.
    pub(super) fn entry_work(instance: &Instance) -> Option<u64> {
        let items = instance.items.len();
        let pairs: u64 = (0..items)
            .map(|item| instance.later_neighbours(item).len() as u64)
            .sum();
        (pairs <= MAX_NEIGHBOUR_PAIRS)
            .then(|| 2 * pairs + items as u64 * instance.loads.len() as u64)
    }

    pub(super) fn new(instance: &Instance) -> Self {
        let layout = Layout::new(instance);
        Self {
            branching: Branching::new(&layout),
            layout,
            attempts: 0,
            work: 0,
        }
    }

    pub(super) fn work(&self) -> u64 {
        self.work
    }

    /// One attempt to place every item within `height`. Later attempts are at times more patient,
    /// without limit, so that repeating them decides every instance in the end.
    pub(super) fn attempt(&mut self, height: u64, budget: u64, rng: &mut Rng) -> Outcome {
        self.attempts += 1;
        let patience = BASE_PATIENCE * luby(self.attempts);
        self.branching.restart(&self.layout, rng);
        let mut skyline = Skyline::new(&self.layout, height);
        let outcome = descend(&mut skyline, &mut self.branching, patience, budget);
        self.work += skyline.work;
        outcome
    }
}

fn descend(
    skyline: &mut Skyline,
    branching: &mut Branching,
    patience: u64,
    budget: u64,
) -> Outcome {
    if !skyline.is_viable_at_start() {
        return Outcome::Impossible;
    }
    let mut is_exhaustive = true;
    let (mut most_placed, mut dead_ends) = (0, 0);
    while skyline.work < budget {
        let mut step = match branching.next(skyline) {
            Next::Done => return Outcome::Placed(skyline.offsets()),
            Next::Place(item) => skyline.place(item),
            Next::Smooth { valley, wall } => {
                is_exhaustive = false;
                skyline.smooth(valley, wall)
            }
            Next::Fill(valley) => skyline.fill(valley),
        };
        if skyline.placed > most_placed {
            (most_placed, dead_ends) = (skyline.placed, 0);
        }
        while let Err(dead_end) = step {
            branching.blame(dead_end.section);
            let Some(alternative) = skyline.backtrack(dead_end.cause) else {
                return if is_exhaustive {
                    Outcome::Impossible
                } else {
                    Outcome::GaveUp
                };
            };
            dead_ends += 1;
            if dead_ends > patience {
                return Outcome::GaveUp;
            }
            step = alternative;
        }
    }
    Outcome::GaveUp
}

/// Term `index` of 1, 1, 2, 1, 1, 2, 4, 1...: the restart lengths that waste the least when
/// nothing is known about the best length (Luby, Sinclair and Zuckerman).
fn luby(mut index: u64) -> u64 {
    while !(index + 1).is_power_of_two() {
        index -= (1 << index.ilog2()) - 1;
    }
    index.div_ceil(2)
}
