//! `Resize`, its predecessor `Upsample`, and `GridSample`.
//!
//! Coordinates are worked out in `f32`, as onnxruntime does, so that ties round the same way.

use bytes::Bytes;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::{Elements, Writer};
use super::resample::{Pass, Taps, resample, scratch_bytes, weighted_sum};
use super::types::{axes, sizes, tensor_type, width};
use super::{Call, Plan, Result, ensure, require};

type Rounding = fn(f32) -> f32;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    output: usize,
    scale: f32,
    /// The part of the input that [`Transform::Crop`] reads, from 0 to 1.
    region: [f32; 2],
}

struct Resize {
    axes: Vec<Axis>,
    mode: Mode,
    transform: Transform,
    /// `None` before opset 11, which rounds down when it enlarges and up when it shrinks.
    rounding: Option<Rounding>,
    cubic_a: f64,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f32,
}

pub(super) fn resize(call: &Call) -> Result<Plan> {
    let resize = Resize::new(call)?;
    let shape: Vec<_> = resize.axes.iter().map(|axis| axis.output).collect();
    let output = tensor_type(call.data_type(0)?, shape)?;
    ensure!(
        call.input(0)?.element_count() > 0 || output.element_count() == 0,
        "its input is empty"
    );
    require!(
        resize.mode == Mode::Nearest || output.data_type().is_float(),
        "it interpolates only floats"
    );
    let scratch = scratch_bytes(&output);
    let mut plan = Plan::single(call, output, move |inputs, output| {
        resize.run(inputs[0], output)
    });
    plan.scratch_bytes = scratch;
    Ok(plan)
}

impl Resize {
    fn new(call: &Call) -> Result<Self> {
        let modes = [
            ("nearest", Mode::Nearest),
            ("linear", Mode::Linear),
            ("cubic", Mode::Cubic),
        ];
        let transforms = [
            ("half_pixel", Transform::HalfPixel),
            ("half_pixel_symmetric", Transform::HalfPixelSymmetric),
            ("pytorch_half_pixel", Transform::PytorchHalfPixel),
            ("tf_half_pixel_for_nn", Transform::HalfPixelForNearest),
            ("align_corners", Transform::AlignCorners),
            ("asymmetric", Transform::Asymmetric),
            ("tf_crop_and_resize", Transform::Crop),
        ];
        let roundings: [(_, Rounding); 4] = [
            ("round_prefer_floor", |x| (x - 0.5).ceil()),
            ("round_prefer_ceil", |x| (x + 0.5).floor()),
            ("floor", f32::floor),
            ("ceil", f32::ceil),
        ];
        let is_old = call.opset < 11 || call.op_type == "Upsample";
        let transform = match is_old {
            true => Transform::Asymmetric,
            false => call.choice("coordinate_transformation_mode", &transforms)?,
        };
        Ok(Self {
            axes: resized_axes(call, is_old, transform)?,
            mode: call.choice("mode", &modes)?,
            transform,
            rounding: Some(call.choice("nearest_mode", &roundings)?).filter(|_| !is_old),
            cubic_a: call.float("cubic_coeff_a")?.unwrap_or(-0.75).into(),
            antialias: call.flag("antialias", false)?,
            exclude_outside: call.flag("exclude_outside", false)?,
            extrapolation: call.float("extrapolation_value")?.unwrap_or(0.0),
        })
    }

    fn run(&self, input: &[u8], output: &TensorType) -> Result<Bytes> {
        let pass = |(index, &axis): (usize, &Axis)| {
            let is_unchanged = axis.scale == 1.0 && axis.region == [0.0, 1.0];
            (!is_unchanged).then(|| Pass {
                axis: index,
                step: 1,
                taps: (0..axis.output).map(|at| self.taps(axis, at)).collect(),
            })
        };
        let passes: Vec<_> = self.axes.iter().enumerate().filter_map(pass).collect();
        let shape: Vec<_> = self.axes.iter().map(|axis| axis.input).collect();
        let resized = match (self.mode, width(output.data_type())) {
            (Mode::Nearest, 1) => pick::<1>(input, &shape, &passes),
            (Mode::Nearest, 2) => pick::<2>(input, &shape, &passes),
            (Mode::Nearest, 4) => pick::<4>(input, &shape, &passes),
            (Mode::Nearest, _) => pick::<8>(input, &shape, &passes),
            _ => weighted_sum(input, &shape, &passes, output),
        }?;
        match self.transform {
            Transform::Crop => self.extrapolate(&resized, output),
            _ => Ok(resized),
        }
    }

