//! Random ops. Each run of a node gives the same numbers, which depend only on its seed.
//!
//! Uniform numbers are those of NumPy's `RandomState`, like those of ONNX's reference runtime.

use std::f64::consts::TAU;

use dtype_bridge::DataType;
use host_tensor::TensorType;
use rand_mt::Mt;

use super::call::missing;
use super::elements::{Elements, Writer, copy};
use super::types::{sizes, tensor_type};
use super::view::identity;
use super::{Call, Plan, Result, ensure};

/// Numbers from 0 up to 1, with 53 random bits each.
fn uniform(seed: u32) -> impl Iterator<Item = f64> {
    let mut generator = Mt::new(seed);
    std::iter::repeat_with(move || {
        let (high, low) = (generator.next_u32() >> 5, generator.next_u32() >> 6);
        (f64::from(high) * 2_f64.powi(26) + f64::from(low)) / 2_f64.powi(53)
    })
}

fn seed(call: &Call) -> Result<u32> {
    // An integer in Dropout and a float elsewhere.
    if let Ok(Some(seed)) = call.int("seed") {
        return Ok(seed as u32);
    }
    let seed = call.float("seed")?.unwrap_or(0.0);
    Ok(if seed.fract() == 0.0 {
        seed as i64 as u32
    } else {
        seed.to_bits()
    })
}

/// The type that the attributes give, or else that of the input.
fn output_type(call: &Call) -> Result<TensorType> {
    let like = call.optional(0);
    let data_type = call
        .type_attribute("dtype")?
        .or(like.map(TensorType::data_type));
    let shape = match like {
        Some(like) => like.shape().to_vec(),
        None => sizes(
            call.ints("shape")?.ok_or_else(|| missing("shape"))?,
            "its shape",
        )?,
    };
    tensor_type(data_type.unwrap_or(DataType::Float32), shape)
}

fn random(mut plan: Plan) -> Result<Plan> {
    plan.is_random = true;
    Ok(plan)
}

pub(super) fn random_uniform(call: &Call) -> Result<Plan> {
    let low = call.float_or("low", 0.0)?;
    let high = call.float_or("high", 1.0)?;
    let seed = seed(call)?;
    random(Plan::single(call, output_type(call)?, move |_, output| {
        let values = uniform(seed).map(|unit| low + unit * (high - low));
        Writer::floats(output, values.take(output.element_count()))
    }))
}

pub(super) fn random_normal(call: &Call) -> Result<Plan> {
    let mean = call.float_or("mean", 0.0)?;
    let scale = call.float_or("scale", 1.0)?;
    let seed = seed(call)?;
    random(Plan::single(call, output_type(call)?, move |_, output| {
        let mut units = uniform(seed);
        let box_muller = std::iter::from_fn(|| {
            let radius = (-2.0 * (1.0 - units.next()?).ln()).sqrt();
            Some(mean + scale * radius * (TAU * units.next()?).cos())
        });
        Writer::floats(output, box_muller.take(output.element_count()))
    }))
}

pub(super) fn dropout(call: &Call) -> Result<Plan> {
    let is_training = call.known_scalar(2)?.is_some_and(|mode| mode.int(0) != 0);
    let ratio = call.known_scalar(1)?.map_or(0.5, |ratio| ratio.float(0));
    let ratio = if is_training { ratio } else { 0.0 };
    ensure!((0.0..1.0).contains(&ratio), "its ratio is {ratio}");
    if ratio == 0.0 && call.output_count == 1 {
        return identity(call);
    }
    let output = call.input(0)?.clone();
    let mask_type = if call.opset < 10 {
        output.data_type()
    } else {
        DataType::Bool
    };
    let mask = tensor_type(mask_type, output.shape())?;
    let seed = seed(call)?;
    let mut plan = Plan::direct(call, vec![output.clone(), mask.clone()], move |inputs| {
        let kept = || {
            uniform(seed)
                .take(output.element_count())
                .map(|unit| unit >= ratio)
        };
        let values = Elements::new(output.data_type(), inputs[0])
            .floats()
            .zip(kept());
        let scaled = values.map(|(value, kept)| f64::from(kept) * value / (1.0 - ratio));
        Ok(vec![
            if ratio == 0.0 {
                copy(inputs[0])?.into()
            } else {
                Writer::floats(&output, scaled)?
            },
            Writer::ints(&mask, kept().map(i128::from))?,
        ])
    });
    plan.is_random = ratio > 0.0;
    Ok(plan)
}
