//! Matrix products: checked and counted here, computed by tract.

use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::program::{Program, Register};
use super::types::{broadcast, check_broadcasts_to};
use super::{Call, Plan, Result, ensure, invalid, require, tract};

/// Notes that every output element of `plan` is a sum of `terms` products.
pub(super) fn counted(mut plan: Plan, terms: usize) -> Plan {
    let elements = plan.outputs.first().map_or(0, TensorType::element_count);
    plan.multiply_adds = (elements as u64).saturating_mul(terms as u64);
    plan
}

fn check_types(call: &Call) -> Result<()> {
    let data_type = call.data_type(0)?;
    require!(
        data_type.is_float() || data_type == DataType::Int32,
        "it cannot multiply {data_type}"
    );
    call.check_same_type(1..3)
}

pub(super) fn mat_mul(call: &Call) -> Result<Plan> {
    check_types(call)?;
    let terms = inner_size(call.shape(0)?, call.shape(1)?)?;
    if call.shape(0)?.len() > 1 || call.shape(1)?.len() > 1 {
        return Ok(counted(tract::plan(call)?, terms));
    }
    // tract takes no two vectors.
    let mut program = Program::new(call);
    let row = program.reshape(Register(0), &[1, terms])?;
    let product = program.op("MatMul", &[row, Register(1)])?;
    let scalar = program.reshape(product, &[])?;
    program.finish(&[scalar])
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
    check_types(call)?;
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
    Ok(counted(tract::plan(call)?, a[1]))
}

/// `MatMulInteger` and `QLinearMatMul`.
pub(super) fn quantized_mat_mul(call: &Call) -> Result<Plan> {
    let right = if call.op_type == "QLinearMatMul" {
        3
    } else {
        1
    };
    let terms = inner_size(call.shape(0)?, call.shape(right)?)?;
    Ok(counted(tract::plan(call)?, terms))
}
