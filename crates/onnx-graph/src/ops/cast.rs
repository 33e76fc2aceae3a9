//! Conversion between element types.

use dtype_bridge::{DataType, Overflow};

use super::call::missing;
use super::elements::{Elements, Writer, lane_value, lanes};
use super::precision::{narrow, widen};
use super::types::{tensor_type, width};
use super::view::view;
use super::{Call, Plan, Result};

pub(super) fn cast(call: &Call) -> Result<Plan> {
    let to = call.type_attribute("to")?.ok_or_else(|| missing("to"))?;
    cast_to(call, to)
}

pub(super) fn cast_like(call: &Call) -> Result<Plan> {
    cast_to(call, call.data_type(1)?)
}

fn cast_to(call: &Call, to: DataType) -> Result<Plan> {
    let from = call.data_type(0)?;
    let output = tensor_type(to, call.shape(0)?)?;
    if from == to {
        return Ok(view(call, output));
    }
    let overflow = match call.flag("saturate", true)? {
        true => Overflow::Saturate,
        false => Overflow::Nan,
    };
    // Narrow floats go in bulk through float32, which holds each of their values.
    let is_narrow = |data_type: DataType| data_type.is_float() && width(data_type) < 4;
    let through = move |data_type| match is_narrow(data_type) {
        true => DataType::Float32,
        false => data_type,
    };
    // Before opset 24 an infinity becomes NaN, even in a saturating cast.
    let clamps_infinities =
        is_narrow(to) && width(to) == 1 && overflow == Overflow::Saturate && call.opset >= 24;
    let middle = tensor_type(through(to), output.shape())?;
    Ok(Plan::single(call, output, move |inputs, _| {
        let mut converted = is_narrow(from)
            .then(|| widen(from, inputs[0]))
            .transpose()?;
        if through(from) != through(to) {
            let source = Elements::new(through(from), converted.as_deref().unwrap_or(inputs[0]));
            converted = Some(match from.is_float() {
                true => Writer::floats(&middle, source.floats())?,
                false => Writer::ints(&middle, (0..source.len()).map(|i| source.int(i)))?,
            });
        }
        if clamps_infinities {
            let values = lanes(converted.as_deref().unwrap_or(inputs[0]))
                .iter()
                .map(lane_value);
            let finite = values.map(|x| x.clamp(f32::MIN, f32::MAX).into());
            converted = Some(Writer::floats(&middle, finite)?);
        }
        match converted {
            Some(converted) if !is_narrow(to) => Ok(converted),
            _ => narrow(to, converted.as_deref().unwrap_or(inputs[0]), overflow),
        }
    }))
}
