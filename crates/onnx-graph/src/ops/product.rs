//! Matrix products: checked and counted here, computed by tract.

use std::collections::BTreeMap;

use host_tensor::TensorType;

use super::call::missing;
use super::types::{broadcast, check_broadcasts_to};
use super::{Call, Plan, Result, ensure, invalid, require, tract};
use crate::spec::{Attribute, AttributeValue};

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

/// `MatMulInteger` and `QLinearMatMul`.
pub(super) fn quantized_mat_mul(call: &Call) -> Result<Plan> {
    let right = if call.op_type == "QLinearMatMul" {
        3
    } else {
        1
    };
    counted(call, inner_size(call.shape(0)?, call.shape(right)?)?)
}

pub(super) fn einsum(call: &Call) -> Result<Plan> {
    call.check_same_type(1..call.inputs.len())?;
    let equation = call.text("equation")?.ok_or_else(|| missing("equation"))?;
    let equation = equation.replace(' ', "");
    let (terms, result) = equation.split_once("->").unwrap_or((&equation, ""));
    ensure!(
        terms.split(',').count() == call.inputs.len(),
        "its equation has not one term for each input"
    );
    let mut sizes = BTreeMap::new();
    for (slot, term) in terms.split(',').enumerate() {
        for (letter, size) in letter_sizes(term, call.shape(slot)?)? {
            let known = *sizes.entry(letter).or_insert(size);
            require!(known == size, "{letter:?} is both {known} and {size}");
        }
    }
    let is_implicit = !equation.contains("->");
    let is_summed = |letter: char| match is_implicit {
        true => terms.matches(letter).count() > 1,
        false => !result.contains(letter),
    };
    let summed = sizes.into_iter().filter(|(letter, _)| is_summed(*letter));
    let terms = summed.fold(1, |terms: usize, (_, size)| terms.saturating_mul(size));
    let text = AttributeValue::Text(equation.clone());
    let attributes = vec![Attribute::new("equation", text)];
    counted(
        &Call {
            attributes,
            ..call.clone()
        },
        terms,
    )
}

/// The size of each letter of one term of an equation.
fn letter_sizes(term: &str, shape: &[usize]) -> Result<Vec<(char, usize)>> {
    let (head, tail) = term.split_once("...").unwrap_or((term, ""));
    let letters = head.len() + tail.len();
    ensure!(
        head.chars()
            .chain(tail.chars())
            .all(|letter| letter.is_ascii_alphabetic())
            && (letters == shape.len() || (letters < shape.len() && term.contains("..."))),
        "the term {term:?} does not fit the shape {shape:?}"
    );
    let sizes = || shape.iter().copied();
    let (head, tail) = (
        head.chars().zip(sizes()),
        tail.chars().rev().zip(sizes().rev()),
    );
    Ok(head.chain(tail).collect())
}
