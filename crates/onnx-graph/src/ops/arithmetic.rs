//! Binary arithmetic with broadcasting.
//!
//! tract rewrites these by algebra that does not hold for negative integers, infinities or NaN, and
//! they are bound by memory, so reading the inputs in place is also faster than handing them over.

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::elements::{Elements, Lane, Writer, buffer, lane_bytes, lane_value, lanes};
use super::program::{Program, Register};
use super::types::{broadcast, check_broadcasts_to, tensor_type};
use super::walk::{Walk, broadcast_strides};
use super::{Call, Plan, Result, ensure, invalid};

/// Gives `None` for a division by zero. The result wraps around to the tensor's type.
type IntOp = fn(i128, i128) -> Option<i128>;

pub(super) fn add(call: &Call) -> Result<Plan> {
    uniform(call, |a, b| a + b, |a, b| a + b, |a, b| Some(a + b))
}

pub(super) fn sub(call: &Call) -> Result<Plan> {
    uniform(call, |a, b| a - b, |a, b| a - b, |a, b| Some(a - b))
}

pub(super) fn mul(call: &Call) -> Result<Plan> {
    uniform(
        call,
        |a, b| a * b,
        |a, b| a * b,
        |a, b| Some(a.wrapping_mul(b)),
    )
}

pub(super) fn div(call: &Call) -> Result<Plan> {
    uniform(call, |a, b| a / b, |a, b| a / b, i128::checked_div)
}

pub(super) fn prelu(call: &Call) -> Result<Plan> {
    check_broadcasts_to(call.shape(1)?, call.shape(0)?)?;
    uniform(
        call,
        |x, slope| if x < 0.0 { x * slope } else { x },
        |x, slope| if x < 0.0 { x * slope } else { x },
        |x, slope| Some(if x < 0 { x * slope } else { x }),
    )
}

pub(super) fn modulo(call: &Call) -> Result<Plan> {
    if call.flag("fmod", false)? {
        return uniform(call, |a, b| a % b, |a, b| a % b, i128::checked_rem);
    }
    fn floored(a: f64, b: f64) -> f64 {
        match a % b {
            0.0 => 0.0_f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        }
    }
    let single = |a: f32, b: f32| floored(a.into(), b.into()) as f32;
    uniform(call, single, floored, |a, b| {
        Some((a.checked_rem(b)? + b) % b)
    })
}

pub(super) fn pow(call: &Call) -> Result<Plan> {
    // Squares and cubes are in most norms and activations, and `powf` is slow.
    let single = |base: f32, exponent: f32| match exponent {
        2.0 => base * base,
        3.0 => base * base * base,
        _ => base.powf(exponent),
    };
    binary(call, single, f64::powf, |base, exponent| {
        Some(match (base, u32::try_from(exponent)) {
            (_, Ok(exponent)) => base.wrapping_pow(exponent),
            (-1 | 1, _) => base.pow((exponent & 1) as u32),
            (0, _) if exponent < 0 => return None,
            _ => 0,
        })
    })
}

pub(super) fn bit_shift(call: &Call) -> Result<Plan> {
    let data_type = call.data_type(0)?;
    ensure!(data_type.is_integer(), "it cannot shift {data_type}");
    call.text("direction")?
        .ok_or_else(|| super::call::missing("direction"))?;
    // Past the width of the type, and for negative amounts, only the sign is left.
    fn amount(bits: i128) -> i128 {
        if (0..64).contains(&bits) { bits } else { 64 }
    }
    let left: IntOp = |value, bits| Some(value << amount(bits));
    let right: IntOp = |value, bits| Some(value >> amount(bits));
    let shift = call.choice("direction", &[("LEFT", left), ("RIGHT", right)])?;
    uniform(call, |value, _| value, |value, _| value, shift)
}