    /// Replaces the elements whose source lies outside the input.
    fn extrapolate(&self, resized: &[u8], output: &TensorType) -> Result<Bytes> {
        let is_outside = |mut position: usize| {
            self.axes.iter().rev().any(|&axis| {
                let source = self.source(axis, position % axis.output);
                position /= axis.output;
                source < 0.0 || source > (axis.input - 1) as f32
            })
        };
        let values = Elements::new(output.data_type(), resized)
            .floats()
            .enumerate();
        let fill = f64::from(self.extrapolation);
        Writer::floats(
            output,
            values.map(|(i, v)| if is_outside(i) { fill } else { v }),
        )
    }

    /// The input coordinate of an output position.
    fn source(&self, axis: Axis, position: usize) -> f32 {
        let (x, input, output) = (position as f32, axis.input as f32, axis.output as f32);
        let centred = (x + 0.5) / axis.scale - 0.5;
        let [start, end] = axis.region;
        match self.transform {
            Transform::PytorchHalfPixel | Transform::AlignCorners if axis.output == 1 => 0.0,
            Transform::Crop if axis.output == 1 => 0.5 * (start + end) * (input - 1.0),
            Transform::HalfPixel | Transform::PytorchHalfPixel => centred,
            Transform::HalfPixelSymmetric => {
                let offset = input / 2.0 * (1.0 - output / (axis.scale * input));
                (f64::from(offset) + (f64::from(x) + 0.5) / f64::from(axis.scale) - 0.5) as f32
            }
            Transform::HalfPixelForNearest => (x + 0.5) / axis.scale,
            Transform::AlignCorners => x * (input - 1.0) / (output - 1.0),
            Transform::Asymmetric => x / axis.scale,
            Transform::Crop => {
                start * (input - 1.0) + x * (end - start) * (input - 1.0) / (output - 1.0)
            }
        }
    }

    fn taps(&self, axis: Axis, position: usize) -> Taps {
        // Further out, every tap would read the edge anyway.
        let source = self
            .source(axis, position)
            .clamp(-4.0, axis.input as f32 + 4.0);
        if self.mode != Mode::Nearest {
            return self.filter_taps(axis, source.into());
        }
        let old_rounding = if axis.scale < 1.0 {
            f32::ceil
        } else {
            f32::floor
        };
        Taps {
            first: (self.rounding.unwrap_or(old_rounding)(source) as usize).min(axis.input - 1),
            count: 1,
            weights: Vec::new(),
        }
    }

