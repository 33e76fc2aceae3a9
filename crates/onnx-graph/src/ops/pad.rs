//! Padding and cropping.

use std::borrow::Cow;

use bytes::Bytes;

use super::call::missing;
use super::elements::{Writer, buffer};
use super::program::{Program, Register};
use super::types::{around, axes, sizes, tensor_type, width};
use super::{Call, Plan, Result, ensure, invalid};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

/// What happens to one axis. Negative pads crop it first, and the rest then extend what is left.
#[derive(Clone, Copy)]
struct Axis {
    index: usize,
    cropped: usize,
    kept: usize,
    before: usize,
    after: usize,
}

impl Axis {
    fn new(index: usize, size: usize, before: i64, after: i64) -> Result<Self> {
        let [cropped, cropped_end] = [before, after].map(|pad| pad.min(0).unsigned_abs() as usize);
        let kept = size.checked_sub(cropped.saturating_add(cropped_end));
        Ok(Self {
            index,
            cropped,
            kept: kept.ok_or_else(|| invalid!("it crops more than an axis of size {size}"))?,
            before: before.max(0) as usize,
            after: after.max(0) as usize,
        })
    }

    fn size(self) -> usize {
        self.kept
            .saturating_add(self.before)
            .saturating_add(self.after)
    }

    /// The kept position that a position outside them copies.
    fn source(self, mode: Mode, position: i64) -> Option<usize> {
        let last = self.kept as i64 - 1;
        let source = match mode {
            Mode::Constant => return None,
            Mode::Edge => position.clamp(0, last),
            Mode::Wrap => position.rem_euclid(last + 1),
            Mode::Reflect => last - (position.rem_euclid((2 * last).max(1)) - last).abs(),
        };
        Some(source as usize)
    }

    fn apply(self, input: &[u8], shape: &[usize], mode: Mode, fill: &[u8]) -> Result<Vec<u8>> {
        let (outer, size, inner) = around(shape, self.index);
        let unit = inner * fill.len();
        let mut padded = buffer(outer * self.size() * unit)?;
        for block in 0..outer {
            let kept = &input[(block * size + self.cropped) * unit..][..self.kept * unit];
            let extend = |padded: &mut Vec<u8>, positions: std::ops::Range<i64>| {
                for position in positions {
                    match self.source(mode, position) {
                        Some(source) => padded.extend_from_slice(&kept[source * unit..][..unit]),
                        None => padded.extend(fill.iter().cycle().take(unit)),
                    }
                }
            };
            extend(&mut padded, -(self.before as i64)..0);
            padded.extend_from_slice(kept);
            extend(
                &mut padded,
                self.kept as i64..(self.kept + self.after) as i64,
            );
        }
        Ok(padded)
    }
}

pub(super) fn pad(call: &Call) -> Result<Plan> {
    let modes = [
        ("constant", Mode::Constant),
        ("reflect", Mode::Reflect),
        ("edge", Mode::Edge),
        ("wrap", Mode::Wrap),
    ];
    let mode = call.choice("mode", &modes)?;
    let input = call.input(0)?.clone();
    let axes = padded_axes(call)?;
    let mut shape = input.shape().to_vec();
    for axis in &axes {
        ensure!(
            mode == Mode::Constant || axis.kept > 0 || axis.size() == 0,
            "it has nothing to repeat"
        );
        shape[axis.index] = axis.size();
    }
    let default_fill = default_fill(call)?;
    let output = tensor_type(input.data_type(), shape)?;
    Ok(Plan::single(call, output, move |inputs, _| {
        let fill = default_fill.as_deref().unwrap_or_else(|| inputs[2]);
        let (mut current, mut shape) = (Cow::Borrowed(inputs[0]), input.shape().to_vec());
        for axis in &axes {
            current = axis.apply(&current, &shape, mode, fill)?.into();
            shape[axis.index] = axis.size();
        }
        Ok(current.into_owned().into())
    }))
}

/// The axes that change, those that shrink first.
fn padded_axes(call: &Call) -> Result<Vec<Axis>> {
    let shape = call.shape(0)?;
    let pads = call.ints_from(1, "pads")?.ok_or_else(|| missing("pads"))?;
    let chosen = chosen_axes(call.known_ints(3).as_deref(), shape.len())?;
    ensure!(
        pads.len() == 2 * chosen.len(),
        "it needs two pads for each of {} axes",
        chosen.len()
    );
    let (before, after) = pads.split_at(chosen.len());
    let changed = (0..chosen.len()).filter(|&i| (before[i], after[i]) != (0, 0));
    let axis = |i: usize| Axis::new(chosen[i], shape[chosen[i]], before[i], after[i]);
    let mut axes: Vec<_> = changed.map(axis).collect::<Result<_>>()?;
    axes.sort_by_key(|axis| axis.size() > shape[axis.index]);
    Ok(axes)
}

fn chosen_axes(given: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    given.map_or_else(|| Ok((0..rank).collect()), |given| axes(given, rank))
}

/// The element to pad with, unless the third input gives it.
fn default_fill(call: &Call) -> Result<Option<Bytes>> {
    let data_type = call.data_type(0)?;
    match call.optional(2).filter(|value| value.element_count() > 0) {
        Some(value) => {
            call.check_same_type([2])?;
            ensure!(
                value.byte_len() == width(data_type),
                "its constant_value must be a scalar"
            );
            Ok(None)
        }
        None => {
            let value = call.float("value")?.unwrap_or(0.0);
            Writer::floats(&tensor_type(data_type, [])?, [value.into()]).map(Some)
        }
    }
}

pub(super) fn center_crop_pad(call: &Call) -> Result<Plan> {
    let shape = call.shape(0)?;
    let chosen = chosen_axes(call.ints("axes")?, shape.len())?;
    let target = sizes(&call.known_ints(1).unwrap_or_default(), "its shape")?;
    ensure!(
        target.len() == chosen.len(),
        "it needs {} sizes",
        chosen.len()
    );
    let mut pads = vec![0; 2 * shape.len()];
    for (axis, size) in chosen.into_iter().zip(target) {
        let change = size as i64 - shape[axis] as i64;
        pads[axis] = change / 2;
        pads[axis + shape.len()] = change - change / 2;
    }
    let mut program = Program::new(call);
    let pads = program.vector(&pads)?;
    let result = program.op("Pad", &[Register(0), pads])?;
    program.finish(&[result])
}
