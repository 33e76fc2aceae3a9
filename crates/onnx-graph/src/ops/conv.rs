//! Convolutions. Their geometry is checked and spelt out here, and tract computes them.

use dtype_bridge::DataType;

use super::program::{Program, Register, int};
use super::types::{signed, tensor_type};
use super::window::{AutoPad, Window, explicit_attributes, per_axis};
use super::{Call, Plan, Result, ensure, invalid, patches, product, tract};

/// The spatial part of the weights' shape, and the number of groups.
fn kernel_and_groups(call: &Call, weights_slot: usize) -> Result<(&[usize], usize)> {
    let (input, weights) = (call.shape(0)?, call.shape(weights_slot)?);
    ensure!(
        input.len() > 2 && weights.len() == input.len() && !weights.contains(&0),
        "weights of the shape {weights:?} do not fit an input of the shape {input:?}"
    );
    let kernel = &weights[2..];
    ensure!(
        call.ints("kernel_shape")?
            .is_none_or(|given| given == signed(kernel)),
        "its kernel_shape is not that of its weights, {kernel:?}"
    );
    let groups = call.count("group")?.unwrap_or(1);
    ensure!(
        groups > 0 && weights[0] % groups == 0,
        "its group does not divide {} channels",
        weights[0]
    );
    Ok((kernel, groups))
}

fn check_floats(call: &Call) -> Result<()> {
    ensure!(call.data_type(0)?.is_float(), "it takes only floats");
    call.check_same_type(1..3)
}

fn check_channels(
    call: &Call,
    inputs: usize,
    outputs: usize,
    bias_slot: Option<usize>,
) -> Result<()> {
    let channels = call.shape(0)?[1];
    ensure!(
        channels == inputs,
        "its input has {channels} channels and its weights take {inputs}"
    );
    match bias_slot.and_then(|slot| call.optional(slot)) {
        Some(bias) if bias.shape() != [outputs] => {
            Err(invalid!("its bias is {bias} for {outputs} channels"))
        }
        _ => Ok(()),
    }
}

/// `Conv`, `ConvInteger` and `QLinearConv`.
pub(super) fn conv(call: &Call) -> Result<Plan> {
    let (weights_slot, bias_slot) = match call.op_type {
        "QLinearConv" => (3, Some(8)),
        "ConvInteger" => (1, None),
        _ => {
            check_floats(call)?;
            (1, Some(2))
        }
    };
    let (kernel, groups) = kernel_and_groups(call, weights_slot)?;
    let (input, weights) = (call.input(0)?, call.shape(weights_slot)?);
    check_channels(call, weights[1] * groups, weights[0], bias_slot)?;
    let windows = Window::sliding(call, kernel)?;
    let mut shape = vec![input.shape()[0], weights[0]];
    for window in &windows {
        shape.push(window.positions(false)?);
    }
    let positions = tensor_type(input.data_type(), shape)?.element_count() / weights[0];

    let terms: usize = weights[1..].iter().product();
    let scratch_bytes = patch_bytes(positions, terms * groups);
    let is_dense_float = input.data_type() == DataType::Float32 && groups == 1;
    let is_pointwise = windows.iter().all(|w| w.kernel == 1 && w.stride == 1);
    let mut plan = match windows[..] {
        [rows, columns]
            if is_dense_float && !is_pointwise && scratch_bytes <= patches::MAX_PATCH_BYTES =>
        {
            patches::plan(call, [rows, columns])?
        }
        _ => {
            let mut attributes = explicit_attributes(&windows);
            attributes.push(int("group", groups as i64));
            tract::plan(&Call {
                attributes,
                ..call.clone()
            })?
        }
    };
    plan.scratch_bytes = scratch_bytes;
    Ok(product::counted(plan, terms))
}

/// The size of the matrix that has a patch of `terms` elements for each position.
fn patch_bytes(positions: usize, terms: usize) -> u64 {
    (positions as u64).saturating_mul((terms * size_of::<f32>()) as u64)
}

