//! The classification losses.

use super::elements::{Elements, Writer, collect};
use super::gather::index_type;
use super::program::{Program, Register, int};
use super::types::{around, tensor_type};
use super::{Call, Plan, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Mean,
    Sum,
    None,
}

pub(super) fn negative_log_likelihood(call: &Call) -> Result<Plan> {
    call.check_same_type([2])?;
    let (scores, labels) = (call.input(0)?, index_type(call)?);
    let shape = scores.shape();
    ensure!(
        shape.len() >= 2 && labels.shape() == [&shape[..1], &shape[2..]].concat(),
        "the labels {labels} do not fit the scores {scores}"
    );
    let (_, classes, inner) = around(shape, 1);
    let is_weighted = call.optional(2).is_some();
    ensure!(
        !is_weighted || call.shape(2)? == [classes],
        "it needs {classes} weights"
    );
    let reductions = [
        ("mean", Reduction::Mean),
        ("sum", Reduction::Sum),
        ("none", Reduction::None),
    ];
    let reduction = call.choice("reduction", &reductions)?;
    let ignored = call.int("ignore_index")?;
    let shape = if reduction == Reduction::None {
        labels.shape()
    } else {
        &[]
    };
    let output = tensor_type(scores.data_type(), shape)?;
    Ok(Plan::single(call, output, move |inputs, output| {
        let floats = |slot: usize| Elements::new(output.data_type(), inputs[slot]);
        let count = labels.element_count();
        let mut losses = collect(count, std::iter::repeat_n(0.0, count))?;
        let mut total_weight = 0.0;
        let labels = Elements::new(labels.data_type(), inputs[1]).indices();
        for (i, label) in labels
            .enumerate()
            .filter(|(_, label)| Some(*label) != ignored)
        {
            ensure!(
                (0..classes as i64).contains(&label),
                "label {label} is not one of {classes}"
            );
            let label = label as usize;
            let weight = if is_weighted {
                floats(2).float(label)
            } else {
                1.0
            };
            losses[i] =
                -weight * floats(0).float((i / inner * classes + label) * inner + i % inner);
            total_weight += weight;
        }
        let total: f64 = losses.iter().sum();
        match reduction {
            Reduction::None => Writer::floats(output, losses),
            Reduction::Sum => Writer::floats(output, [total]),
            Reduction::Mean => Writer::floats(output, [total / total_weight]),
        }
    }))
}

pub(super) fn softmax_cross_entropy(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let log_probabilities = program.op_with("LogSoftmax", &[Register(0)], [int("axis", 1)])?;
    let mut inputs: Vec<_> = (0..call.inputs.len()).map(Register).collect();
    inputs[0] = log_probabilities;
    let loss = program.op_with(
        "NegativeLogLikelihoodLoss",
        &inputs,
        call.attributes.clone(),
    )?;
    program.finish(&[loss, log_probabilities])
}
