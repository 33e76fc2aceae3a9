//! `Einsum`, as sums and batched matrix products. tract's own drops some sums and diagonals.

use std::collections::{BTreeMap, BTreeSet};

use super::call::missing;
use super::layout::strided;
use super::program::{Program, Register, int};
use super::types::tensor_type;
use super::walk::strides;
use super::{Call, Plan, Result, ensure, invalid};

/// Ordered as in an implicit output: the axes of the ellipsis first, then letters by their codes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// Counts back from the last axis of the ellipsis, which is -1.
    Ellipsis(isize),
    Letter(u8),
}

/// A tensor with one label for each axis.
struct Term {
    register: Register,
    labels: Vec<Label>,
}

struct Contraction {
    program: Program,
    sizes: BTreeMap<Label, usize>,
}

pub(super) fn einsum(call: &Call) -> Result<Plan> {
    call.check_same_type(1..call.inputs.len())?;
    let (inputs, output) = parse(call)?;
    let mut contraction = Contraction {
        program: Program::new(call),
        sizes: label_sizes(call, &inputs)?,
    };
    let mut terms = Vec::new();
    for (slot, labels) in inputs.iter().enumerate() {
        terms.push(contraction.input(slot, labels)?);
    }
    let mut result = terms.pop().ok_or_else(|| missing("inputs"))?;
    while let Some(left) = terms.pop() {
        let later = terms.iter().flat_map(|term| &term.labels);
        let needed = later.chain(&output).copied().collect();
        result = contraction.multiply(left, result, &needed)?;
    }
    let result = contraction.sum_others(result, &output.iter().copied().collect())?;
    let groups: Vec<_> = output.chunks(1).collect();
    let result = contraction.arrange(&result, &groups)?;
    contraction.program.finish(&[result])
}

/// The labels of each input, and of the output.
fn parse(call: &Call) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let equation = call.text("equation")?.ok_or_else(|| missing("equation"))?;
    let equation = equation.replace(' ', "");
    let mut sides = equation.splitn(2, "->");
    let terms: Vec<_> = sides.next().unwrap_or_default().split(',').collect();
    ensure!(
        terms.len() == call.inputs.len(),
        "its equation needs one term for each input"
    );
    let mut inputs = Vec::new();
    for (slot, term) in terms.into_iter().enumerate() {
        let shape = call.shape(slot)?;
        let letters = term.bytes().filter(|&byte| byte != b'.').count();
        let labels = labels(term, shape.len().saturating_sub(letters))?;
        ensure!(
            labels.len() == shape.len(),
            "the term {term:?} does not fit the shape {shape:?}"
        );
        inputs.push(labels);
    }
    let mut uses = BTreeMap::new();
    for &label in inputs.iter().flatten() {
        *uses.entry(label).or_insert(0_usize) += 1;
    }
    let is_ellipsis = |label: &Label| matches!(label, Label::Ellipsis(_));
    let Some(term) = sides.next() else {
        uses.retain(|label, count| is_ellipsis(label) || *count == 1);
        return Ok((inputs, uses.into_keys().collect()));
    };
    let output = labels(term, uses.keys().filter(|label| is_ellipsis(label)).count())?;
    ensure!(
        output.iter().all(|label| uses.remove(label).is_some()),
        "its output {term:?} repeats a letter or has one that no input does"
    );
    Ok((inputs, output))
}

fn labels(term: &str, ellipsis_rank: usize) -> Result<Vec<Label>> {
    let (head, rank, tail) = match term.split_once("...") {
        Some((head, tail)) => (head, ellipsis_rank as isize, tail),
        None => (term, 0, ""),
    };
    let letter = |byte: u8| match byte.is_ascii_alphabetic() {
        true => Ok(Label::Letter(byte)),
        false => Err(invalid!("the term {term:?} is malformed")),
    };
    let ellipsis = (-rank..0).map(|axis| Ok(Label::Ellipsis(axis)));
    let labels = head.bytes().map(letter).chain(ellipsis);
    labels.chain(tail.bytes().map(letter)).collect()
}

