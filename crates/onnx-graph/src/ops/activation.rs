//! Functions of one element that tract lacks, or computes in a form that overflows or loses NaN.

use dtype_bridge::DataType;

use super::elements::{Elements, Writer, collect, lane_bytes, lane_value, lanes};
use super::program::{Program, Register};
use super::{Call, Plan, Result, ensure, require};

/// Applies `function` to each element of a float tensor.
fn mapped(call: &Call, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Plan> {
    let output = call.input(0)?.clone();
    require!(output.data_type().is_float(), "it takes only floats");
    Ok(Plan::single(call, output, move |inputs, output| {
        let values = Elements::new(output.data_type(), inputs[0]).floats();
        Writer::floats(output, values.map(&function))
    }))
}

fn stable_softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub(super) fn softplus(call: &Call) -> Result<Plan> {
    mapped(call, stable_softplus)
}

pub(super) fn mish(call: &Call) -> Result<Plan> {
    mapped(call, |x| x * stable_softplus(x).tanh())
}

pub(super) fn swish(call: &Call) -> Result<Plan> {
    let alpha = call.float_or("alpha", 1.0)?;
    mapped(call, move |x| x / (1.0 + (-alpha * x).exp()))
}

/// `Elu`, `Celu` and `Selu`.
pub(super) fn exponential_linear(call: &Call) -> Result<Plan> {
    let (alpha, gamma) = match call.op_type {
        "Selu" => (1.673_263_192_176_818_8, 1.050_701_022_148_132_3),
        _ => (1.0, 1.0),
    };
    let alpha = call.float_or("alpha", alpha)?;
    let gamma = call.float_or("gamma", gamma)?;
    let stretch = if call.op_type == "Celu" { alpha } else { 1.0 };
    mapped(call, move |x| {
        gamma
            * if x > 0.0 {
                x
            } else {
                alpha * (x / stretch).exp_m1()
            }
    })
}

pub(super) fn relu(call: &Call) -> Result<Plan> {
    let output = call.input(0)?.clone();
    if output.data_type() != DataType::Float32 {
        let mut program = Program::new(call);
        let result = program.with_scalar("Max", Register(0), 0.0)?;
        return program.finish(&[result]);
    }
    Ok(Plan::single(call, output, |inputs, output| {
        let values = lanes(inputs[0]).iter().map(lane_value);
        let clipped = values.map(|x| if x < 0.0 { 0.0 } else { x }.to_le_bytes());
        collect(output.element_count(), clipped).map(lane_bytes)
    }))
}

pub(super) fn clip(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let mut result = Register(0);
    for (slot, attribute, op_type) in [(1, "min", "Max"), (2, "max", "Min")] {
        if let Some(bound) = call.optional(slot) {
            ensure!(
                bound.element_count() == 1,
                "its {attribute} must be a scalar"
            );
            let bound = program.reshape(Register(slot), &[])?;
            result = program.op(op_type, &[result, bound])?;
        } else if let Some(bound) = call.float(attribute)? {
            result = program.with_scalar(op_type, result, bound.into())?;
        }
    }
    program.finish(&[result])
}