/// tract makes the whole transposed convolution, which is then cropped or extended. That keeps the
/// many ways of giving the output's size away from it.
pub(super) fn conv_transpose(call: &Call) -> Result<Plan> {
    check_floats(call)?;
    let (kernel, groups) = kernel_and_groups(call, 1)?;
    let (input, weights) = (call.input(0)?, call.shape(1)?);
    let channels = weights[1] * groups;
    check_channels(call, weights[0], channels, Some(2))?;
    let windows = Window::declared(call, kernel)?;
    let (whole_sizes, pads) = transposed_sizes(call, &windows)?;
    let whole_shape = [&[input.shape()[0], channels], &whole_sizes[..]].concat();
    tensor_type(input.data_type(), whole_shape)?;

    let unpadded = |window: &Window| Window {
        before: 0,
        after: 0,
        ..*window
    };
    let mut attributes = explicit_attributes(&windows.iter().map(unpadded).collect::<Vec<_>>());
    attributes.push(int("group", groups as i64));
    let terms: usize = weights[1..].iter().product();
    let whole = |whole: &Call| {
        let mut plan = tract::plan(whole)?;
        plan.multiply_adds = (input.element_count() as u64).saturating_mul(terms as u64);
        plan.scratch_bytes = patch_bytes(input.element_count() / weights[0], terms * groups);
        Ok(plan)
    };
    let mut program = Program::new(call);
    let operands = [Some(Register(0)), Some(Register(1))];
    let mut result = program.custom("ConvTranspose", &operands, attributes, 1, whole)?[0];
    if pads.iter().any(|&pad| pad != 0) {
        let pads = program.vector(&pads)?;
        result = program.op("Pad", &[result, pads])?;
    }
    if call.optional(2).is_some() {
        let bias = program.per_channel(Register(2), windows.len() + 2)?;
        result = program.op("Add", &[result, bias])?;
    }
    program.finish(&[result])
}

/// The spatial sizes of the whole result, and the pads of a `Pad` that makes the output of it.
fn transposed_sizes(call: &Call, windows: &[Window]) -> Result<(Vec<usize>, Vec<i64>)> {
    let rank = windows.len();
    let auto_pad = AutoPad::of(call)?;
    let extra = per_axis(call, "output_padding", rank, 0)?;
    // Some exporters include the batch and channel sizes.
    let wanted = call.ints("output_shape")?.filter(|shape| !shape.is_empty());
    let wanted = wanted.map(|shape| &shape[shape.len().saturating_sub(rank)..]);
    ensure!(
        wanted.is_none_or(|shape| shape.len() == rank && shape.iter().all(|&size| size >= 0)),
        "its output_shape must have {rank} sizes"
    );
    let (mut sizes, mut pads) = (Vec::new(), vec![0; 2 * (rank + 2)]);
    for (axis, window) in windows.iter().enumerate() {
        ensure!(
            (1..1 << 32).contains(&window.input),
            "an axis has size {}",
            window.input
        );
        let whole = (window.input - 1) * window.stride + window.span();
        let same = auto_pad
            .is_same()
            .then_some((window.input * window.stride) as i64);
        let total = wanted.map(|shape| shape[axis]).or(same);
        let total = total.map(|size| (whole + extra[axis]) as i64 - size);
        let (before, after) = match total {
            None => (window.before as i64, window.after as i64),
            Some(total) if total < 0 && wanted.is_none() => (0, 0),
            Some(total) if total < 0 => (0, total),
            Some(total) if auto_pad == AutoPad::SameUpper => (total / 2, total - total / 2),
            Some(total) => (total - total / 2, total / 2),
        };
        sizes.push(whole);
        pads[axis + 2] = -before;
        pads[rank + axis + 4] = (extra[axis] as i64).saturating_sub(after);
    }
    Ok((sizes, pads))
}