    fn filter_taps(&self, axis: Axis, source: f64) -> Taps {
        let stretch = if self.antialias {
            axis.scale.min(1.0).into()
        } else {
            1.0
        };
        let radius = if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / stretch;
        let reach = (source - radius).floor() as i64 + 1..=(source + radius).ceil() as i64 - 1;
        let clamp = |at: i64| at.clamp(0, axis.input as i64 - 1);
        let first = clamp(*reach.start());
        let mut weights = vec![0.0; (clamp(*reach.end()) - first).max(0) as usize + 1];
        for at in reach.filter(|&at| !self.exclude_outside || clamp(at) == at) {
            weights[(clamp(at) - first) as usize] +=
                self.filter((at as f64 - source).abs() * stretch);
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Taps {
            first: first as usize,
            count: weights.len(),
            weights,
        }
    }

    /// The weight at a distance within the filter's radius.
    fn filter(&self, x: f64) -> f64 {
        let a = self.cubic_a;
        match self.mode {
            Mode::Cubic if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Mode::Cubic => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
            _ => 1.0 - x,
        }
    }
}

fn pick<const WIDTH: usize>(input: &[u8], shape: &[usize], passes: &[Pass]) -> Result<Bytes> {
    let elements = input.as_chunks::<WIDTH>().0;
    let picked = resample(elements, shape, passes, [0; WIDTH], |_, value, _, _| value)?;
    Ok(picked.into_flattened().into())
}

fn known_floats(call: &Call, slot: usize) -> Option<Vec<f32>> {
    let known = call.known(slot).filter(|known| known.len() > 0)?;
    Some(known.floats().map(|value| value as f32).collect())
}

fn resized_axes(call: &Call, is_old: bool, transform: Transform) -> Result<Vec<Axis>> {
    let shape = call.shape(0)?;
    let unchanged = |&size| Axis {
        input: size,
        output: size,
        scale: 1.0,
        region: [0.0, 1.0],
    };
    let mut all: Vec<_> = shape.iter().map(unchanged).collect();
    let chosen = match call.ints("axes")? {
        Some(given) => axes(given, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    let scales = known_floats(call, if is_old { 1 } else { 2 });
    let scales = scales.or(call.floats("scales")?.map(<[f32]>::to_vec));
    match (scales, call.known_ints(3).filter(|sizes| !sizes.is_empty())) {
        (Some(scales), None) => apply_scales(&mut all, &chosen, &scales)?,
        (None, Some(given)) => apply_sizes(call, &mut all, &chosen, &sizes(&given, "sizes")?)?,
        _ => return Err(super::invalid!("it needs either scales or sizes")),
    }
    if transform == Transform::Crop {
        let region = known_floats(call, 1).ok_or_else(|| missing("roi"))?;
        ensure!(
            region.len() == 2 * chosen.len() && region.iter().all(|at| at.abs() < 1e6),
            "its roi needs a start and an end for each axis"
        );
        for (i, &axis) in chosen.iter().enumerate() {
            all[axis].region = [region[i], region[i + chosen.len()]];
        }
    }
    Ok(all)
}

fn apply_scales(all: &mut [Axis], chosen: &[usize], scales: &[f32]) -> Result<()> {
    ensure!(
        scales.len() == chosen.len() && scales.iter().all(|&scale| scale > 0.0),
        "it needs {} positive scales",
        chosen.len()
    );
    for (&axis, &scale) in chosen
        .iter()
        .zip(scales)
        .filter(|(_, scale)| **scale != 1.0)
    {
        all[axis].scale = scale;
        all[axis].output = (all[axis].input as f32 * scale) as usize;
    }
    Ok(())
}

fn apply_sizes(call: &Call, all: &mut [Axis], chosen: &[usize], sizes: &[usize]) -> Result<()> {
    ensure!(
        sizes.len() == chosen.len(),
        "it needs {} sizes",
        chosen.len()
    );
    for (&axis, &size) in chosen.iter().zip(sizes) {
        all[axis].output = size;
        all[axis].scale = size as f32 / all[axis].input as f32;
    }
    type Choose = fn(f32, f32) -> f32;
    let policies: [(_, Option<Choose>); 3] = [
        ("stretch", None),
        ("not_larger", Some(f32::min)),
        ("not_smaller", Some(f32::max)),
    ];
    if let Some(choose) = call.choice("keep_aspect_ratio_policy", &policies)? {
        let scale = chosen.iter().map(|&axis| all[axis].scale).reduce(choose);
        for &axis in chosen {
            all[axis].scale = scale.unwrap_or(1.0);
            all[axis].output = (all[axis].scale * all[axis].input as f32).round() as usize;
        }
    }
    Ok(())
}

/// Checked here and computed by tract.
pub(super) fn grid_sample(call: &Call) -> Result<Plan> {
    let (input, grid) = (call.input(0)?, call.input(1)?);
    let rank = input.shape().len();
    ensure!(
        rank > 2
            && input.element_count() > 0
            && grid.shape().len() == rank
            && [grid.shape()[0], grid.shape()[rank - 1]] == [input.shape()[0], rank - 2],
        "the grid {grid} does not fit the input {input}"
    );
    let is_cubic = call
        .text("mode")?
        .is_some_and(|mode| mode.ends_with("cubic"));
    require!(
        !is_cubic || call.text("padding_mode")? != Some("border"),
        "cubic sampling with border padding is not supported"
    );
    super::tract::plan(call)
}
