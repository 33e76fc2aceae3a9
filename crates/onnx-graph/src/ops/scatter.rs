//! Ops that overwrite or pick parts of a tensor according to run-time values.

use bytes::Bytes;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::{Elements, Writer, buffer, copy};
use super::gather::{Selection, index_type};
use super::types::{self, around, position, sizes, tensor_type, width};
use super::{Call, Plan, Result, ensure, invalid};

/// How an update meets the value that is already there, for floats and for integers.
type Combine = (fn(f64, f64) -> f64, fn(i128, i128) -> i128);

pub(super) fn scatter_elements(call: &Call) -> Result<Plan> {
    scattered(call, Selection::elements(call)?)
}

pub(super) fn scatter_nd(call: &Call) -> Result<Plan> {
    scattered(call, Selection::blocks(call)?)
}

fn scattered(call: &Call, selection: Selection) -> Result<Plan> {
    call.check_same_type([2])?;
    let (updates, shape) = (call.shape(2)?, &selection.shape);
    ensure!(
        updates == shape,
        "its updates have the shape {updates:?}, not {shape:?}"
    );
    let reductions: [(_, Option<Combine>); 5] = [
        ("none", None),
        ("add", Some((|a, b| a + b, i128::wrapping_add))),
        ("mul", Some((|a, b| a * b, i128::wrapping_mul))),
        ("max", Some((f64::max, i128::max))),
        ("min", Some((f64::min, i128::min))),
    ];
    let reduction = call.choice("reduction", &reductions)?;
    let block_type = tensor_type(call.data_type(0)?, [selection.block])?;
    Ok(Plan::single(
        call,
        call.input(0)?.clone(),
        move |inputs, _| {
            let mut result = copy(inputs[0])?;
            let updates = inputs[2].chunks_exact(block_type.byte_len());
            for (start, update) in selection.starts(inputs[1]).zip(updates) {
                let target = &mut result[start? * width(block_type.data_type())..][..update.len()];
                match reduction {
                    None => target.copy_from_slice(update),
                    Some(how) => {
                        target.copy_from_slice(&combine(&block_type, target, update, how)?)
                    }
                }
            }
            Ok(result.into())
        },
    ))
}

fn combine(ty: &TensorType, old: &[u8], new: &[u8], (float, int): Combine) -> Result<Bytes> {
    let [old, new] = [old, new].map(|bytes| Elements::new(ty.data_type(), bytes));
    let positions = 0..ty.element_count();
    match ty.data_type().is_float() {
        true => Writer::floats(ty, positions.map(|i| float(old.float(i), new.float(i)))),
        false => Writer::ints(ty, positions.map(|i| int(old.int(i), new.int(i)))),
    }
}

/// Writes new entries into a key or value cache.
pub(super) fn tensor_scatter(call: &Call) -> Result<Plan> {
    call.check_same_type([1])?;
    let (cache, update, axis) = (call.input(0)?, call.shape(1)?, call.axis(-2)?);
    let mut expected = cache.shape().to_vec();
    expected[axis] = update.get(axis).map_or(0, |&size| size.min(expected[axis]));
    ensure!(
        axis > 0 && update == expected,
        "the shape {update:?} does not fit {cache}"
    );
    let offsets = call.optional(2).cloned();
    ensure!(
        offsets
            .as_ref()
            .is_none_or(|offsets| offsets.shape() == [update[0]]),
        "it needs one write index for each batch entry"
    );
    let is_circular = call.choice("mode", &[("linear", false), ("circular", true)])?;
    let ((blocks, size, inner), length) = (around(cache.shape(), axis), update[axis]);
    Ok(Plan::single(call, cache.clone(), move |inputs, output| {
        let mut result = copy(inputs[0])?;
        let unit = inner * width(output.data_type());
        for (row, entry) in inputs[1].chunks_exact(unit).enumerate() {
            let (block, batch) = (row / length, row / length / (blocks / output.shape()[0]));
            let offsets = offsets
                .as_ref()
                .map(|ty| Elements::new(ty.data_type(), inputs[2]));
            let at = offsets.map_or(0, |offsets| offsets.int(batch).clamp(-1, i64::MAX.into()));
            ensure!(at >= 0, "a write index is negative");
            let at = at as usize + row % length;
            ensure!(
                is_circular || at < size,
                "it writes at {at} in a cache of size {size}"
            );
            result[(block * size + at % size) * unit..][..unit].copy_from_slice(entry);
        }
        Ok(result.into())
    }))
}

