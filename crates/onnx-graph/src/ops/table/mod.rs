//! The list of what may run. An op, attribute or opset that it does not name is refused.

mod entries;

use std::ops::RangeInclusive;

use self::entries::OPS;
use super::{Call, Plan, Result, ensure, precision, require};
use crate::Effect;

/// One op of the default domain.
pub(crate) struct Op {
    pub name: &'static str,
    inputs: RangeInclusive<usize>,
    planner: fn(&Call) -> Result<Plan>,
    /// Separated by spaces.
    attributes: &'static str,
    /// The positions and names of the inputs that must be known at compile time.
    compile_time: &'static [(usize, &'static str)],
    type_only: Option<usize>,
    /// The first opset with the meaning that is implemented.
    since: i64,
    /// Whether `planner` handles every element type, instead of computing narrow floats as `float32`.
    takes_any_type: bool,
    is_element_wise: bool,
    note: &'static str,
}

/// When, and how much of, an input is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    RunTime,
    CompileTime,
    TypeOnly,
}

pub(crate) fn find(op_type: &str) -> Option<&'static Op> {
    let index = OPS.binary_search_by_key(&op_type, |op| op.name).ok()?;
    Some(&OPS[index])
}

/// Whether a node that cannot be planned should keep its place among the random ones.
pub(crate) fn may_be_random(op_type: &str) -> bool {
    op_type.starts_with("Random") || matches!(op_type, "Bernoulli" | "Dropout" | "Multinomial")
}

impl Op {
    pub(crate) fn role(&self, slot: usize) -> Role {
        if self.compile_time.iter().any(|(known, _)| *known == slot) {
            Role::CompileTime
        } else if self.type_only == Some(slot) {
            Role::TypeOnly
        } else {
            Role::RunTime
        }
    }

    pub(crate) fn takes_attribute(&self, name: &str) -> bool {
        self.attributes.split_whitespace().any(|own| own == name)
    }

    pub(crate) fn check_version_and_attributes<'a>(
        &self,
        opset: i64,
        mut attributes: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        require!(
            opset >= self.since,
            "it is supported from opset {} and the model has opset {opset}; upgrade it with \
             onnx.version_converter",
            self.since
        );
        match attributes.find(|name| !self.takes_attribute(name)) {
            Some(name) => Err(super::unsupported!(
                "its attribute {name:?} is not supported"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn plan(&self, call: &Call) -> Result<Plan> {
        let count = call.inputs.len();
        ensure!(
            self.inputs.contains(&count),
            "it cannot have {count} inputs"
        );
        for required in 0..*self.inputs.start() {
            call.input(required)?;
        }
        let mut plan = match self.takes_any_type {
            true => (self.planner)(call)?,
            false => precision::in_float32(call, self.planner)?,
        };
        if self.is_element_wise && plan.effect == Effect::Other && call.output_count == 1 {
            plan.effect = Effect::ElementWise;
        }
        Ok(plan)
    }
}

/// An op that has a kernel, and the forms in which it does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SupportedOp {
    /// Its name in the default ONNX domain.
    pub name: &'static str,
    /// Opsets before this one are refused, because the op meant something else in them.
    pub since_opset: i64,
    /// The attributes that it may have. A node with any other is refused.
    pub attributes: Vec<&'static str>,
    /// The inputs that must be constants, or be computed from constants and shapes.
    pub compile_time_inputs: Vec<&'static str>,
    /// Further limits and choices, as sentences. May be empty.
    pub note: &'static str,
}

/// Every op that can run, sorted by name.
pub fn supported_ops() -> impl Iterator<Item = SupportedOp> {
    OPS.iter().map(|op| SupportedOp {
        name: op.name,
        since_opset: op.since,
        attributes: op.attributes.split_whitespace().collect(),
        compile_time_inputs: op.compile_time.iter().map(|(_, name)| *name).collect(),
        note: op.note,
    })
}

/// The builder in which [`entries`] is written.
impl Op {
    const fn new(
        name: &'static str,
        inputs: RangeInclusive<usize>,
        planner: fn(&Call) -> Result<Plan>,
    ) -> Self {
        Self {
            name,
            inputs,
            planner,
            attributes: "",
            compile_time: &[],
            type_only: None,
            since: 1,
            takes_any_type: false,
            is_element_wise: false,
            note: "",
        }
    }

    const fn attributes(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    const fn compile_time(mut self, inputs: &'static [(usize, &'static str)]) -> Self {
        self.compile_time = inputs;
        self
    }

    const fn type_only(mut self, slot: usize) -> Self {
        self.type_only = Some(slot);
        self
    }

    const fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    const fn any_type(mut self) -> Self {
        self.takes_any_type = true;
        self
    }

    const fn element_wise(mut self) -> Self {
        self.is_element_wise = true;
        self
    }

    const fn note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }
}
