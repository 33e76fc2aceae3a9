//! Softmax and the normalisations.

use dtype_bridge::DataType;

use super::call::missing;
use super::elements::{buffer, lane_bytes, lane_value, lanes};
use super::program::{Program, Register, int, ints};
use super::types::{around, check_broadcasts_to};
use super::{Call, Plan, Result, ensure, require, tract};

const INPUT: Register = Register(0);
const SCALE: Register = Register(1);
const BIAS: Register = Register(2);

/// `Softmax`, `LogSoftmax` and `Hardmax`. Before opset 13 they span all axes from `axis` on.
pub(super) fn softmax(call: &Call) -> Result<Plan> {
    require!(call.data_type(0)?.is_float(), "it takes only floats");
    let shape = call.shape(0)?;
    let (outer, size, inner) = around(shape, call.axis(if call.opset < 13 { 1 } else { -1 })?);
    let mut program = Program::new(call);
    if call.input(0)?.element_count() == 0 {
        return program.finish(&[INPUT]);
    }
    let folded = match (call.opset < 13, inner) {
        (true, _) | (_, 1) => vec![outer, size * inner],
        _ => vec![outer, size, inner],
    };
    let input = program.reshape(INPUT, &folded)?;
    let result = match call.op_type {
        "LogSoftmax" => program.log_softmax(input)?,
        "Hardmax" => program.hardmax(input)?,
        _ => program.custom(
            "Softmax",
            &[Some(input)],
            vec![int("axis", 1)],
            1,
            tract::plan,
        )?[0],
    };
    let result = program.reshape(result, shape)?;
    program.finish(&[result])
}

fn epsilon(call: &Call) -> Result<f64> {
    call.float_or("epsilon", 1e-5)
}

/// The number of channels, for which each of the inputs in `slots` must have one value.
fn channels(call: &Call, slots: std::ops::Range<usize>) -> Result<usize> {
    let shape = call.shape(0)?;
    ensure!(
        shape.len() >= 2,
        "its input needs a batch and a channel axis"
    );
    for slot in slots {
        let given = call.input(slot)?;
        ensure!(
            given.shape() == [shape[1]],
            "{given} does not fit {} channels",
            shape[1]
        );
    }
    Ok(shape[1])
}

impl Program {
    fn reduce(&mut self, op_type: &'static str, input: Register, axes: &[i64]) -> Result<Register> {
        let axes = self.vector(axes)?;
        self.op(op_type, &[input, axes])
    }

    /// Along the second axis. tract takes the logarithm of a softmax, which underflows.
    fn log_softmax(&mut self, input: Register) -> Result<Register> {
        let highest = self.reduce("ReduceMax", input, &[1])?;
        let shifted = self.op("Sub", &[input, highest])?;
        let powers = self.op("Exp", &[shifted])?;
        let log_sum = self.reduce("ReduceLogSum", powers, &[1])?;
        self.op("Sub", &[shifted, log_sum])
    }

    /// Along the second axis.
    fn hardmax(&mut self, input: Register) -> Result<Register> {
        let winners = self.op_with("ArgMax", &[input], [int("axis", 1), int("keepdims", 0)])?;
        let depth = self.vector(&[self.shape(input)?[1] as i64])?;
        let off_and_on = self.vector(&[0, 1])?;
        let off_and_on = self.op("CastLike", &[off_and_on, input])?;
        self.op_with("OneHot", &[winners, depth, off_and_on], [int("axis", 1)])
    }

    fn mean_square(&mut self, input: Register, axes: &[i64]) -> Result<Register> {
        let squares = self.op("Mul", &[input, input])?;
        self.reduce("ReduceMean", squares, axes)
    }

    fn inverse_root(&mut self, variance: Register, epsilon: f64) -> Result<Register> {
        let padded = self.with_scalar("Add", variance, epsilon)?;
        self.with_scalar("Pow", padded, -0.5)
    }

