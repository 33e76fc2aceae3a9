//! Ops that read or write at positions given as data. Every index is checked.

use host_tensor::TensorType;

use super::elements::{Elements, buffer};
use super::types::{around, position, tensor_type, width};
use super::walk::{Walk, strides};
use super::{Call, Plan, Result, ensure, invalid};

/// The type of the second input, which holds indices.
pub(super) fn index_type(call: &Call) -> Result<TensorType> {
    let indices = call.input(1)?;
    ensure!(
        indices.data_type().is_integer(),
        "its indices must be integers, not {indices}"
    );
    Ok(indices.clone())
}

pub(super) fn checked_index(index: i64, size: usize) -> Result<usize> {
    position(index, size)
        .ok_or_else(|| invalid!("index {index} is out of range for an axis of size {size}"))
}

pub(super) fn gather(call: &Call) -> Result<Plan> {
    let (data, indices, axis) = (call.input(0)?, index_type(call)?, call.axis(0)?);
    let shape = [
        &data.shape()[..axis],
        indices.shape(),
        &data.shape()[axis + 1..],
    ]
    .concat();
    let (rows, size, inner) = around(data.shape(), axis);
    let unit = inner * width(data.data_type());
    let output = tensor_type(data.data_type(), shape)?;
    Ok(Plan::single(call, output, move |inputs, output| {
        let mut gathered = buffer(output.byte_len())?;
        for row in 0..rows {
            for index in Elements::new(indices.data_type(), inputs[1]).indices() {
                let from = (row * size + checked_index(index, size)?) * unit;
                gathered.extend_from_slice(&inputs[0][from..][..unit]);
            }
        }
        Ok(gathered.into())
    }))
}

/// The part of the first input that each index, or tuple of indices, of the second selects.
pub(super) struct Selection {
    indices: TensorType,
    /// The position in the data at which each tuple starts counting.
    origins: Walk<1>,
    /// The size and stride of each axis that a tuple indexes.
    axes: Vec<(usize, usize)>,
    /// The elements that one tuple selects.
    pub block: usize,
    /// The shape of all that is selected.
    pub shape: Vec<usize>,
}

impl Selection {
    /// Each index replaces one coordinate of its own position.
    pub(super) fn elements(call: &Call) -> Result<Self> {
        let (data, indices, axis) = (call.shape(0)?, index_type(call)?, call.axis(0)?);
        let fits = |(a, (i, d)): (usize, (&usize, &usize))| a == axis || i <= d;
        ensure!(
            indices.shape().len() == data.len()
                && indices.shape().iter().zip(data).enumerate().all(fits),
            "the indices {indices} do not fit the shape {data:?}"
        );
        let mut steps = strides(data);
        let stride = std::mem::take(&mut steps[axis]) as usize;
        Ok(Self {
            origins: Walk::new(indices.shape(), [&steps]),
            axes: vec![(data[axis], stride)],
            block: 1,
            shape: indices.shape().to_vec(),
            indices,
        })
    }

    /// The last axis of the indices holds coordinates along the axes after `batch_dims`.
    pub(super) fn blocks(call: &Call) -> Result<Self> {
        let (data, indices) = (call.shape(0)?, index_type(call)?);
        let batch = call.count("batch_dims")?.unwrap_or(0);
        let (&depth, tuples) = indices.shape().split_last().unwrap_or((&usize::MAX, &[]));
        ensure!(
            batch <= tuples.len()
                && batch.saturating_add(depth) <= data.len()
                && tuples[..batch] == data[..batch],
            "the indices {indices} do not fit the shape {data:?}"
        );
        let data_strides = strides(data);
        let mut steps = data_strides[..batch].to_vec();
        steps.resize(tuples.len(), 0);
        let axis = |axis: usize| (data[axis], data_strides[axis] as usize);
        Ok(Self {
            origins: Walk::new(tuples, [&steps]),
            axes: (batch..batch + depth).map(axis).collect(),
            block: data[batch + depth..].iter().product(),
            shape: [tuples, &data[batch + depth..]].concat(),
            indices,
        })
    }

    /// The position in the data of each selected block.
    pub(super) fn starts(&self, indices: &[u8]) -> impl Iterator<Item = Result<usize>> {
        let mut indices = Elements::new(self.indices.data_type(), indices).indices();
        self.origins.positions().map(move |[origin]| {
            let mut coordinates = self.axes.iter().zip(&mut indices);
            coordinates.try_fold(origin, |at, (&(size, stride), index)| {
                Ok(at + checked_index(index, size)? * stride)
            })
        })
    }
}

pub(super) fn gather_elements(call: &Call) -> Result<Plan> {
    selected(call, Selection::elements(call)?)
}

pub(super) fn gather_nd(call: &Call) -> Result<Plan> {
    selected(call, Selection::blocks(call)?)
}

fn selected(call: &Call, selection: Selection) -> Result<Plan> {
    let output = tensor_type(call.data_type(0)?, &*selection.shape)?;
    Ok(Plan::single(call, output, move |inputs, output| {
        let width = width(output.data_type());
        let mut gathered = buffer(output.byte_len())?;
        for start in selection.starts(inputs[1]) {
            gathered.extend_from_slice(&inputs[0][start? * width..][..selection.block * width]);
        }
        Ok(gathered.into())
    }))
}
