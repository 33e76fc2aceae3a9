//! Floats narrower than `float32`. Ops compute those in `float32` and round their outputs, which
//! is both faster on a host and closer to other runtimes than rounding at every operation.

use bytes::Bytes;
use dtype_bridge::{Converter, DataType, Float8_143, Float8_152, Overflow};
use host_tensor::TensorType;

use super::elements::{buffer, check_computable, lane_value, lanes};
use super::types::{tensor_type, width};
use super::{Call, Plan, Result};

/// How many elements are converted at a time, through buffers that stay in the cache.
const BLOCK: usize = 1024;

fn is_half(data_type: DataType) -> bool {
    matches!(data_type, DataType::Float16 | DataType::Bfloat16)
}

/// Plans `call` on `float32` in place of 16-bit floats. If the first input has 16 bits, the
/// `float32` outputs are rounded to its type, except for the statistics of `LayerNormalization`.
pub(super) fn in_float32(call: &Call, plan: fn(&Call) -> Result<Plan>) -> Result<Plan> {
    let operands = || call.inputs.iter().flatten();
    operands().try_for_each(|operand| check_computable(operand.ty.data_type()))?;
    if !operands().any(|operand| is_half(operand.ty.data_type())) {
        return plan(call);
    }
    let mut wide_call = call.clone();
    let mut run_time_halves = vec![None; call.inputs.len()];
    for (operand, run_time_half) in wide_call.inputs.iter_mut().zip(&mut run_time_halves) {
        let Some(operand) = operand.as_mut().filter(|o| is_half(o.ty.data_type())) else {
            continue;
        };
        let half = operand.ty.data_type();
        operand.ty = tensor_type(DataType::Float32, operand.ty.shape())?;
        match &operand.data {
            Some(data) => operand.data = Some(widen(half, data)?),
            None => *run_time_half = Some(half),
        }
    }
    let mut plan = plan(&wide_call)?;
    let roundings = round_output_types(call, &mut plan.outputs)?;
    Ok(plan.wrap(move |runner, inputs| {
        let widen_input = |(half, bytes): (&Option<DataType>, &&[u8])| {
            half.map(|half| widen(half, bytes)).transpose()
        };
        let widened = run_time_halves.iter().zip(inputs).map(widen_input);
        let widened: Vec<_> = widened.collect::<Result<_>>()?;
        let slices = widened.iter().zip(inputs);
        let slices: Vec<_> = slices.map(|(w, i)| w.as_deref().unwrap_or(i)).collect();
        let round = |(bytes, rounding): (Bytes, &Option<DataType>)| match rounding {
            Some(half) => narrow(*half, &bytes, Overflow::Saturate),
            None => Ok(bytes),
        };
        let outputs = runner(&slices)?.into_iter();
        outputs.zip(&roundings).map(round).collect()
    }))
}

/// Changes the outputs that are to be rounded, and returns the new element type of those.
fn round_output_types(call: &Call, outputs: &mut [TensorType]) -> Result<Vec<Option<DataType>>> {
    // RMSNormalization alone gives the type of its scale.
    let half = call.data_type(usize::from(call.op_type == "RMSNormalization"))?;
    let round = |(index, output): (usize, &mut TensorType)| {
        let is_statistic = index > 0 && call.op_type == "LayerNormalization";
        if !is_half(half) || is_statistic || output.data_type() != DataType::Float32 {
            return Ok(None);
        }
        *output = tensor_type(half, output.shape())?;
        Ok(Some(half))
    };
    outputs.iter_mut().enumerate().map(round).collect()
}

/// Converts floats of 8 or 16 bits to `float32`, exactly.
pub(super) fn widen(from: DataType, bytes: &[u8]) -> Result<Bytes> {
    let mut wide = buffer(bytes.len() / width(from))?;
    for block in bytes.chunks(BLOCK * width(from)) {
        wide.extend(decode(from, block).into_iter().map(f32::to_le_bytes));
    }
    Ok(wide.into_flattened().into())
}

pub(super) fn widen_one(from: DataType, bytes: &[u8]) -> f32 {
    decode(from, bytes)[0]
}

fn decode(from: DataType, bytes: &[u8]) -> Vec<f32> {
    let codes = || -> Vec<u16> {
        let pairs = bytes.as_chunks().0.iter();
        pairs.map(|pair| u16::from_le_bytes(*pair)).collect()
    };
    match from {
        DataType::Float8_143 => Converter::default().decode_to_vec::<Float8_143>(bytes),
        DataType::Float8_152 => Converter::default().decode_to_vec::<Float8_152>(bytes),
        DataType::Bfloat16 => dtype_bridge::bf16_to_f32(&codes()),
        _ => dtype_bridge::f16_to_f32(&codes()),
    }
}

/// Rounds `float32` to floats of 8 or 16 bits, ties to even. `overflow` is for 8-bit floats;
/// the others overflow to infinity.
pub(super) fn narrow(to: DataType, bytes: &[u8], overflow: Overflow) -> Result<Bytes> {
    let float8 = Converter::default().with_overflow(overflow);
    let mut narrow: Vec<u8> = buffer(lanes(bytes).len() * width(to))?;
    for block in lanes(bytes).chunks(BLOCK) {
        let values: Vec<f32> = block.iter().map(lane_value).collect();
        let pairs = |codes: Vec<u16>| -> Vec<u8> {
            let pairs: Vec<_> = codes.into_iter().map(u16::to_le_bytes).collect();
            pairs.into_flattened()
        };
        narrow.extend(match to {
            DataType::Float8_143 => float8.encode_to_vec::<Float8_143>(&values).0,
            DataType::Float8_152 => float8.encode_to_vec::<Float8_152>(&values).0,
            DataType::Bfloat16 => pairs(dtype_bridge::f32_to_bf16(&values)),
            _ => pairs(dtype_bridge::f32_to_f16(&values)),
        });
    }
    Ok(narrow.into())
}
