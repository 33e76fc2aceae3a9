//! Ops that make a tensor from attributes and compile-time inputs alone.
//!
//! tract would evaluate these while it infers their types, however large they are.

use std::f64::consts::TAU;

use dtype_bridge::DataType;

use super::call::missing;
use super::elements::{Elements, Writer, buffer};
use super::types::{sizes, tensor_type};
use super::{Call, Plan, Result, ensure, invalid};

fn scalar<'a>(call: &'a Call, slot: usize, name: &str) -> Result<Elements<'a>> {
    call.known_scalar(slot)?.ok_or_else(|| missing(name))
}

pub(super) fn constant_of_shape(call: &Call) -> Result<Plan> {
    let shape = call.known_ints(0).ok_or_else(|| missing("shape"))?;
    let (data_type, element) = match call.tensor("value")? {
        Some(value) => {
            ensure!(
                value.ty.element_count() == 1,
                "its value must be one element"
            );
            (value.ty.data_type(), value.data.unwrap_or_default())
        }
        None => (DataType::Float32, vec![0; 4].into()),
    };
    let output = tensor_type(data_type, sizes(&shape, "the shape")?)?;
    Ok(Plan::single(call, output, move |_, output| {
        let mut filled = buffer(output.byte_len())?;
        filled.extend_from_slice(&element);
        while filled.len() < output.byte_len() {
            filled.extend_from_within(..filled.len().min(output.byte_len() - filled.len()));
        }
        Ok(filled.into())
    }))
}

pub(super) fn range(call: &Call) -> Result<Plan> {
    call.check_same_type(1..3)?;
    let data_type = call.data_type(0)?;
    let start = scalar(call, 0, "start")?;
    let (limit, delta) = (scalar(call, 1, "limit")?, scalar(call, 2, "delta")?);
    ensure!(delta.float(0) != 0.0, "its delta is zero");
    if data_type.is_float() {
        let (start, delta) = (start.float(0), delta.float(0));
        let count = ((limit.float(0) - start) / delta).ceil() as usize;
        let output = tensor_type(data_type, [count])?;
        return Ok(Plan::single(call, output, move |_, output| {
            Writer::floats(output, (0..count).map(|i| start + i as f64 * delta))
        }));
    }
    let (start, delta) = (start.int(0), delta.int(0));
    let span = ((limit.int(0) - start) * delta.signum()).max(0);
    let count = span.unsigned_abs().div_ceil(delta.unsigned_abs());
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    let output = tensor_type(data_type, [count])?;
    Ok(Plan::single(call, output, move |_, output| {
        Writer::ints(output, (0..count).map(|i| start + i as i128 * delta))
    }))
}

pub(super) fn eye_like(call: &Call) -> Result<Plan> {
    let &[rows, columns] = call.shape(0)? else {
        return Err(invalid!("its input must have 2 axes"));
    };
    let data_type = call.type_attribute("dtype")?.unwrap_or(call.data_type(0)?);
    let diagonal = call.int("k")?.unwrap_or(0);
    let output = tensor_type(data_type, [rows, columns])?;
    Ok(Plan::single(call, output, move |_, output| {
        let is_one = |i: usize| (i % columns) as i64 - (i / columns) as i64 == diagonal;
        Writer::ints(output, (0..rows * columns).map(|i| is_one(i).into()))
    }))
}

/// The Blackman, Hamming and Hann windows, which are sums of cosines.
pub(super) fn window(call: &Call) -> Result<Plan> {
    let size = sizes(&[scalar(call, 0, "size")?.index(0)], "its size")?[0];
    let [a0, a1, a2] = match call.op_type {
        "BlackmanWindow" => [0.42, 0.5, 0.08],
        "HammingWindow" => [25.0 / 46.0, 21.0 / 46.0, 0.0],
        _ => [0.5, 0.5, 0.0],
    };
    let period = size as f64 - f64::from(!call.flag("periodic", true)?);
    let data_type = call.type_attribute("output_datatype")?;
    let output = tensor_type(data_type.unwrap_or(DataType::Float32), [size])?;
    Ok(Plan::single(call, output, move |_, output| {
        let angles = (0..size).map(|i| TAU * i as f64 / period);
        Writer::floats(
            output,
            angles.map(|x| a0 - a1 * x.cos() + a2 * (2.0 * x).cos()),
        )
    }))
}
