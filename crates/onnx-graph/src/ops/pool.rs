//! Pools over sliding windows.

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::{Elements, Lane, Writer, collect, lane_bytes, lane_value, lanes};
use super::program::{Program, Register, ints};
use super::resample::{Pass, Taps, resample, scratch_bytes, weighted_sum};
use super::types::{sizes, tensor_type};
use super::window::Window;
use super::{Call, Plan, Result, ensure, require};

/// What the sum of a window is divided by.
#[derive(Clone, Copy)]
enum Divisor {
    One,
    Inputs,
    InputsAndPads,
}

struct Pool {
    input: Vec<usize>,
    windows: Vec<Window>,
    output: TensorType,
}

impl Pool {
    fn new(call: &Call) -> Result<Self> {
        let kernel = call.ints("kernel_shape")?;
        let kernel = kernel.ok_or_else(|| missing("kernel_shape"))?;
        let windows = Window::sliding(call, &sizes(kernel, "kernel_shape")?)?;
        let input = call.shape(0)?.to_vec();
        let mut shape = input[..2].to_vec();
        for window in &windows {
            ensure!(
                window.before.max(window.after) < window.span(),
                "its pads must be smaller than its kernel"
            );
            shape.push(window.positions(call.flag("ceil_mode", false)?)?);
        }
        let output = tensor_type(call.data_type(0)?, shape)?;
        Ok(Self {
            input,
            windows,
            output,
        })
    }

    fn passes(&self, divisor: Divisor) -> Vec<Pass> {
        let pass = |(axis, window): (usize, &Window)| {
            let positions = 0..self.output.shape()[axis];
            Pass {
                axis,
                step: window.dilation,
                taps: positions.map(|at| taps(*window, at, divisor)).collect(),
            }
        };
        (2..).zip(&self.windows).map(pass).collect()
    }

    fn maxima(&self, input: &[u8]) -> Result<Bytes> {
        let larger = |most: Lane, value: Lane, _: &Taps, _| {
            let (most, value) = (lane_value(&most), lane_value(&value));
            if value > most || value.is_nan() {
                value
            } else {
                most
            }
            .to_le_bytes()
        };
        let (passes, lowest) = (self.passes(Divisor::One), f32::NEG_INFINITY.to_le_bytes());
        resample(lanes(input), &self.input, &passes, lowest, larger).map(lane_bytes)
    }

    /// Of equal values, the one that comes first wins.
    fn maxima_with_positions(&self, input: &[u8]) -> Result<Vec<(f64, usize)>> {
        let input = Elements::new(self.output.data_type(), input);
        let input = collect(input.len(), input.floats().zip(0..))?;
        let larger = |most: (f64, usize), other: (f64, usize), _: &Taps, _| {
            let wins = other.0 > most.0 || (other.0 == most.0 && other.1 < most.1);
            if wins || other.0.is_nan() {
                other
            } else {
                most
            }
        };
        let lowest = (f64::NEG_INFINITY, usize::MAX);
        resample(
            &input,
            &self.input,
            &self.passes(Divisor::One),
            lowest,
            larger,
        )
    }

    /// Renumbers a row-major position so that the first spatial axis varies fastest.
    fn column_major(&self, position: usize) -> usize {
        let plane: usize = self.input[2..].iter().product();
        let (mut rest, mut within) = (position % plane, 0);
        for size in self.input[2..].iter().rev() {
            within = within * size + rest % size;
            rest /= size;
        }
        position / plane * plane + within
    }
}

/// The taps of the window at `position` that fall on the input.
fn taps(window: Window, position: usize, divisor: Divisor) -> Taps {
    let start = position * window.stride;
    let taps_before = |end: usize| {
        let taps = end.saturating_sub(start).div_ceil(window.dilation);
        taps.min(window.kernel)
    };
    let skipped = taps_before(window.before);
    let count = taps_before(window.before + window.input) - skipped;
    let divisor = match divisor {
        Divisor::One => 1,
        Divisor::Inputs => count,
        Divisor::InputsAndPads => taps_before(window.padded()),
    };
    Taps {
        first: (start + skipped * window.dilation).saturating_sub(window.before),
        count,
        weights: vec![1.0 / divisor as f64],
    }
}

pub(super) fn max_pool(call: &Call) -> Result<Plan> {
    let pool = Pool::new(call)?;
    let indices = tensor_type(DataType::Int64, pool.output.shape())?;
    let is_plain = call.output_count == 1 && pool.output.data_type() == DataType::Float32;
    let column_major = call.flag("storage_order", false)?;
    let scratch = scratch_bytes(&pool.output);
    let outputs = vec![pool.output.clone(), indices.clone()];
    let mut plan = Plan::direct(call, outputs, move |inputs| {
        if is_plain {
            return Ok(vec![pool.maxima(inputs[0])?]);
        }
        let maxima = pool.maxima_with_positions(inputs[0])?;
        let index = |&(_, at): &(f64, usize)| match column_major && at != usize::MAX {
            true => pool.column_major(at) as i128,
            false => at as i128,
        };
        Ok(vec![
            Writer::floats(&pool.output, maxima.iter().map(|(value, _)| *value))?,
            Writer::ints(&indices, maxima.iter().map(index))?,
        ])
    });
    plan.scratch_bytes = scratch;
    Ok(plan)
}

pub(super) fn average_pool(call: &Call) -> Result<Plan> {
    match call.flag("count_include_pad", false)? {
        true => summed(call, Divisor::InputsAndPads),
        false => summed(call, Divisor::Inputs),
    }
}

fn summed(call: &Call, divisor: Divisor) -> Result<Plan> {
    require!(call.data_type(0)?.is_float(), "it takes only floats");
    let pool = Pool::new(call)?;
    let scratch = scratch_bytes(&pool.output);
    let mut plan = Plan::single(call, pool.output.clone(), move |inputs, output| {
        weighted_sum(inputs[0], &pool.input, &pool.passes(divisor), output)
    });
    plan.scratch_bytes = scratch;
    Ok(plan)
}

/// `LpPool` and `GlobalLpPool`.
pub(super) fn lp_pool(call: &Call) -> Result<Plan> {
    let p = call.int("p")?.unwrap_or(2) as f64;
    let mut attributes = call.attributes.clone();
    if call.op_type == "GlobalLpPool" {
        let spatial = call.shape(0)?.get(2..).unwrap_or_default();
        attributes.push(ints("kernel_shape", &super::signed(spatial)));
    }
    let mut program = Program::new(call);
    let magnitudes = program.op("Abs", &[Register(0)])?;
    let powers = program.with_scalar("Pow", magnitudes, p)?;
    let sum = |call: &Call| summed(call, Divisor::One);
    let sums = program.custom("LpPool", &[Some(powers)], attributes, 1, sum)?[0];
    let norms = program.with_scalar("Pow", sums, 1.0 / p)?;
    program.finish(&[norms])
}
