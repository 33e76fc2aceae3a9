//! `--expect`: compares a run's outputs with those in a file.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use ipukit::dtype::DataType;
use ipukit::executable::{Plan, TensorDef};
use ipukit::tensor::{Comparison, NamedTensors, TensorError, compare};
use serde_json::{Value, json};

use crate::tensor_files;

const FP32_TOLERANCE: f64 = 1e-4;
const FP16_TOLERANCE: f64 = 1e-2;

pub(crate) struct Expectation {
    /// Some or all of the model's outputs.
    expected: NamedTensors,
    tolerance: f64,
}

impl Expectation {
    pub(crate) fn read(path: &Path, plan: &Plan, tolerance: Option<f64>) -> Result<Self> {
        let outputs = tensor_files::names_of(&plan.outputs);
        let expected = tensor_files::read(path, || Ok(outputs.clone()))?;
        ensure!(
            !expected.is_empty(),
            "{path:?} holds no arrays; it needs {outputs:?}"
        );
        if let Some(name) = expected.keys().find(|name| !outputs.contains(name)) {
            bail!("{path:?} holds {name:?}, but the model's outputs are {outputs:?}; rename it");
        }
        // Rounding inside the model shows in its outputs even when those are float32.
        let is_narrow = |tensor: &TensorDef| {
            matches!(
                tensor.tensor_type.data_type(),
                DataType::Float16 | DataType::Bfloat16
            )
        };
        let default = if plan.tensors.iter().any(is_narrow) {
            FP16_TOLERANCE
        } else {
            FP32_TOLERANCE
        };
        Ok(Self {
            expected,
            tolerance: tolerance.unwrap_or(default),
        })
    }

    pub(crate) fn check(self, outputs: &NamedTensors) -> Findings {
        let compared = outputs.iter().filter_map(|(name, actual)| {
            Some((name.clone(), compare(self.expected.get(name)?, actual)))
        });
        Findings {
            compared: compared.collect(),
            output_count: outputs.len(),
            tolerance: self.tolerance,
        }
    }
}

pub(crate) struct Findings {
    compared: Vec<(String, Result<Comparison, TensorError>)>,
    output_count: usize,
    tolerance: f64,
}

impl Findings {
    pub(crate) fn json(&self) -> Value {
        let differing: Vec<_> = self.differences().map(|(name, _)| name).collect();
        json!({
            "matches": differing.is_empty(),
            "differing_outputs": differing,
            "largest_error": self.largest_error(),
            "tolerance": self.tolerance,
        })
    }

    pub(crate) fn headline(&self) -> String {
        let matching = self.compared.len() - self.differences().count();
        let mut text = format!("{matching} of {} outputs match", self.output_count);
        if let unchecked @ 1.. = self.output_count - self.compared.len() {
            text += &format!(", {unchecked} not in the file");
        }
        let (error, tolerance) = (self.largest_error(), self.tolerance);
        format!("{text}; largest error {error:.1e}, allowed {tolerance:e}")
    }

    pub(crate) fn into_result(self) -> Result<()> {
        let lines: Vec<_> = (self.differences())
            .map(|(name, how)| format!("output {name:?} differs from the expected one: {how}"))
            .collect();
        ensure!(lines.is_empty(), "{}", lines.join("\n"));
        Ok(())
    }

    /// Each output that differs, and how.
    fn differences(&self) -> impl Iterator<Item = (&String, String)> {
        self.compared.iter().filter_map(|(name, comparison)| {
            let how = match comparison {
                Ok(found) if found.relative_error <= self.tolerance => return None,
                Ok(found) => describe(found, self.tolerance),
                Err(error) => error.to_string(),
            };
            Some((name, how))
        })
    }

    fn largest_error(&self) -> f64 {
        let errors = self.compared.iter().map(|(_, comparison)| {
            (comparison.as_ref()).map_or(f64::INFINITY, |found| found.relative_error)
        });
        errors.fold(0.0, f64::max)
    }
}

fn describe(found: &Comparison, tolerance: f64) -> String {
    let error = found.relative_error;
    let mut text = format!("the error is {error:.1e} of its largest value, over {tolerance:e}");
    if let Some(worst) = &found.worst {
        let (index, actual, expected) = (worst.index, worst.actual, worst.expected);
        text += &format!("; element {index} is {actual}, not {expected}");
    }
    text
}