    /// Gives `input` zero mean and unit variance over `axes`.
    fn standardize(&mut self, input: Register, axes: &[i64], epsilon: f64) -> Result<Standardized> {
        let mean = self.reduce("ReduceMean", input, axes)?;
        let centred = self.op("Sub", &[input, mean])?;
        let variance = self.mean_square(centred, axes)?;
        let inverse_deviation = self.inverse_root(variance, epsilon)?;
        let result = self.op("Mul", &[centred, inverse_deviation])?;
        Ok(Standardized {
            result,
            mean,
            variance,
            inverse_deviation,
        })
    }

    /// Multiplies and adds, with one value for each position along the second axis.
    fn scale_channels(
        &mut self,
        input: Register,
        scale: Register,
        bias: Register,
    ) -> Result<Register> {
        let ty = self.tensor_type(input)?.clone();
        if ty.data_type() == DataType::Float32 {
            let inputs = [input, scale, bias].map(Some);
            return Ok(self.custom("BatchNormalization", &inputs, Vec::new(), 1, affine)?[0]);
        }
        let scale = self.per_channel(scale, ty.shape().len())?;
        let bias = self.per_channel(bias, ty.shape().len())?;
        let scaled = self.op("Mul", &[input, scale])?;
        self.op("Add", &[scaled, bias])
    }
}

struct Standardized {
    result: Register,
    mean: Register,
    variance: Register,
    inverse_deviation: Register,
}

/// [`Program::scale_channels`] for `float32`, in one pass over memory.
fn affine(call: &Call) -> Result<Plan> {
    call.check_same_type(1..3)?;
    channels(call, 1..3)?;
    let (_, _, plane) = around(call.shape(0)?, 1);
    Ok(Plan::single(
        call,
        call.input(0)?.clone(),
        move |inputs, output| {
            let mut result = buffer(output.element_count())?;
            let parameters = lanes(inputs[1]).iter().zip(lanes(inputs[2])).cycle();
            for (plane, (scale, bias)) in lanes(inputs[0]).chunks(plane.max(1)).zip(parameters) {
                let (scale, bias) = (lane_value(scale), lane_value(bias));
                result.extend(
                    plane
                        .iter()
                        .map(|x| (lane_value(x) * scale + bias).to_le_bytes()),
                );
            }
            Ok(lane_bytes(result))
        },
    ))
}

pub(super) fn batch_normalization(call: &Call) -> Result<Plan> {
    channels(call, 1..5)?;
    require!(call.flag("spatial", true)?, "spatial = 0 is not supported");
    if call.flag("training_mode", false)? {
        return training_batch_normalization(call);
    }
    let mut program = Program::new(call);
    let inverse_deviation = program.inverse_root(Register(4), epsilon(call)?)?;
    let scale = program.op("Mul", &[SCALE, inverse_deviation])?;
    let shift = program.op("Mul", &[Register(3), scale])?;
    let bias = program.op("Sub", &[BIAS, shift])?;
    let result = program.scale_channels(INPUT, scale, bias)?;
    program.finish(&[result])
}

fn training_batch_normalization(call: &Call) -> Result<Plan> {
    let shape = call.shape(0)?;
    let momentum = call.float_or("momentum", 0.9)?;
    let axes: Vec<_> = (0..shape.len() as i64).filter(|&axis| axis != 1).collect();
    let mut program = Program::new(call);
    let batch = program.standardize(INPUT, &axes, epsilon(call)?)?;
    let mut outputs = vec![program.scale_channels(batch.result, SCALE, BIAS)?];
    for (running, current) in [(Register(3), batch.mean), (Register(4), batch.variance)] {
        let current = program.reshape(current, &shape[1..2])?;
        let current = program.with_scalar("Mul", current, 1.0 - momentum)?;
        let running = program.with_scalar("Mul", running, momentum)?;
        outputs.push(program.op("Add", &[running, current])?);
    }
    program.finish(&outputs)
}

