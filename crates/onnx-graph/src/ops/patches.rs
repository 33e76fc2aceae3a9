//! Turns a dense 2-D convolution into a pointwise one over its patches.
//!
//! tract multiplies pointwise convolutions at full speed but gathers patches element by element,
//! where here they are copied a row at a time.

use super::elements::{Lane, lanes};
use super::window::Window;
use super::{Call, Operand, Plan, Result, tensor_type, tract};

/// The patches are made in one piece, so beyond this tract's piecewise gathering is kinder.
pub(super) const MAX_PATCH_BYTES: u64 = 256 << 20;

/// Plans a `float32` `Conv` that has one group.
pub(super) fn plan(call: &Call, windows: [Window; 2]) -> Result<Plan> {
    let [rows, columns] = windows;
    let size = [rows.positions(false)?, columns.positions(false)?];
    let (input, weights) = (call.input(0)?, call.shape(1)?);
    let terms = weights[1..].iter().product();
    let mut pointwise = Call {
        attributes: Vec::new(),
        ..call.clone()
    };
    let patches = tensor_type(
        input.data_type(),
        [input.shape()[0], terms, size[0], size[1]],
    )?;
    pointwise.inputs[0] = Some(Operand::new(patches, None)?);
    if let Some(operand) = &mut pointwise.inputs[1] {
        *operand = operand.reshaped(&[weights[0], terms, 1, 1])?;
    }
    let known = call.inputs[0].as_ref().and_then(|input| input.data.clone());
    tract::plan_filling(&pointwise, move |image, patches| {
        let planes = lanes(known.as_deref().unwrap_or(image)).chunks(rows.input * columns.input);
        let mut targets = patches.as_chunks_mut().0.chunks_mut(size[0] * size[1]);
        for plane in planes {
            for (tap, target) in (0..rows.kernel * columns.kernel).zip(&mut targets) {
                let tap = [tap / columns.kernel, tap % columns.kernel];
                copy_tap(plane, target, windows, tap, size);
            }
        }
    })
}

/// Copies what one tap of the kernel reads at each position. Padding stays zero.
fn copy_tap(
    plane: &[Lane],
    target: &mut [Lane],
    windows: [Window; 2],
    tap: [usize; 2],
    size: [usize; 2],
) {
    let [rows, columns] = windows;
    let (row_range, first_row) = on_input(rows, tap[0], size[0]);
    let (column_range, first_column) = on_input(columns, tap[1], size[1]);
    if column_range.is_empty() {
        return;
    }
    for (i, row) in row_range.enumerate() {
        let source = &plane[(first_row + i * rows.stride) * columns.input + first_column..];
        let target = &mut target[row * size[1]..][column_range.clone()];
        if columns.stride == 1 {
            target.copy_from_slice(&source[..target.len()]);
        } else {
            for (to, from) in target.iter_mut().zip(source.chunks(columns.stride)) {
                *to = from[0];
            }
        }
    }
}

/// The positions at which `tap` falls on the input, and where it falls at the first of them.
fn on_input(window: Window, tap: usize, positions: usize) -> (std::ops::Range<usize>, usize) {
    let offset = tap * window.dilation;
    let reaching = |end: usize| {
        end.saturating_sub(offset)
            .div_ceil(window.stride)
            .min(positions)
    };
    let range = reaching(window.before)..reaching(window.before + window.input);
    let first = (range.start * window.stride + offset).saturating_sub(window.before);
    (range, first)
}
