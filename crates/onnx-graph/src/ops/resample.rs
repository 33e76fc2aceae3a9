//! Combines nearby elements along one axis after another, which is all that pools and `Resize` do.

use std::borrow::Cow;

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::Result;
use super::elements::{Elements, Lane, Writer, buffer, collect, lane_bytes, lane_value, lanes};
use super::types::around;

/// The input positions behind one output position.
#[derive(Clone, Default)]
pub(super) struct Taps {
    pub first: usize,
    pub count: usize,
    /// One for each tap, or a single one for all.
    pub weights: Vec<f64>,
}

impl Taps {
    #[inline]
    fn weight(&self, tap: usize) -> f64 {
        self.weights[tap.min(self.weights.len() - 1)]
    }
}

/// How one axis is resampled.
pub(super) struct Pass {
    pub axis: usize,
    /// The distance between taps.
    pub step: usize,
    /// One for each output position.
    pub taps: Vec<Taps>,
}

/// An estimate of the memory that the passes to `output` take, with their tables.
pub(super) fn scratch_bytes(output: &TensorType) -> u64 {
    let positions: usize = output.shape().iter().sum();
    (positions * 2 * size_of::<Taps>()) as u64
}

/// Folds the taps of every pass with `step`, which is also given the tap's table and number.
pub(super) fn resample<T: Copy>(
    input: &[T],
    shape: &[usize],
    passes: &[Pass],
    start: T,
    step: impl Fn(T, T, &Taps, usize) -> T,
) -> Result<Vec<T>> {
    // Axes that shrink go first, so that nothing in between is larger than both ends.
    let mut passes: Vec<_> = passes.iter().collect();
    passes.sort_by_key(|pass| pass.taps.len() > shape[pass.axis]);
    let mut shape = shape.to_vec();
    let mut current = Cow::Borrowed(input);
    for pass in passes {
        let (outer, size, inner) = around(&shape, pass.axis);
        let mut next = buffer(outer * pass.taps.len() * inner)?;
        for block in (0..outer).map(|block| &current[block * size * inner..][..size * inner]) {
            if inner == 1 {
                next.extend(pass.taps.iter().map(|taps| {
                    let value = |tap| block[taps.first + tap * pass.step];
                    (0..taps.count).fold(start, |total, tap| step(total, value(tap), taps, tap))
                }));
                continue;
            }
            for taps in &pass.taps {
                let row = next.len();
                next.resize(row + inner, start);
                for tap in 0..taps.count {
                    let values = &block[(taps.first + tap * pass.step) * inner..][..inner];
                    for (total, &value) in next[row..].iter_mut().zip(values) {
                        *total = step(*total, value, taps, tap);
                    }
                }
            }
        }
        shape[pass.axis] = pass.taps.len();
        current = Cow::Owned(next);
    }
    Ok(current.into_owned())
}

pub(super) fn weighted_sum(
    input: &[u8],
    shape: &[usize],
    passes: &[Pass],
    output: &TensorType,
) -> Result<Bytes> {
    if output.data_type() == DataType::Float32 {
        let step = |total: Lane, value: Lane, taps: &Taps, tap| {
            (lane_value(&total) + lane_value(&value) * taps.weight(tap) as f32).to_le_bytes()
        };
        return resample(lanes(input), shape, passes, [0; 4], step).map(lane_bytes);
    }
    let input = Elements::new(output.data_type(), input);
    let input = collect(input.len(), input.floats())?;
    let step = |total, value, taps: &Taps, tap| total + value * taps.weight(tap);
    Writer::floats(output, resample(&input, shape, passes, 0.0, step)?)
}