fn label_sizes(call: &Call, inputs: &[Vec<Label>]) -> Result<BTreeMap<Label, usize>> {
    let mut sizes = BTreeMap::new();
    for (slot, labels) in inputs.iter().enumerate() {
        for (&label, &size) in labels.iter().zip(call.shape(slot)?) {
            let known = sizes.entry(label).or_insert(1);
            if *known == 1 {
                *known = size;
            }
            ensure!(
                size == *known || size == 1,
                "one label has the sizes {known} and {size}"
            );
        }
    }
    Ok(sizes)
}

impl Contraction {
    /// Drops the axes of size 1, so that they broadcast, and takes the diagonal of repeated labels.
    fn input(&mut self, slot: usize, labels: &[Label]) -> Result<Term> {
        let shape = self.program.shape(Register(slot))?;
        let axes = labels.iter().copied().zip(shape);
        let (labels, shape): (Vec<_>, Vec<_>) = axes.filter(|(_, size)| *size != 1).unzip();
        let register = self.program.reshape(Register(slot), &shape)?;
        let distinct: Vec<_> = BTreeSet::from_iter(labels.clone()).into_iter().collect();
        let term = Term { register, labels };
        if distinct.len() == term.labels.len() {
            return Ok(term);
        }
        let register = self.arrange(&term, &distinct.chunks(1).collect::<Vec<_>>())?;
        Ok(Term {
            register,
            labels: distinct,
        })
    }

    /// Gives the term one axis for each group of labels.
    fn arrange(&mut self, term: &Term, groups: &[&[Label]]) -> Result<Register> {
        let order = groups.concat();
        let size = |group: &&[Label]| group.iter().map(|label| self.sizes[label]).product();
        let shape: Vec<usize> = groups.iter().map(size).collect();
        let mut register = term.register;
        if order != term.labels {
            let own = strides(&self.program.shape(register)?);
            let stride = |label: &Label| {
                let axes = term.labels.iter().zip(&own);
                axes.filter(|(l, _)| *l == label).map(|(_, s)| s).sum()
            };
            let steps: Vec<isize> = order.iter().map(stride).collect();
            let sizes = self.shape(&order);
            let plan = |call: &Call| {
                let output = tensor_type(call.data_type(0)?, &*sizes)?;
                Ok(strided(call, output, &sizes, &steps, 0))
            };
            register = self
                .program
                .custom("Einsum", &[Some(register)], Vec::new(), 1, plan)?[0];
        }
        self.program.reshape(register, &shape)
    }

    fn shape(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|label| self.sizes[label]).collect()
    }

    /// Sums over the labels that are not `kept`.
    fn sum_others(&mut self, mut term: Term, kept: &BTreeSet<Label>) -> Result<Term> {
        let axes = (0..).zip(&term.labels).filter(|(_, l)| !kept.contains(l));
        let axes: Vec<i64> = axes.map(|(axis, _)| axis).collect();
        if !axes.is_empty() {
            let inputs = [term.register, self.program.vector(&axes)?];
            term.register = self
                .program
                .op_with("ReduceSum", &inputs, [int("keepdims", 0)])?;
            term.labels.retain(|label| kept.contains(label));
        }
        Ok(term)
    }

    /// Multiplies two terms, and sums over the labels that are not `needed` later.
    fn multiply(&mut self, left: Term, right: Term, needed: &BTreeSet<Label>) -> Result<Term> {
        let with = |other: &Term| needed.iter().chain(&other.labels).copied().collect();
        let left = self.sum_others(left, &with(&right))?;
        let right = self.sum_others(right, &with(&left))?;
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            left.labels.iter().partition(|l| right.labels.contains(l));
        let (batch, summed): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|l| needed.contains(l));
        let mut columns = right.labels.clone();
        columns.retain(|label| !shared.contains(label));
        let left = self.arrange(&left, &[&batch, &rows, &summed])?;
        let right = self.arrange(&right, &[&batch, &summed, &columns])?;
        let product = self.program.op("MatMul", &[left, right])?;
        let labels = [batch, rows, columns].concat();
        let register = self.program.reshape(product, &self.shape(&labels))?;
        Ok(Term { register, labels })
    }
}
