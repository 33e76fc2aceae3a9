//! Matrix products: checked and counted here, computed by tract.

use host_tensor::TensorType;

use super::types::{broadcast, check_broadcasts_to};
use super::{Call, Plan, Result, ensure, invalid, tract};

/// Has tract plan `call`, whose every output element is a sum of `terms` products.
pub(super) fn counted(call: &Call, terms: usize) -> Result<Plan> {
    let mut plan = tract::plan(call)?;
    let elements = plan.outputs.first().map_or(0, TensorType::element_count);
    plan.multiply_adds = (elements as u64).saturating_mul(terms as u64);
    Ok(plan)
}

pub(super) fn mat_mul(call: &Call) -> Result<Plan> {
    call.check_same_type([1])?;
    counted(call, inner_size(call.shape(0)?, call.shape(1)?)?)
}

fn inner_size(a: &[usize], b: &[usize]) -> Result<usize> {
    let (batch_a, batch_b) = (a.len().saturating_sub(2), b.len().saturating_sub(2));
    broadcast(&a[..batch_a], &b[..batch_b])?;
    match (a.last(), b.get(batch_b)) {
        (Some(columns), Some(rows)) if columns == rows => Ok(*columns),
        _ => Err(invalid!("the shapes {a:?} and {b:?} cannot be multiplied")),
    }
}

pub(super) fn gemm(call: &Call) -> Result<Plan> {
    call.check_same_type(1..3)?;
    let matrix = |slot, transposed| match (call.shape(slot)?, call.flag(transposed, false)?) {
        (&[rows, columns], false) | (&[columns, rows], true) => Ok([rows, columns]),
        (shape, _) => Err(invalid!("the shape {shape:?} is not that of a matrix")),
    };
    let (a, b) = (matrix(0, "transA")?, matrix(1, "transB")?);
    ensure!(
        a[1] == b[0],
        "the shapes {a:?} and {b:?} cannot be multiplied"
    );
    if let Some(addend) = call.optional(2) {
        check_broadcasts_to(addend.shape(), &[a[0], b[1]])?;
    }
    counted(call, a[1])
}

pub(super) fn conv(call: &Call) -> Result<Plan> {
    counted(call, call.shape(1)?.iter().skip(1).product())
}
