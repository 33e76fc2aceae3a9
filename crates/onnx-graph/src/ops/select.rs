//! Ops that choose elements by their values.

use std::cmp::Ordering;

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::call::missing;
use super::elements::{Elements, Writer, buffer, collect};
use super::types::{around, broadcast, tensor_type, width};
use super::walk::{Walk, broadcast_strides};
use super::{Call, Plan, Result, ensure};

pub(super) fn choose(call: &Call) -> Result<Plan> {
    let data_type = call.data_type(1)?;
    ensure!(
        call.data_type(0)? == DataType::Bool && call.data_type(2)? == data_type,
        "it needs a bool condition and two inputs of one type"
    );
    let shapes = [call.shape(0)?, call.shape(1)?, call.shape(2)?];
    let output = tensor_type(
        data_type,
        broadcast(&broadcast(shapes[0], shapes[1])?, shapes[2])?,
    )?;
    let [condition, a, b] = shapes.map(|shape| broadcast_strides(shape, output.shape().len()));
    let walk = Walk::new(output.shape(), [&condition, &a, &b]);
    Ok(Plan::single(call, output, move |inputs, output| {
        let chosen = match width(data_type) {
            1 => chosen::<1>,
            2 => chosen::<2>,
            4 => chosen::<4>,
            _ => chosen::<8>,
        };
        chosen(inputs, &walk, output.element_count())
    }))
}

fn chosen<const WIDTH: usize>(inputs: &[&[u8]], walk: &Walk<3>, count: usize) -> Result<Bytes> {
    let [a, b] = [1, 2].map(|slot| inputs[slot].as_chunks::<WIDTH>().0);
    let mut result = buffer(count)?;
    for positions in walk.positions() {
        let [condition, i, j] = positions;
        result.push(if inputs[0][condition] != 0 {
            a[i]
        } else {
            b[j]
        });
    }
    Ok(result.into_flattened().into())
}

/// Ranks the elements of each line along one axis.
struct Ranking {
    input: TensorType,
    axis: usize,
    largest_first: bool,
    /// Whether the later of two equal elements ranks first.
    prefers_last: bool,
    /// How many places are wanted.
    places: usize,
}

impl Ranking {
    /// The positions along the axis that take the first places, laid out as the output is.
    fn winners(&self, input: &[u8]) -> Result<Vec<usize>> {
        let (outer, size, inner) = around(self.input.shape(), self.axis);
        let input = Elements::new(self.input.data_type(), input);
        let count = outer * self.places * inner;
        let mut winners = collect(count, std::iter::repeat_n(0, count))?;
        let mut line = collect(size, 0..size)?;
        for (block, column) in (0..outer * inner).map(|line| (line / inner, line % inner)) {
            let position = |along: &usize| (block * size + along) * inner + column;
            let order = |a: &usize, b: &usize| self.order(input, position(a), position(b));
            line.select_nth_unstable_by(self.places - 1, order);
            line[..self.places].sort_unstable_by(order);
            for (place, &along) in line[..self.places].iter().enumerate() {
                winners[(block * self.places + place) * inner + column] = along;
            }
        }
        Ok(winners)
    }

    /// A total order, in which NaN is the largest value.
    fn order(&self, input: Elements, a: usize, b: usize) -> Ordering {
        let by_value = if self.input.data_type().is_float() {
            let (a, b) = (input.float(a), input.float(b));
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        } else {
            input.int(a).cmp(&input.int(b))
        };
        let by_value = if self.largest_first {
            by_value.reverse()
        } else {
            by_value
        };
        by_value.then(if self.prefers_last {
            b.cmp(&a)
        } else {
            a.cmp(&b)
        })
    }

    fn output(&self, data_type: DataType) -> Result<TensorType> {
        let mut shape = self.input.shape().to_vec();
        ensure!(
            self.places <= shape[self.axis],
            "it cannot take {} of {} elements",
            self.places,
            shape[self.axis]
        );
        shape[self.axis] = self.places;
        tensor_type(data_type, shape)
    }
}

/// `ArgMax` and `ArgMin`.
pub(super) fn arg_extreme(call: &Call) -> Result<Plan> {
    let ranking = Ranking {
        input: call.input(0)?.clone(),
        axis: call.axis(0)?,
        largest_first: call.op_type == "ArgMax",
        prefers_last: call.flag("select_last_index", false)?,
        places: 1,
    };
    let mut shape = ranking.output(DataType::Int64)?.shape().to_vec();
    if !call.flag("keepdims", true)? {
        shape.remove(ranking.axis);
    }
    Ok(Plan::single(
        call,
        tensor_type(DataType::Int64, shape)?,
        move |inputs, output| {
            Writer::ints(
                output,
                ranking.winners(inputs[0])?.into_iter().map(|at| at as i128),
            )
        },
    ))
}

pub(super) fn top_k(call: &Call) -> Result<Plan> {
    let k = call.known_scalar(1)?.map(|k| k.index(0)).or(call.int("k")?);
    let ranking = Ranking {
        input: call.input(0)?.clone(),
        axis: call.axis(-1)?,
        largest_first: call.flag("largest", true)?,
        prefers_last: false,
        places: super::types::sizes(&[k.ok_or_else(|| missing("k"))?], "its k")?[0],
    };
    let (values, indices) = (
        ranking.output(call.data_type(0)?)?,
        ranking.output(DataType::Int64)?,
    );
    Ok(Plan::direct(
        call,
        vec![values.clone(), indices.clone()],
        move |inputs| {
            let winners = ranking.winners(inputs[0])?;
            let (_, size, inner) = around(ranking.input.shape(), ranking.axis);
            let width = width(values.data_type());
            let mut top = buffer(values.byte_len())?;
            for (i, along) in winners.iter().enumerate() {
                let position = (i / inner / ranking.places * size + along) * inner + i % inner;
                top.extend_from_slice(&inputs[0][position * width..][..width]);
            }
            let winners = winners.into_iter().map(|at| at as i128);
            Ok(vec![top.into(), Writer::ints(&indices, winners)?])
        },
    ))
}
