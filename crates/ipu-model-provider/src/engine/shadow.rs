//! Shadow memory: which tensor each part of an arena really holds.
//!
//! It follows the writes that happen, not the overlaps that the plan would predict, so it shares
//! no reasoning with the planner whose mistakes it is there to find.

use std::collections::{BTreeMap, HashMap};

use ipu_executable::{Plan, TensorId};

use super::MemoryFault;
use super::arena::Place;

#[derive(Default)]
pub(super) struct Shadow {
    /// The tensors whose bytes are all in place, by start, each with its end. None overlap.
    intact: BTreeMap<usize, (usize, TensorId)>,
    /// Every tensor written in this run.
    states: HashMap<TensorId, State>,
}

enum State {
    Intact,
    Overwritten { by: TensorId },
}

impl Shadow {
    pub(super) fn record_write(&mut self, tensor: TensorId, place: &Place) {
        let (start, end) = (place.bytes.start, place.bytes.end);
        if start < end {
            while let Some((&other_start, &(other_end, other))) =
                self.intact.range(..end).next_back()
                && other_end > start
            {
                self.intact.remove(&other_start);
                self.states.insert(other, State::Overwritten { by: tensor });
            }
            self.intact.insert(start, (end, tensor));
        }
        self.states.insert(tensor, State::Intact);
    }

    /// What is wrong, if anything, with reading `tensor` during the step at `position`.
    pub(super) fn fault(
        &self,
        plan: &Plan,
        tensor: TensorId,
        place: &Place,
        position: usize,
    ) -> Option<MemoryFault> {
        match self.states.get(&tensor) {
            None => Some(MemoryFault::Unwritten),
            Some(&State::Overwritten { by }) => Some(MemoryFault::Overwritten {
                by: plan.tensor(by).name.clone(),
            }),
            Some(State::Intact) => (!place.steps.contains(&position)).then_some(MemoryFault::Dead),
        }
    }
}
