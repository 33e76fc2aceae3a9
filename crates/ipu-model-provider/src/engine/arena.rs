//! The host memory that stands for one IPU's activations.

use std::collections::HashMap;
use std::ops::Range;

use ipu_executable::{Plan, TensorId};

use super::EngineError;

/// Where the plan puts one activation.
pub(super) struct Place {
    pub(super) bytes: Range<usize>,
    /// Tensors with the same buffer are meant to overwrite each other.
    pub(super) buffer: usize,
    /// The steps during which the buffer is live.
    pub(super) steps: Range<usize>,
}

/// Its methods take activations that have a buffer in the stage. In a validated plan, all that the
/// stage touches do.
pub(super) struct Arena {
    memory: Vec<u8>,
    places: HashMap<TensorId, Place>,
}

impl Arena {
    pub(super) fn new(plan: &Plan, ipu: usize) -> Result<Self, EngineError> {
        let stage = &plan.stages[ipu];
        let bytes = stage.arena_grains.saturating_mul(plan.bytes_per_grain());
        let memory = zeroed(bytes).ok_or(EngineError::HostMemory { ipu, bytes })?;
        let mut places = HashMap::new();
        for (index, buffer) in stage.buffers.iter().enumerate() {
            // Every buffer lies inside the arena, whose size has just been shown to fit a `usize`.
            let start = (buffer.offset_grains * plan.bytes_per_grain()) as usize;
            let place = || Place {
                bytes: start..start + buffer.size_bytes as usize,
                buffer: index,
                steps: buffer.steps.clone(),
            };
            places.extend(buffer.tensors.iter().map(|&tensor| (tensor, place())));
        }
        Ok(Self { memory, places })
    }

    pub(super) fn place(&self, tensor: TensorId) -> &Place {
        &self.places[&tensor]
    }

    pub(super) fn bytes(&self, tensor: TensorId) -> &[u8] {
        &self.memory[self.places[&tensor].bytes.clone()]
    }

    pub(super) fn bytes_mut(&mut self, tensor: TensorId) -> &mut [u8] {
        &mut self.memory[self.places[&tensor].bytes.clone()]
    }
}

fn zeroed(bytes: u64) -> Option<Vec<u8>> {
    let bytes = usize::try_from(bytes).ok()?;
    // `vec!` gets its zeroed pages lazily but aborts when refused, so ask the fallible way first.
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(bytes).ok()?;
    drop(std::hint::black_box(probe));
    Some(vec![0; bytes])
}
