//! Linear quantisation: for a whole tensor, along an axis, or in blocks.

use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::elements::{Elements, Writer};
use super::types::{around, int_range, tensor_type};
use super::{Call, Plan, Result, ensure, require};

/// Finds the scale and zero point of each element.
struct Parameters {
    scale_type: DataType,
    zero_point_type: Option<DataType>,
    /// The size of the quantised axis, and the elements after it.
    size: usize,
    inner: usize,
    /// The positions along the axis that share parameters, or zero if the other axes share them.
    block: usize,
}

impl Parameters {
    fn new(call: &Call) -> Result<Self> {
        let (shape, scale) = (call.shape(0)?, call.input(1)?);
        let zero_point = call.optional(2);
        ensure!(
            zero_point.is_none_or(|zero| zero.element_count() == scale.element_count()),
            "its scale and zero point differ in size"
        );
        let mut parameters = Self {
            scale_type: scale.data_type(),
            zero_point_type: zero_point.map(TensorType::data_type),
            size: 1,
            inner: 1,
            block: 0,
        };
        if scale.element_count() != 1 {
            let axis = call.axis(1)?;
            let block = call.count("block_size")?.unwrap_or(0);
            let mut expected = vec![shape[axis]];
            if block > 0 {
                expected = shape.to_vec();
                expected[axis] = shape[axis].div_ceil(block);
            }
            ensure!(
                scale.shape() == expected,
                "its scale must have the shape {expected:?}"
            );
            (_, parameters.size, parameters.inner) = around(shape, axis);
            parameters.block = block;
        }
        Ok(parameters)
    }

    fn at(&self, inputs: &[&[u8]], element: usize) -> (f64, f64) {
        let (line, along) = (
            element / self.inner / self.size,
            element / self.inner % self.size,
        );
        let index = match self.block {
            0 => along,
            block => {
                (line * self.size.div_ceil(block) + along / block) * self.inner
                    + element % self.inner
            }
        };
        let zero_point = self
            .zero_point_type
            .map(|ty| Elements::new(ty, inputs[2]).float(index));
        (
            Elements::new(self.scale_type, inputs[1]).float(index),
            zero_point.unwrap_or(0.0),
        )
    }
}

/// The `output_dtype` attribute, in which zero means that there is none.
fn output_type(call: &Call) -> Result<Option<DataType>> {
    match call.flag("output_dtype", false)? {
        true => call.type_attribute("output_dtype"),
        false => Ok(None),
    }
}

/// Divides in `float32`, as the standard does, so that ties fall the same way.
fn quantized(value: f64, scale: f64, zero_point: f64, (lowest, highest): (i128, i128)) -> i128 {
    let steps = (value as f32 / scale as f32).round_ties_even();
    ((f64::from(steps) + zero_point) as i128).clamp(lowest, highest)
}

pub(super) fn quantize(call: &Call) -> Result<Plan> {
    let parameters = Parameters::new(call)?;
    let to = parameters
        .zero_point_type
        .or(output_type(call)?)
        .unwrap_or(DataType::Uint8);
    require!(to.is_integer(), "it cannot quantise to {to}");
    let from = call.data_type(0)?;
    Ok(Plan::single(
        call,
        tensor_type(to, call.shape(0)?)?,
        move |inputs, output| {
            let values = Elements::new(from, inputs[0]).floats().enumerate();
            Writer::ints(
                output,
                values.map(|(i, value)| {
                    let (scale, zero_point) = parameters.at(inputs, i);
                    quantized(value, scale, zero_point, int_range(to))
                }),
            )
        },
    ))
}

pub(super) fn dequantize(call: &Call) -> Result<Plan> {
    call.check_same_type([2])?;
    let parameters = Parameters::new(call)?;
    let from = call.data_type(0)?;
    let to = output_type(call)?.unwrap_or(parameters.scale_type);
    ensure!(to.is_float(), "it cannot dequantise to {to}");
    Ok(Plan::single(
        call,
        tensor_type(to, call.shape(0)?)?,
        move |inputs, output| {
            let values = Elements::new(from, inputs[0]).floats().enumerate();
            Writer::floats(
                output,
                values.map(|(i, value)| {
                    let (scale, zero_point) = parameters.at(inputs, i);
                    (value - zero_point) * scale
                }),
            )
        },
    ))
}

pub(super) fn dynamic_quantize(call: &Call) -> Result<Plan> {
    let from = call.data_type(0)?;
    let outputs = [
        tensor_type(DataType::Uint8, call.shape(0)?)?,
        tensor_type(DataType::Float32, [])?,
        tensor_type(DataType::Uint8, [])?,
    ];
    Ok(Plan::direct(call, outputs.to_vec(), move |inputs| {
        let values = || Elements::new(from, inputs[0]).floats();
        let (lowest, highest) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
        let range = highest as f32 - lowest as f32;
        let scale = f64::from(if range > 0.0 { range / 255.0 } else { 1.0 });
        let zero_point = quantized(-lowest, scale, 0.0, (0, 255));
        let codes = values().map(|value| quantized(value, scale, zero_point as f64, (0, 255)));
        Ok(vec![
            Writer::ints(&outputs[0], codes)?,
            Writer::floats(&outputs[1], [scale])?,
            Writer::ints(&outputs[2], [zero_point])?,
        ])
    }))
}
