//! The geometry that convolutions and pools share.

use super::program::ints;
use super::types::{signed, sizes};
use super::{Call, Result, ensure};
use crate::spec::Attribute;

/// Far above real kernels, strides and pads, and low enough that their products cannot overflow.
const MAX_PARAMETER: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let modes = [
            ("NOTSET", Self::Explicit),
            ("", Self::Explicit),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::SameUpper),
            ("SAME_LOWER", Self::SameLower),
        ];
        call.choice("auto_pad", &modes)
    }

    pub(super) fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }
}

/// How a window slides along one spatial axis.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Window {
    /// One for each spatial axis of the first input, with the pads that the attributes spell out.
    pub(super) fn declared(call: &Call, kernel: &[usize]) -> Result<Vec<Self>> {
        let (shape, rank) = (call.shape(0)?, kernel.len());
        ensure!(
            rank > 0 && shape.len() == rank + 2,
            "a kernel of the shape {kernel:?} does not fit an input of the shape {shape:?}"
        );
        let strides = per_axis(call, "strides", rank, 1)?;
        let dilations = per_axis(call, "dilations", rank, 1)?;
        let pads = match AutoPad::of(call)? {
            AutoPad::Explicit => per_axis(call, "pads", 2 * rank, 0)?,
            _ => vec![0; 2 * rank],
        };
        let mut positive = kernel.iter().chain(&strides).chain(&dilations);
        ensure!(
            positive.all(|size| (1..=MAX_PARAMETER).contains(size)),
            "its kernel sizes, strides and dilations must be from 1 to {MAX_PARAMETER}"
        );
        let window = |axis: usize| Self {
            input: shape[axis + 2],
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis],
            after: pads[axis + rank],
        };
        Ok((0..rank).map(window).collect())
    }

    /// [`Window::declared`] with automatic padding worked out.
    pub(super) fn sliding(call: &Call, kernel: &[usize]) -> Result<Vec<Self>> {
        let auto_pad = AutoPad::of(call)?;
        let mut windows = Self::declared(call, kernel)?;
        for window in windows.iter_mut().filter(|_| auto_pad.is_same()) {
            let last_start = window.input.saturating_sub(1) / window.stride * window.stride;
            let total = (last_start + window.span()).saturating_sub(window.input);
            window.before = (total + usize::from(auto_pad == AutoPad::SameLower)) / 2;
            window.after = total - window.before;
        }
        Ok(windows)
    }

    /// The distance that a dilated kernel covers.
    pub(super) fn span(self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    pub(super) fn padded(self) -> usize {
        self.before + self.input + self.after
    }

    /// The number of positions. With `round_up` the last may overhang, but must start on the input.
    pub(super) fn positions(self, round_up: bool) -> Result<usize> {
        let overhang = if round_up { self.stride - 1 } else { 0 };
        let (reach, span) = (self.padded() + overhang, self.span());
        ensure!(
            reach >= span && self.input > 0,
            "a window of {span} does not fit an axis of size {}",
            self.input
        );
        let last = (reach - span) / self.stride;
        let starts_past_input = round_up && last * self.stride >= self.before + self.input;
        Ok(last + usize::from(!starts_past_input))
    }
}

/// An attribute with `count` sizes.
pub(super) fn per_axis(
    call: &Call,
    name: &str,
    count: usize,
    default: usize,
) -> Result<Vec<usize>> {
    let Some(given) = call.ints(name)?.filter(|given| !given.is_empty()) else {
        return Ok(vec![default; count]);
    };
    let values = sizes(given, name)?;
    ensure!(
        values.len() == count && values.iter().all(|&value| value <= MAX_PARAMETER),
        "its {name} must be {count} numbers of at most {MAX_PARAMETER}"
    );
    Ok(values)
}

/// Attributes that describe `windows` with nothing left to interpretation.
pub(super) fn explicit_attributes(windows: &[Window]) -> Vec<Attribute> {
    let each = |field: fn(&Window) -> usize| signed(&windows.iter().map(field).collect::<Vec<_>>());
    vec![
        ints("dilations", &each(|w| w.dilation)),
        ints("kernel_shape", &each(|w| w.kernel)),
        ints("pads", &[each(|w| w.before), each(|w| w.after)].concat()),
        ints("strides", &each(|w| w.stride)),
    ]
}
