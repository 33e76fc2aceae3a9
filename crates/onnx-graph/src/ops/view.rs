//! Ops that only change or report the shape of a tensor.

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::{Writer, copy};
use super::types::{axes, sizes, tensor_type, width};
use super::{Call, Plan, Result, ensure};
use crate::Effect;

/// The first input's bytes under another type. The kernel runs only where no plan aliases them.
pub(super) fn view(call: &Call, output: TensorType) -> Plan {
    let mut plan = Plan::single(call, output, |inputs, _| copy(inputs[0]).map(Bytes::from));
    plan.effect = Effect::View;
    plan
}

fn reshaped(call: &Call, shape: Vec<usize>) -> Result<Plan> {
    let input = call.input(0)?;
    let count = shape.iter().try_fold(1, |a: usize, &b| a.checked_mul(b));
    ensure!(
        count == Some(input.element_count()),
        "{input} cannot take the shape {shape:?}"
    );
    Ok(view(call, tensor_type(input.data_type(), shape)?))
}

pub(super) fn identity(call: &Call) -> Result<Plan> {
    Ok(view(call, call.input(0)?.clone()))
}

pub(super) fn bit_cast(call: &Call) -> Result<Plan> {
    let from = call.data_type(0)?;
    let to = call.type_attribute("to")?.ok_or_else(|| missing("to"))?;
    ensure!(width(from) == width(to), "{from} and {to} differ in width");
    Ok(view(call, tensor_type(to, call.shape(0)?)?))
}

pub(super) fn reshape(call: &Call) -> Result<Plan> {
    let input = call.input(0)?;
    let mut dims = call.known_ints(1).ok_or_else(|| missing("shape"))?;
    if !call.flag("allowzero", false)? {
        for (dim, &size) in dims.iter_mut().zip(input.shape()) {
            if *dim == 0 {
                *dim = size as i64;
            }
        }
    }
    if let Some(free) = dims.iter().position(|&dim| dim == -1) {
        let others = dims.iter().filter(|&&dim| dim != -1);
        let others = others.fold(1, |product: i64, &dim| product.saturating_mul(dim));
        let count = input.element_count() as i64;
        ensure!(
            others > 0 && count % others == 0,
            "{input} cannot take the shape {dims:?}"
        );
        dims[free] = count / others;
    }
    reshaped(call, sizes(&dims, "the new shape")?)
}

pub(super) fn flatten(call: &Call) -> Result<Plan> {
    let shape = call.shape(0)?;
    let axis = match call.int("axis")?.unwrap_or(1) {
        end if end == shape.len() as i64 => shape.len(),
        _ => call.axis(1)?,
    };
    let (before, after) = shape.split_at(axis);
    reshaped(call, vec![before.iter().product(), after.iter().product()])
}

pub(super) fn squeeze(call: &Call) -> Result<Plan> {
    let shape = call.shape(0)?;
    let given = call.ints_from(1, "axes")?.unwrap_or_default();
    let removed = axes(&given, shape.len())?;
    ensure!(
        removed.iter().all(|&axis| shape[axis] == 1),
        "the axes {given:?} of {shape:?} do not all have size 1"
    );
    let stays = |&axis: &usize| shape[axis] != 1 || !(given.is_empty() || removed.contains(&axis));
    let kept = (0..shape.len()).filter(stays);
    reshaped(call, kept.map(|axis| shape[axis]).collect())
}

pub(super) fn unsqueeze(call: &Call) -> Result<Plan> {
    let mut shape = call.shape(0)?.to_vec();
    let given = call.ints_from(1, "axes")?.ok_or_else(|| missing("axes"))?;
    ensure!(
        given.len() <= crate::limits::MAX_RANK,
        "it adds too many axes"
    );
    let mut added = axes(&given, shape.len() + given.len())?;
    added.sort_unstable();
    for axis in added {
        shape.insert(axis, 1);
    }
    reshaped(call, shape)
}

pub(super) fn shape(call: &Call) -> Result<Plan> {
    let shape = call.shape(0)?;
    let rank = shape.len() as i64;
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let start = bound(call.int("start")?.unwrap_or(0));
    let end = bound(call.int("end")?.unwrap_or(rank)).max(start);
    reported(call, vec![end - start], shape[start..end].to_vec())
}

pub(super) fn size(call: &Call) -> Result<Plan> {
    reported(call, vec![], vec![call.input(0)?.element_count()])
}

fn reported(call: &Call, shape: Vec<usize>, values: Vec<usize>) -> Result<Plan> {
    let output = tensor_type(DataType::Int64, shape)?;
    Ok(Plan::single(call, output, move |_, output| {
        Writer::ints(output, values.iter().map(|&value| value as i128))
    }))
}
