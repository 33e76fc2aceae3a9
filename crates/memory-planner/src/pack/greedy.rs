//! An endless series of greedy passes. No one method or order is good on every input, and a pass is
//! cheap, so the planner tries many.

use std::cmp::Reverse;

use fastrand::Rng;

use super::instance::{Instance, Item};
use super::{bottom_up, first_fit};

/// Priorities are logarithms; this much more stands for twice the size.
const OCTAVE: u64 = 1 << 16;

/// The work of ranking and sorting one item.
const WORK_PER_ITEM: u64 = 40;

/// After the standard recipes, each random one is followed by this many passes that promote the
/// items that stuck out.
const REPAIRS_PER_RECIPE: usize = 7;

#[derive(Clone, Copy, Default, PartialEq)]
enum Method {
    /// First fit, with items of equal priority in time order, which is optimal for equal sizes.
    #[default]
    Forwards,
    /// The same in reverse time order.
    Backwards,
    BottomUp,
}

/// How to rank items and place them.
#[derive(Clone, Copy)]
struct Recipe {
    method: Method,
    /// The influence of the lifetime against that of the size, in eighths.
    lifetime_share: u64,
    /// Priorities are rounded to multiples of this, so that similar items count as equal.
    class_width: u64,
}

const STANDARD_RECIPES: [Recipe; 8] = [
    Recipe::new(Method::Forwards, 0, 1),
    Recipe::new(Method::BottomUp, 4, 1),
    Recipe::new(Method::Backwards, 0, 1),
    Recipe::new(Method::BottomUp, 8, 1),
    Recipe::new(Method::Forwards, 0, 3 * OCTAVE),
    Recipe::new(Method::BottomUp, 6, 1),
    Recipe::new(Method::Backwards, 2, OCTAVE),
    Recipe::new(Method::Forwards, 4, 1),
];

impl Recipe {
    const fn new(method: Method, lifetime_share: u64, class_width: u64) -> Self {
        Self {
            method,
            lifetime_share,
            class_width,
        }
    }

    /// First fit does best when size counts most, and bottom-up when lifetime does.
    fn random(rng: &mut Rng) -> Self {
        match rng.u8(..4) {
            0 => Self::new(Method::Forwards, rng.u64(0..=4), rng.u64(1..3 * OCTAVE)),
            1 => Self::new(Method::Backwards, rng.u64(0..=4), rng.u64(1..3 * OCTAVE)),
            _ => Self::new(Method::BottomUp, rng.u64(2..=8), rng.u64(1..OCTAVE / 4)),
        }
    }

    fn priority(self, item: &Item) -> u64 {
        let size = log2(item.size) * (8 - self.lifetime_share);
        let lifetime = log2(item.sections.len() as u64) * self.lifetime_share;
        ((size + lifetime) / 8).next_multiple_of(self.class_width)
    }
}

/// A piecewise linear logarithm in units of [`OCTAVE`]. Unlike `f64::log2`, it is the same on
/// every platform.
fn log2(value: u64) -> u64 {
    let whole = value.ilog2();
    let mantissa = (u128::from(value) * u128::from(OCTAVE)) >> whole;
    u64::from(whole) * OCTAVE + (mantissa as u64 - OCTAVE)
}

#[derive(Default)]
pub(super) struct Greedy {
    passes: usize,
    priorities: Vec<u64>,
    method: Method,
    pub(super) work: u64,
}

impl Greedy {
    /// Whether the recipes that are most often the best have all been tried.
    pub(super) fn has_tried_standard_recipes(&self) -> bool {
        self.passes >= STANDARD_RECIPES.len()
    }

    /// Places the items in the next order. Those that end above `target` go earlier next time.
    ///
    /// A pass may give up when it has used `budget`, but the first never does.
    pub(super) fn pass(
        &mut self,
        instance: &Instance,
        target: u64,
        budget: u64,
        rng: &mut Rng,
    ) -> Option<Vec<u64>> {
        let items = &instance.items;
        if let Some(recipe) = self.next_recipe(rng) {
            self.priorities = items.iter().map(|item| recipe.priority(item)).collect();
            self.method = recipe.method;
        }
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_cached_key(|&index| {
            let end = if self.method == Method::Backwards {
                items[index].sections.end
            } else {
                0
            };
            Reverse((self.priorities[index], end))
        });
        self.passes += 1;
        self.work += WORK_PER_ITEM * items.len() as u64;

        let mut work = 0;
        let offsets = if self.method == Method::BottomUp
            && items.iter().all(|item| item.fixed_offset.is_none())
        {
            bottom_up::place(instance, &order, &mut work, budget)
        } else {
            Some(first_fit::place(instance, &order, &mut work))
        };
        self.work += work;
        let offsets = offsets?;
        for ((item, &offset), priority) in items.iter().zip(&offsets).zip(&mut self.priorities) {
            if item.end_at(offset) > target {
                *priority += OCTAVE;
            }
        }
        Some(offsets)
    }

    fn next_recipe(&self, rng: &mut Rng) -> Option<Recipe> {
        let is_due = self.passes.is_multiple_of(REPAIRS_PER_RECIPE + 1);
        (STANDARD_RECIPES.get(self.passes).copied()).or_else(|| is_due.then(|| Recipe::random(rng)))
    }
}
