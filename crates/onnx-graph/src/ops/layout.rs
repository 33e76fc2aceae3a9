//! Ops that rearrange elements in a fixed pattern, for any element type.

use bytes::Bytes;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::buffer;
use super::types::{around, axes, broadcast, sizes, tensor_type, width};
use super::walk::{Walk, broadcast_strides, strides};
use super::{Call, Plan, Result, ensure, invalid};

/// Reads the first input with other strides. `shape` is that of the walk, which may split the axes
/// of `output` further.
pub(super) fn strided(
    call: &Call,
    output: TensorType,
    shape: &[usize],
    strides: &[isize],
    start: usize,
) -> Plan {
    let walk = Walk::new(shape, [strides]);
    Plan::single(call, output, move |inputs, output| {
        let copy = match width(output.data_type()) {
            1 => copy_strided::<1>,
            2 => copy_strided::<2>,
            4 => copy_strided::<4>,
            _ => copy_strided::<8>,
        };
        copy(inputs[0], &walk, start, output.element_count())
    })
}

fn copy_strided<const WIDTH: usize>(
    source: &[u8],
    walk: &Walk<1>,
    start: usize,
    count: usize,
) -> Result<Bytes> {
    let source = source.as_chunks::<WIDTH>().0;
    let mut copy = buffer(count)?;
    for [from] in walk.runs([start]) {
        match walk.steps {
            [1] => copy.extend_from_slice(&source[from..from + walk.run]),
            [step] => {
                let at = |i: usize| source[from.wrapping_add_signed(i as isize * step)];
                copy.extend((0..walk.run).map(at));
            }
        }
    }
    Ok(copy.into_flattened().into())
}

/// Transposes the first input, seen with the shape `split`, and gives the result `shape`.
fn permuted(call: &Call, split: &[usize], order: &[usize], shape: &[usize]) -> Result<Plan> {
    let source = strides(split);
    let (sizes, steps): (Vec<_>, Vec<_>) = order.iter().map(|&a| (split[a], source[a])).unzip();
    let output = tensor_type(call.data_type(0)?, shape)?;
    Ok(strided(call, output, &sizes, &steps, 0))
}

pub(super) fn transpose(call: &Call) -> Result<Plan> {
    let input = call.shape(0)?;
    let order = match call.ints("perm")? {
        None => (0..input.len()).rev().collect(),
        Some(perm) => {
            let order = axes(perm, input.len()).ok();
            let order = order.filter(|order| order.len() == input.len());
            order
                .ok_or_else(|| invalid!("{perm:?} is not a permutation of {} axes", input.len()))?
        }
    };
    let shape: Vec<_> = order.iter().map(|&axis| input[axis]).collect();
    permuted(call, input, &order, &shape)
}

/// The image's shape, the block size, and whether the channel varies slower than the block.
fn blocks(call: &Call) -> Result<([usize; 4], usize, bool)> {
    let shape = call.shape(0)?.try_into();
    let shape = shape.map_err(|_| invalid!("its input must have 4 axes"))?;
    let block = call.int("blocksize")?.ok_or_else(|| missing("blocksize"))?;
    ensure!((1..1 << 9).contains(&block), "its blocksize is {block}");
    let channel_first = call.choice("mode", &[("DCR", false), ("CRD", true)])?;
    Ok((shape, block as usize, channel_first))
}

pub(super) fn depth_to_space(call: &Call) -> Result<Plan> {
    let ([n, depth, h, w], b, channel_first) = blocks(call)?;
    ensure!(depth % (b * b) == 0, "{depth} channels do not form blocks");
    let c = depth / (b * b);
    let shape = [n, c, h * b, w * b];
    match channel_first {
        true => permuted(call, &[n, c, b, b, h, w], &[0, 1, 4, 2, 5, 3], &shape),
        false => permuted(call, &[n, b, b, c, h, w], &[0, 3, 4, 1, 5, 2], &shape),
    }
}

pub(super) fn space_to_depth(call: &Call) -> Result<Plan> {
    let ([n, c, h, w], b, channel_first) = blocks(call)?;
    ensure!(h % b == 0 && w % b == 0, "{h} by {w} does not form blocks");
    let (split, shape) = ([n, c, h / b, b, w / b, b], [n, c * b * b, h / b, w / b]);
    match channel_first {
        true => permuted(call, &split, &[0, 1, 3, 5, 2, 4], &shape),
        false => permuted(call, &split, &[0, 3, 5, 1, 2, 4], &shape),
    }
}

pub(super) fn expand(call: &Call) -> Result<Plan> {
    let input = call.shape(0)?;
    let target = call.known_ints(1).ok_or_else(|| missing("shape"))?;
    let shape = broadcast(input, &sizes(&target, "the shape")?)?;
    let output = tensor_type(call.data_type(0)?, &*shape)?;
    let steps = broadcast_strides(input, shape.len());
    Ok(strided(call, output, &shape, &steps, 0))
}

pub(super) fn tile(call: &Call) -> Result<Plan> {
    let input = call.shape(0)?;
    let repeats = call.known_ints(1).ok_or_else(|| missing("repeats"))?;
    let repeats = sizes(&repeats, "repeats")?;
    ensure!(repeats.len() == input.len(), "it needs one repeat an axis");
    let axes = || repeats.iter().zip(input);
    let shape: Vec<_> = axes().map(|(r, size)| r.saturating_mul(*size)).collect();
    let output = tensor_type(call.data_type(0)?, shape)?;
    let split = axes().flat_map(|(&r, &size)| [if size == 0 { 0 } else { r }, size]);
    let steps: Vec<_> = strides(input).into_iter().flat_map(|s| [0, s]).collect();
    Ok(strided(call, output, &split.collect::<Vec<_>>(), &steps, 0))
}

