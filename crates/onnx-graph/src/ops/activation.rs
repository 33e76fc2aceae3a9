//! Functions of one element that tract lacks, or computes in a form that overflows or loses NaN.

use dtype_bridge::DataType;

use super::elements::{Elements, Writer, collect, lane_bytes, lane_value, lanes};
use super::program::{Program, Register};
use super::{Call, Plan, Result, ensure, require, tract};

/// Applies `function` to each element of a float tensor.
fn mapped(call: &Call, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Plan> {
    let output = call.input(0)?.clone();
    require!(output.data_type().is_float(), "it takes only floats");
    Ok(Plan::single(call, output, move |inputs, output| {
        let values = Elements::new(output.data_type(), inputs[0]).floats();
        Writer::floats(output, values.map(&function))
    }))
}

/// Uses tract's fast approximation on moderate `float32` values. That clamps its input, so
/// tensors with huge values or NaN go to `exact`.
fn approximated(call: &Call, exact: fn(f64) -> f64) -> Result<Plan> {
    const MODERATE: f32 = 64.0;
    let ty = call.input(0)?.clone();
    if ty.data_type() != DataType::Float32 || call.known(0).is_some() {
        return mapped(call, exact);
    }
    Ok(tract::plan(call)?.wrap(move |fast, inputs| {
        let values = || lanes(inputs[0]).iter().map(lane_value);
        // Not `all`, whose early exit would keep the loop from vectorising.
        if values().fold(true, |moderate, x| moderate & (x.abs() <= MODERATE)) {
            return fast(inputs);
        }
        Ok(vec![Writer::floats(
            &ty,
            values().map(|x| exact(x.into())),
        )?])
    }))
}

pub(super) fn tanh(call: &Call) -> Result<Plan> {
    approximated(call, f64::tanh)
}

pub(super) fn sigmoid(call: &Call) -> Result<Plan> {
    approximated(call, |x| 1.0 / (1.0 + (-x).exp()))
}

pub(super) fn gelu(call: &Call) -> Result<Plan> {
    if !call.choice("approximate", &[("none", false), ("tanh", true)])? {
        return tract::plan(call);
    }
    approximated(call, |x| {
        let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
        0.5 * x * (1.0 + inner.tanh())
    })
}

pub(super) fn hard_sigmoid(call: &Call) -> Result<Plan> {
    let (alpha, beta) = (call.float_or("alpha", 0.2)?, call.float_or("beta", 0.5)?);
    mapped(call, move |x| (alpha * x + beta).clamp(0.0, 1.0))
}

pub(super) fn round(call: &Call) -> Result<Plan> {
    mapped(call, f64::round_ties_even)
}

pub(super) fn shrink(call: &Call) -> Result<Plan> {
    let (bias, threshold) = (call.float_or("bias", 0.0)?, call.float_or("lambd", 0.5)?);
    mapped(call, move |x| match x {
        _ if x < -threshold => x + bias,
        _ if x > threshold => x - bias,
        _ => 0.0,
    })
}

/// `IsNaN` and `IsInf`.
pub(super) fn classify(call: &Call) -> Result<Plan> {
    let wants_nan = call.op_type == "IsNaN";
    let wants_negative = !wants_nan && call.flag("detect_negative", true)?;
    let wants_positive = !wants_nan && call.flag("detect_positive", true)?;
    let data_type = call.data_type(0)?;
    let output = super::tensor_type(DataType::Bool, call.shape(0)?)?;
    Ok(Plan::single(call, output, move |inputs, output| {
        let flags = Elements::new(data_type, inputs[0])
            .floats()
            .map(|x| match x {
                f64::INFINITY => wants_positive,
                f64::NEG_INFINITY => wants_negative,
                _ => wants_nan && x.is_nan(),
            });
        Ok(collect(output.element_count(), flags.map(u8::from))?.into())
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
    for (slot, attribute, op_type, widest) in
        [(1, "min", "Max", f32::MIN), (2, "max", "Min", f32::MAX)]
    {
        if let Some(bound) = call.optional(slot) {
            ensure!(
                bound.element_count() == 1,
                "its {attribute} must be a scalar"
            );
            let bound = program.reshape(Register(slot), &[])?;
            result = program.op(op_type, &[result, bound])?;
        } else if let Some(bound) = call
            .float(attribute)?
            .or((call.opset < 11).then_some(widest))
        {
            result = program.with_scalar(op_type, result, bound.into())?;
        }
    }
    program.finish(&[result])
}
