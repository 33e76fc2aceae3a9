//! Reductions and running totals. Floats accumulate in `f64` and integers in `i128`.

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::elements::{Elements, Lane, Writer, collect, lane_value, lanes};
use super::types::{self, around, int_range, tensor_type};
use super::walk::{Walk, broadcast_strides, strides};
use super::{Call, Plan, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Mean,
    Product,
    Max,
    Min,
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

impl Reduction {
    fn of(op_type: &str) -> Self {
        match op_type {
            "ReduceMean" | "GlobalAveragePool" => Self::Mean,
            "ReduceMax" | "GlobalMaxPool" => Self::Max,
            "ReduceMin" => Self::Min,
            "ReduceProd" | "CumProd" => Self::Product,
            "ReduceL1" => Self::L1,
            "ReduceL2" => Self::L2,
            "ReduceSumSquare" => Self::SumSquare,
            "ReduceLogSum" => Self::LogSum,
            "ReduceLogSumExp" => Self::LogSumExp,
            _ => Self::Sum,
        }
    }

    /// Whether integers stay integers along the way.
    fn is_exact_for(self, data_type: DataType) -> bool {
        !data_type.is_float() && !matches!(self, Self::L2 | Self::LogSum | Self::LogSumExp)
    }

    fn float_start(self) -> f64 {
        match self {
            Self::Product => 1.0,
            Self::Max | Self::LogSumExp => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
            _ => 0.0,
        }
    }

    #[inline]
    fn float_step(self, total: f64, x: f64) -> f64 {
        match self {
            Self::Sum | Self::Mean | Self::LogSum => total + x,
            Self::Product => total * x,
            Self::L1 => total + x.abs(),
            Self::L2 | Self::SumSquare => total + x * x,
            _ if total.is_nan() || x.is_nan() => f64::NAN,
            Self::Max => total.max(x),
            Self::Min => total.min(x),
            Self::LogSumExp if total.is_infinite() || x.is_infinite() => total.max(x),
            Self::LogSumExp => total.max(x) + (-(total - x).abs()).exp().ln_1p(),
        }
    }

    fn float_end(self, total: f64, count: usize) -> f64 {
        match self {
            Self::Mean => total / count as f64,
            Self::L2 => total.sqrt(),
            Self::LogSum => total.ln(),
            _ => total,
        }
    }

    fn int_start(self, data_type: DataType) -> i128 {
        let (lowest, highest) = int_range(data_type);
        match self {
            Self::Product => 1,
            Self::Max => lowest,
            Self::Min => highest,
            _ => 0,
        }
    }

    fn int_step(self, total: i128, x: i128) -> i128 {
        match self {
            Self::Product => total.wrapping_mul(x),
            Self::Max => total.max(x),
            Self::Min => total.min(x),
            Self::L1 => total + x.abs(),
            Self::SumSquare => total.wrapping_add(x.wrapping_mul(x)),
            _ => total + x,
        }
    }
}

pub(super) fn reduce(call: &Call) -> Result<Plan> {
    let rank = call.shape(0)?.len();
    let given = call.ints_from(1, "axes")?.unwrap_or_default();
    let axes = match given.is_empty() && !call.flag("noop_with_empty_axes", false)? {
        true => (0..rank).collect(),
        false => types::axes(&given, rank)?,
    };
    reduced(call, &axes, call.flag("keepdims", true)?)
}

pub(super) fn global_pool(call: &Call) -> Result<Plan> {
    let rank = call.shape(0)?.len();
    ensure!(rank >= 2, "its input needs a batch and a channel axis");
    reduced(call, &(2..rank).collect::<Vec<_>>(), true)
}

fn reduced(call: &Call, axes: &[usize], keep_axes: bool) -> Result<Plan> {
    let shape = call.shape(0)?;
    let size = |axis| (!axes.contains(&axis)).then(|| shape[axis]);
    let sizes = || (0..shape.len()).map(size);
    let kept: Vec<_> = sizes().map(|size| size.unwrap_or(1)).collect();
    let reducer = Reducer {
        reduction: Reduction::of(call.op_type),
        walk: Walk::new(
            shape,
            [&strides(shape), &broadcast_strides(&kept, kept.len())],
        ),
        count: axes.iter().map(|&axis| shape[axis]).product(),
    };
    let shape = if keep_axes {
        kept
    } else {
        sizes().flatten().collect()
    };
    let output = tensor_type(call.data_type(0)?, shape)?;
    let totals_bytes = (output.element_count() * size_of::<i128>()) as u64;
    let mut plan = Plan::single(call, output, move |inputs, output| {
        match reducer.reduction.is_exact_for(output.data_type()) {
            true => reducer.ints(inputs[0], output),
            false => reducer.floats(inputs[0], output),
        }
    });
    plan.scratch_bytes = totals_bytes;
    Ok(plan)
}

struct Reducer {
    reduction: Reduction,
    /// Over the input and the output.
    walk: Walk<2>,
    /// The input elements in each output element.
    count: usize,
}

impl Reducer {
    fn floats(&self, input: &[u8], output: &TensorType) -> Result<Bytes> {
        let (reduction, length) = (self.reduction, output.element_count());
        let mut totals = collect(length, std::iter::repeat_n(reduction.float_start(), length))?;
        let is_plain_sum = matches!(reduction, Reduction::Sum | Reduction::Mean);
        if is_plain_sum && output.data_type() == DataType::Float32 && self.walk.steps == [1, 0] {
            for [from, to] in self.walk.runs([0, 0]) {
                totals[to] += sum(&lanes(input)[from..from + self.walk.run]);
            }
        } else {
            let input = Elements::new(output.data_type(), input);
            for [from, to] in self.walk.positions() {
                totals[to] = reduction.float_step(totals[to], input.float(from));
            }
        }
        let results = totals.iter().map(|&t| reduction.float_end(t, self.count));
        Writer::floats(output, results)
    }

    fn ints(&self, input: &[u8], output: &TensorType) -> Result<Bytes> {
        let (reduction, length) = (self.reduction, output.element_count());
        let start = reduction.int_start(output.data_type());
        let mut totals = collect(length, std::iter::repeat_n(start, length))?;
        let input = Elements::new(output.data_type(), input);
        for [from, to] in self.walk.positions() {
            totals[to] = reduction.int_step(totals[to], input.int(from));
        }
        let divisor = match reduction {
            Reduction::Mean => self.count.max(1) as i128,
            _ => 1,
        };
        Writer::ints(output, totals.iter().map(|total| total / divisor))
    }
}

/// Several partial sums, so that the additions do not wait for each other.
fn sum(values: &[Lane]) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let mut partial = [0.0; 8];
    for block in blocks {
        for (total, value) in partial.iter_mut().zip(block) {
            *total += f64::from(lane_value(value));
        }
    }
    let rest = rest.iter().map(|value| f64::from(lane_value(value)));
    partial.into_iter().chain(rest).sum()
}