pub(super) fn slice(call: &Call) -> Result<Plan> {
    let mut shape = call.shape(0)?.to_vec();
    let starts = call.ints_from(1, "starts")?;
    let starts = starts.ok_or_else(|| missing("starts"))?;
    let ends = call.ints_from(2, "ends")?.ok_or_else(|| missing("ends"))?;
    let count = starts.len();
    let sliced = call.ints_from(3, "axes")?;
    let sliced = sliced.unwrap_or_else(|| (0..count as i64).collect());
    let steps = call.known_ints(4).unwrap_or_else(|| vec![1; count]);
    ensure!(
        [ends.len(), sliced.len(), steps.len()] == [count; 3],
        "its starts, ends, axes and steps differ in length"
    );
    ensure!(!steps.contains(&0), "a step is zero");
    let mut strides = strides(&shape);
    let mut offset = 0;
    for (i, axis) in axes(&sliced, shape.len())?.into_iter().enumerate() {
        let (first, length) = slice_range(shape[axis], starts[i], ends[i], steps[i]);
        offset += first * strides[axis] as usize;
        strides[axis] *= if length > 1 { steps[i] as isize } else { 1 };
        shape[axis] = length;
    }
    let output = tensor_type(call.data_type(0)?, &*shape)?;
    Ok(strided(call, output, &shape, &strides, offset))
}

/// The first position and the number of elements that a slice takes from one axis.
fn slice_range(size: usize, start: i64, end: i64, step: i64) -> (usize, usize) {
    if size == 0 {
        return (0, 0);
    }
    let size = size as i64;
    let resolve = |at: i64| if at < 0 { at + size } else { at };
    let (first, span) = if step > 0 {
        let first = resolve(start).clamp(0, size);
        (first, resolve(end).clamp(0, size) - first)
    } else {
        let first = resolve(start).clamp(0, size - 1);
        // Exporters write the largest integer for "to the end" in either direction, and onnxruntime
        // reads it so.
        let is_open = end == i64::MAX || end == i64::from(i32::MAX);
        (
            first,
            first
                - if is_open {
                    -1
                } else {
                    resolve(end).clamp(-1, size - 1)
                },
        )
    };
    let length = (span.max(0) as u64).div_ceil(step.unsigned_abs());
    (first as usize, length as usize)
}

pub(super) fn concat(call: &Call) -> Result<Plan> {
    call.check_same_type(1..call.inputs.len())?;
    let first = call.input(0)?;
    call.int("axis")?.ok_or_else(|| missing("axis"))?;
    let axis = call.axis(0)?;
    let mut shape = first.shape().to_vec();
    shape[axis] = 0;
    for slot in 0..call.inputs.len() {
        let part = call.input(slot)?;
        let fits = |(a, (x, y)): (usize, (&usize, &usize))| a == axis || x == y;
        ensure!(
            part.shape().len() == shape.len()
                && part.shape().iter().zip(&shape).enumerate().all(fits),
            "{first} and {part} cannot be joined along axis {axis}"
        );
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    let output = tensor_type(first.data_type(), shape)?;
    let (rows, _, _) = around(output.shape(), axis);
    Ok(Plan::single(call, output, move |inputs, output| {
        let parts: Vec<_> = inputs.iter().filter(|part| !part.is_empty()).collect();
        let mut joined = buffer(output.byte_len())?;
        for row in 0..rows {
            for part in &parts {
                let length = part.len() / rows;
                joined.extend_from_slice(&part[row * length..][..length]);
            }
        }
        Ok(joined.into())
    }))
}

pub(super) fn split(call: &Call) -> Result<Plan> {
    let input = call.input(0)?;
    let axis = call.axis(0)?;
    let (_, size, inner) = around(input.shape(), axis);
    let lengths = split_lengths(call, size)?;
    let part_type = |&length: &usize| {
        let mut shape = input.shape().to_vec();
        shape[axis] = length;
        tensor_type(input.data_type(), shape)
    };
    let outputs = lengths.iter().map(part_type).collect::<Result<_>>()?;
    let unit = inner * width(input.data_type());
    Ok(Plan::direct(call, outputs, move |inputs| {
        let mut start = 0;
        let part = |&length: &usize| {
            let range = start * unit..(start + length) * unit;
            start += length;
            let rows = inputs[0].chunks_exact(size * unit);
            let mut part = buffer(rows.len() * range.len())?;
            for row in rows.take_while(|_| length > 0) {
                part.extend_from_slice(&row[range.clone()]);
            }
            Ok(part.into())
        };
        lengths.iter().map(part).collect()
    }))
}

fn split_lengths(call: &Call, size: usize) -> Result<Vec<usize>> {
    let Some(given) = call.ints_from(1, "split")?.filter(|s| !s.is_empty()) else {
        let parts = call.int("num_outputs")?.unwrap_or(call.output_count as i64);
        ensure!(
            parts > 0 && parts == call.output_count as i64,
            "it must have {parts} outputs"
        );
        let each = size.div_ceil(call.output_count);
        let length = |part: usize| each.min(size.saturating_sub(part * each));
        return Ok((0..call.output_count).map(length).collect());
    };
    let lengths = sizes(&given, "split")?;
    let total = lengths.iter().try_fold(0, |a: usize, &b| a.checked_add(b));
    ensure!(
        total == Some(size),
        "the parts {given:?} do not make {size}"
    );
    Ok(lengths)
}