pub(super) fn one_hot(call: &Call) -> Result<Plan> {
    let (indices, values) = (call.input(0)?.clone(), call.input(2)?);
    ensure!(
        values.element_count() == 2,
        "it needs an off and an on value"
    );
    let depth = call.known_scalar(1)?.ok_or_else(|| missing("depth"))?;
    let depth = sizes(&[depth.index(0)], "its depth")?[0];
    let axis = types::axis(call.int("axis")?.unwrap_or(-1), indices.shape().len() + 1)?;
    let mut shape = indices.shape().to_vec();
    shape.insert(axis, depth);
    let output = tensor_type(values.data_type(), shape)?;
    Ok(Plan::single(call, output, move |inputs, output| {
        let (off, on) = inputs[2].split_at(width(output.data_type()));
        let (_, _, inner) = around(output.shape(), axis);
        let mut result = buffer(output.byte_len())?;
        result.extend(off.iter().cycle().take(output.byte_len()));
        for (i, index) in Elements::new(indices.data_type(), inputs[0])
            .indices()
            .enumerate()
        {
            // The standard leaves all of a row off for an index that is out of range.
            if let Some(hot) = position(index, depth) {
                let at = (i / inner * depth + hot) * inner + i % inner;
                result[at * on.len()..][..on.len()].copy_from_slice(on);
            }
        }
        Ok(result.into())
    }))
}

pub(super) fn trilu(call: &Call) -> Result<Plan> {
    let &[.., rows, columns] = call.shape(0)? else {
        return Err(invalid!("its input needs two axes or more"));
    };
    let diagonal = call.optional(1).cloned();
    ensure!(
        diagonal.as_ref().is_none_or(|k| k.element_count() == 1),
        "its k must be a scalar"
    );
    let upper = call.flag("upper", true)?;
    Ok(Plan::single(
        call,
        call.input(0)?.clone(),
        move |inputs, output| {
            let k = diagonal
                .as_ref()
                .map(|k| Elements::new(k.data_type(), inputs[1]));
            let k = k.map_or(0, |k| i128::from(k.index(0)));
            let width = width(output.data_type());
            let mut result = copy(inputs[0])?;
            for (row, bytes) in result.chunks_exact_mut(columns * width).enumerate() {
                let edge =
                    ((row % rows) as i128 + k + i128::from(!upper)).clamp(0, columns as i128);
                let (left, right) = bytes.split_at_mut(edge as usize * width);
                if upper { left } else { right }.fill(0);
            }
            Ok(result.into())
        },
    ))
}

pub(super) fn reverse_sequence(call: &Call) -> Result<Plan> {
    let (input, lengths) = (call.input(0)?, index_type(call)?);
    let axes = (
        call.int("time_axis")?.unwrap_or(0),
        call.int("batch_axis")?.unwrap_or(1),
    );
    let (time_first, [steps, batch]) = match (axes, input.shape()) {
        ((0, 1), &[steps, batch, ..]) => (true, [steps, batch]),
        ((1, 0), &[batch, steps, ..]) => (false, [steps, batch]),
        _ => return Err(invalid!("its time and batch axes must be the first two")),
    };
    ensure!(lengths.shape() == [batch], "it needs {batch} lengths");
    Ok(Plan::single(call, input.clone(), move |inputs, output| {
        let unit = output.byte_len() / (steps * batch);
        let start = |step, entry| {
            unit * if time_first {
                step * batch + entry
            } else {
                entry * steps + step
            }
        };
        let mut result = copy(inputs[0])?;
        for (entry, length) in Elements::new(lengths.data_type(), inputs[1])
            .indices()
            .enumerate()
        {
            ensure!(
                (0..=steps as i64).contains(&length),
                "a length of {length} is out of range"
            );
            for (to, from) in (0..length as usize).rev().enumerate() {
                let source = &inputs[0][start(from, entry)..][..unit];
                result[start(to, entry)..][..unit].copy_from_slice(source);
            }
        }
        Ok(result.into())
    }))
}