/// `Max`, `Min`, `Sum` and `Mean`, which take any number of inputs.
pub(super) fn variadic(call: &Call) -> Result<Plan> {
    let count = call.inputs.len();
    match (call.op_type, count) {
        ("Sum", 2) => return add(call),
        ("Max", 2) => return max(call),
        ("Min", 2) => return min(call),
        _ => {}
    }
    let pairwise = if call.op_type == "Mean" {
        "Sum"
    } else {
        call.op_type
    };
    let mut program = Program::new(call);
    let mut result = Register(0);
    for slot in 1..count {
        result = program.op(pairwise, &[result, Register(slot)])?;
    }
    if call.op_type == "Mean" {
        result = program.with_scalar("Div", result, count as f64)?;
    }
    program.finish(&[result])
}

fn max(call: &Call) -> Result<Plan> {
    uniform(
        call,
        |a, b| if a > b || a.is_nan() { a } else { b },
        |a, b| if a > b || a.is_nan() { a } else { b },
        |a, b| Some(a.max(b)),
    )
}

fn min(call: &Call) -> Result<Plan> {
    uniform(
        call,
        |a, b| if a < b || a.is_nan() { a } else { b },
        |a, b| if a < b || a.is_nan() { a } else { b },
        |a, b| Some(a.min(b)),
    )
}

/// [`binary`] for inputs that must have one type.
fn uniform(
    call: &Call,
    single: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
    double: fn(f64, f64) -> f64,
    int: IntOp,
) -> Result<Plan> {
    call.check_same_type([1])?;
    binary(call, single, double, int)
}

fn binary(
    call: &Call,
    single: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
    double: fn(f64, f64) -> f64,
    int: IntOp,
) -> Result<Plan> {
    let (output, walk) = broadcast_pair(call)?;
    let types = [call.data_type(0)?, call.data_type(1)?];
    if types != [DataType::Float32; 2] {
        return Ok(any_type(call, output, walk, types, double, int));
    }
    Ok(Plan::single(call, output, move |inputs, output| {
        let (a, b) = (lanes(inputs[0]), lanes(inputs[1]));
        float32(a, b, &walk, output.element_count(), &single)
    }))
}

fn broadcast_pair(call: &Call) -> Result<(TensorType, Walk<2>)> {
    let (a, b) = (call.shape(0)?, call.shape(1)?);
    let output = tensor_type(call.data_type(0)?, broadcast(a, b)?)?;
    let [a, b] = [a, b].map(|shape| broadcast_strides(shape, output.shape().len()));
    let walk = Walk::new(output.shape(), [&a, &b]);
    Ok((output, walk))
}

fn float32(
    a: &[Lane],
    b: &[Lane],
    walk: &Walk<2>,
    count: usize,
    op: impl Fn(f32, f32) -> f32,
) -> Result<Bytes> {
    let mut result = buffer(count)?;
    let op = |a: f32, b: f32| op(a, b).to_le_bytes();
    for [i, j] in walk.runs([0, 0]) {
        let (first_a, first_b) = (lane_value(&a[i]), lane_value(&b[j]));
        let run_a = || a[i..i + walk.run].iter().map(lane_value);
        let run_b = || b[j..j + walk.run].iter().map(lane_value);
        match walk.steps {
            [_, 0] => result.extend(run_a().map(|a| op(a, first_b))),
            [0, _] => result.extend(run_b().map(|b| op(first_a, b))),
            _ => result.extend(run_a().zip(run_b()).map(|(a, b)| op(a, b))),
        }
    }
    Ok(lane_bytes(result))
}

fn any_type(
    call: &Call,
    output: TensorType,
    walk: Walk<2>,
    types: [DataType; 2],
    double: fn(f64, f64) -> f64,
    int: IntOp,
) -> Plan {
    let is_float = types.iter().any(|data_type| data_type.is_float());
    Plan::single(call, output, move |inputs, output| {
        let [a, b] = [0, 1].map(|slot| Elements::new(types[slot], inputs[slot]));
        let mut result = Writer::new(output)?;
        for [i, j] in walk.positions() {
            if is_float {
                result.push_float(double(a.float(i), b.float(j)));
            } else {
                let value = int(a.int(i), b.int(j));
                result.push_int(value.ok_or_else(|| invalid!("it divides an integer by zero"))?);
            }
        }
        result.finish()
    })
}