/// `CumSum` and `CumProd`. The axis changes no shape, so it may arrive at run time.
pub(super) fn cumulative(call: &Call) -> Result<Plan> {
    let reduction = Reduction::of(call.op_type);
    let (exclusive, reverse) = (call.flag("exclusive", false)?, call.flag("reverse", false)?);
    let axis_type = call.data_type(1)?;
    ensure!(
        call.input(1)?.element_count() == 1,
        "its axis must be a scalar"
    );
    Ok(Plan::single(
        call,
        call.input(0)?.clone(),
        move |inputs, output| {
            let axis = Elements::new(axis_type, inputs[1]).index(0);
            let axis = types::axis(axis, output.shape().len())?;
            let scan = Scan {
                extent: around(output.shape(), axis),
                exclusive,
                reverse,
            };
            let (input, length) = (
                Elements::new(output.data_type(), inputs[0]),
                output.element_count(),
            );
            if output.data_type().is_float() {
                let mut values = collect(length, input.floats())?;
                scan.apply(&mut values, reduction.float_start(), |a, b| {
                    reduction.float_step(a, b)
                });
                return Writer::floats(output, values);
            }
            let mut values = collect(length, (0..length).map(|i| input.int(i)))?;
            let start = reduction.int_start(output.data_type());
            scan.apply(&mut values, start, |a, b| reduction.int_step(a, b));
            Writer::ints(output, values)
        },
    ))
}

struct Scan {
    extent: (usize, usize, usize),
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn apply<T: Copy>(&self, values: &mut [T], start: T, step: impl Fn(T, T) -> T) {
        let (outer, size, inner) = self.extent;
        for line in 0..outer * inner {
            let mut total = start;
            for i in 0..size {
                let along = if self.reverse { size - 1 - i } else { i };
                let value = &mut values[(line / inner * size + along) * inner + line % inner];
                let next = step(total, *value);
                *value = if self.exclusive { total } else { next };
                total = next;
            }
        }
    }
}
