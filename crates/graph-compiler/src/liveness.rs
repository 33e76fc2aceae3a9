//! The one evaluator that turns an order into lifetimes and a peak, for our order and the
//! model's alike.
//!
//! A *position* counts steps along the order. A model with no steps still has position 0, at
//! which its inputs are live.

use std::ops::Range;

use ipu_executable::TensorId;

use crate::dataflow::{Dataflow, StepIndex, Unit};

/// An order of the steps, and the memory that it needs.
#[derive(Debug)]
pub(crate) struct Liveness {
    pub(crate) order: Vec<StepIndex>,
    pub(crate) chains: Vec<Chain>,
}

/// Activations that share one region of memory, because each overwrites the one before.
#[derive(Debug)]
pub(crate) struct Chain {
    /// Never empty.
    pub(crate) lives: Vec<Life>,
    pub(crate) bytes: u64,
}

/// When one activation is live.
#[derive(Debug)]
pub(crate) struct Life {
    pub(crate) tensor: TensorId,
    pub(crate) positions: Range<usize>,
    pub(crate) is_input: bool,
}

impl Chain {
    pub(crate) fn positions(&self) -> Range<usize> {
        self.lives[0].positions.start..self.lives[self.lives.len() - 1].positions.end
    }
}

impl Liveness {
    pub(crate) fn of(dataflow: &Dataflow, order: Vec<StepIndex>) -> Self {
        let needed_until = needed_until(dataflow, &order);
        let end = order.len().max(1);
        let mut chains: Vec<Chain> = Vec::new();
        let mut chain_of = vec![0; dataflow.bytes.len()];
        let mut add = |tensor: TensorId, start: usize, is_input, replaced: Option<&TensorId>| {
            let chain = replaced.map_or(chains.len(), |old| chain_of[old.index()]);
            if replaced.is_none() {
                chains.push(Chain {
                    lives: Vec::new(),
                    bytes: dataflow.size(tensor, Unit::BYTE),
                });
            }
            chain_of[tensor.index()] = chain;
            chains[chain].lives.push(Life {
                tensor,
                positions: start..needed_until[tensor.index()].clamp(start + 1, end),
                is_input,
            });
        };
        for &input in &dataflow.inputs {
            add(input, 0, true, None);
        }
        for (position, &step) in order.iter().enumerate() {
            let access = &dataflow.steps[step];
            let dies_here = |input: &&TensorId| needed_until[input.index()] == position + 1;
            let replaced = access.overwritable.iter().find(dies_here);
            for &result in &access.writes {
                add(result, position, false, replaced);
            }
        }
        Self { order, chains }
    }

    /// The number of positions.
    pub(crate) fn len(&self) -> usize {
        self.order.len().max(1)
    }

    /// The memory live at each position.
    pub(crate) fn live(&self, unit: Unit) -> Vec<u64> {
        self.sum_over(unit, Chain::positions)
    }

    /// The bytes that are live both at each position and at the next.
    pub(crate) fn bytes_carried_on(&self) -> Vec<u64> {
        self.sum_over(Unit::BYTE, |chain| {
            let positions = chain.positions();
            positions.start..positions.end - 1
        })
    }

    pub(crate) fn peak(&self, unit: Unit) -> u64 {
        self.live(unit).into_iter().max().unwrap_or(0)
    }

    fn sum_over(&self, unit: Unit, span: impl Fn(&Chain) -> Range<usize>) -> Vec<u64> {
        let mut changes = vec![0_i64; self.len() + 1];
        for chain in &self.chains {
            let (span, size) = (span(chain), unit.measure(chain.bytes).cast_signed());
            changes[span.start] += size;
            changes[span.end] -= size;
        }
        let running_total = |total: &mut i64, change: &i64| {
            *total += change;
            Some(total.cast_unsigned())
        };
        changes[..self.len()]
            .iter()
            .scan(0, running_total)
            .collect()
    }
}

/// For each tensor, the position after its last reader. Outputs are read after every step.
fn needed_until(dataflow: &Dataflow, order: &[StepIndex]) -> Vec<usize> {
    let mut until = vec![0; dataflow.bytes.len()];
    for (position, &step) in order.iter().enumerate() {
        for tensor in &dataflow.steps[step].reads {
            until[tensor.index()] = position + 1;
        }
    }
    for output in &dataflow.outputs {
        until[output.index()] = usize::MAX;
    }
    until
}