/// `GroupNormalization`, and `InstanceNormalization`, whose every channel is a group.
pub(super) fn group_normalization(call: &Call) -> Result<Plan> {
    let (shape, channels) = (call.shape(0)?, channels(call, 1..3)?);
    let groups = match call.op_type {
        "InstanceNormalization" => channels,
        _ => call
            .count("num_groups")?
            .ok_or_else(|| missing("num_groups"))?,
    };
    ensure!(
        groups > 0 && channels % groups == 0,
        "{channels} channels do not form its groups"
    );
    let group_size = shape[1..].iter().product::<usize>() / groups;
    let mut program = Program::new(call);
    let grouped = program.reshape(INPUT, &[shape[0], groups, group_size])?;
    let standardized = program.standardize(grouped, &[2], epsilon(call)?)?.result;
    let standardized = program.reshape(standardized, shape)?;
    let result = program.scale_channels(standardized, SCALE, BIAS)?;
    program.finish(&[result])
}

/// The axes from `axis` on, once the parameters are known to fit the input.
fn trailing_axes(call: &Call) -> Result<Vec<i64>> {
    let shape = call.shape(0)?;
    for parameter in (1..3).filter_map(|slot| call.optional(slot)) {
        check_broadcasts_to(parameter.shape(), shape)?;
    }
    Ok((call.axis(-1)? as i64..shape.len() as i64).collect())
}

pub(super) fn layer_normalization(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let layer = program.standardize(INPUT, &trailing_axes(call)?, epsilon(call)?)?;
    let mut result = program.op("Mul", &[layer.result, SCALE])?;
    if call.optional(2).is_some() {
        result = program.op("Add", &[result, BIAS])?;
    }
    let mut outputs = vec![result];
    let stash_type = int("to", call.int("stash_type")?.unwrap_or(1));
    for statistic in [layer.mean, layer.inverse_deviation] {
        outputs.push(program.op_with("Cast", &[statistic], [stash_type.clone()])?);
    }
    program.finish(&outputs)
}

pub(super) fn rms_normalization(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let mean_square = program.mean_square(INPUT, &trailing_axes(call)?)?;
    let inverse_root = program.inverse_root(mean_square, epsilon(call)?)?;
    let normalized = program.op("Mul", &[INPUT, inverse_root])?;
    let result = program.op("Mul", &[normalized, SCALE])?;
    program.finish(&[result])
}

pub(super) fn mean_variance_normalization(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let axes = call.ints("axes")?.unwrap_or(&[0, 2, 3]);
    // The standard adds 1e-9 to the deviation, which matters only where that is zero.
    let result = program.standardize(INPUT, axes, 1e-18)?.result;
    program.finish(&[result])
}

pub(super) fn lp_normalization(call: &Call) -> Result<Plan> {
    let norm = match call.int("p")?.unwrap_or(2) {
        1 => "ReduceL1",
        2 => "ReduceL2",
        p => return Err(super::invalid!("its p is {p}, not 1 or 2")),
    };
    let mut program = Program::new(call);
    let norms = program.reduce(norm, INPUT, &[call.axis(-1)? as i64])?;
    // A vector of zeros stays as it is.
    let norms = program.with_scalar("Max", norms, f32::from_bits(1).into())?;
    let result = program.op("Div", &[INPUT, norms])?;
    program.finish(&[result])
}

/// Sums the squares over neighbouring channels with an average pool.
pub(super) fn lrn(call: &Call) -> Result<Plan> {
    channels(call, 0..0)?;
    let shape = call.shape(0)?;
    let size = call.int("size")?.ok_or_else(|| missing("size"))?;
    ensure!(size > 0, "its size is {size}");
    let (batch, channels, plane) = around(shape, 1);
    let window = [
        int("count_include_pad", 1),
        ints("kernel_shape", &[size, 1]),
        ints("pads", &[(size - 1) / 2, 0, size / 2, 0]),
    ];
    let mut program = Program::new(call);
    let squares = program.op("Mul", &[INPUT, INPUT])?;
    let squares = program.reshape(squares, &[batch, 1, channels, plane])?;
    let means = program.op_with("AveragePool", &[squares], window)?;
    let scaled = program.with_scalar("Mul", means, call.float_or("alpha", 1e-4)?)?;
    let biased = program.with_scalar("Add", scaled, call.float_or("bias", 1.0)?)?;
    let factors = program.with_scalar("Pow", biased, -call.float_or("beta", 0.75)?)?;
    let factors = program.reshape(factors, shape)?;
    let result = program.op("Mul", &[INPUT, factors])?;
    program.finish(&[result])
}
