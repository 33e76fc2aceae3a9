//! A straight-line sequence of kernels that runs as one: a branch, or an op written in other ops.
//!
//! Its intermediate tensors are host scratch, outside any memory plan.

use std::collections::HashMap;

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::elements::{Writer, copy};
use super::plan::plan_call;
use super::types::tensor_type;
use super::{Call, Operand, Plan, Result, Runner, invalid, plan_spec};
use crate::spec::{Attribute, AttributeValue, Ints, Spec};

/// The opset in which expansions are written.
const OPSET: i64 = 23;

/// A tensor of a program. The first ones are the input slots of the call that it implements.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Register(pub usize);

pub(super) struct Program {
    registers: Vec<Option<Operand>>,
    /// Registers that only give another shape to an earlier one.
    aliases: HashMap<usize, Register>,
    steps: Vec<Step<Plan>>,
}

struct Step<K> {
    kernel: K,
    inputs: Vec<Option<Register>>,
    first_output: usize,
}

pub(super) fn int(name: &str, value: i64) -> Attribute {
    Attribute::new(name, AttributeValue::Int(value))
}

pub(super) fn ints(name: &str, values: &[i64]) -> Attribute {
    let values = values.to_vec();
    Attribute::new(name, AttributeValue::Ints(Ints { values }))
}

impl Program {
    pub(super) fn new(call: &Call) -> Self {
        Self {
            registers: call.inputs.clone(),
            aliases: HashMap::new(),
            steps: Vec::new(),
        }
    }

    fn operand(&self, register: Register) -> Result<&Operand> {
        let operand = self.registers.get(register.0).and_then(Option::as_ref);
        operand.ok_or_else(|| invalid!("its input {} is missing", register.0))
    }

    pub(super) fn tensor_type(&self, register: Register) -> Result<&TensorType> {
        Ok(&self.operand(register)?.ty)
    }

    pub(super) fn shape(&self, register: Register) -> Result<Vec<usize>> {
        Ok(self.tensor_type(register)?.shape().to_vec())
    }

    fn constant(&mut self, ty: TensorType, data: Bytes) -> Register {
        let data = Some(data);
        self.registers.push(Some(Operand { ty, data }));
        Register(self.registers.len() - 1)
    }

    /// An `int64` vector, such as a shape.
    pub(super) fn vector(&mut self, values: &[i64]) -> Result<Register> {
        let ty = tensor_type(DataType::Int64, [values.len()])?;
        let data = Writer::ints(&ty, values.iter().map(|&value| value.into()))?;
        Ok(self.constant(ty, data))
    }

    /// A scalar with the element type of `like`.
    pub(super) fn scalar(&mut self, value: f64, like: Register) -> Result<Register> {
        let ty = tensor_type(self.tensor_type(like)?.data_type(), [])?;
        let data = Writer::floats(&ty, [value])?;
        Ok(self.constant(ty, data))
    }

    /// Adds an op that has one output and no attributes.
    pub(super) fn op(&mut self, op_type: &'static str, inputs: &[Register]) -> Result<Register> {
        self.op_with(op_type, inputs, [])
    }

    /// Adds an op that has one output.
    pub(super) fn op_with(
        &mut self,
        op_type: &'static str,
        inputs: &[Register],
        attributes: impl Into<Vec<Attribute>>,
    ) -> Result<Register> {
        let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
        Ok(self.custom(op_type, &inputs, attributes.into(), 1, plan_call)?[0])
    }

    /// Adds a step that `plan` makes of a call with these parts.
    pub(super) fn custom(
        &mut self,
        op_type: &'static str,
        inputs: &[Option<Register>],
        attributes: Vec<Attribute>,
        output_count: usize,
        plan: impl FnOnce(&Call) -> Result<Plan>,
    ) -> Result<Vec<Register>> {
        let operand =
            |input: &Option<Register>| input.map(|r| self.operand(r).cloned()).transpose();
        let call = Call {
            op_type,
            opset: OPSET,
            attributes,
            inputs: inputs.iter().map(operand).collect::<Result<_>>()?,
            output_count,
        };
        Ok(self.push(plan(&call)?, inputs.to_vec()))
    }

    /// Adds a step of a stored branch.
    pub(super) fn stored(&mut self, spec: &Spec, inputs: &[Register], depth: usize) -> Result<()> {
        let operands = inputs.iter().map(|&input| self.operand(input).cloned());
        let plan = plan_spec(spec, operands.collect::<Result<_>>()?, depth)?;
        self.push(plan, inputs.iter().copied().map(Some).collect());
        Ok(())
    }

    /// Costs nothing at run time: the result shares the bytes of its input.
    pub(super) fn reshape(&mut self, input: Register, shape: &[usize]) -> Result<Register> {
        let operand = self.operand(input)?.reshaped(shape)?;
        self.aliases
            .insert(self.registers.len(), self.storage(input));
        self.registers.push(Some(operand));
        Ok(Register(self.registers.len() - 1))
    }

    /// The register that holds the bytes of `register`.
    fn storage(&self, register: Register) -> Register {
        self.aliases.get(&register.0).copied().unwrap_or(register)
    }

    pub(super) fn transpose(&mut self, input: Register, order: &[i64]) -> Result<Register> {
        self.op_with("Transpose", &[input], [ints("perm", order)])
    }

    /// Shapes a vector so that it broadcasts along the second of `rank` axes.
    pub(super) fn per_channel(&mut self, input: Register, rank: usize) -> Result<Register> {
        let mut shape = vec![1; rank - 1];
        shape[0] = self.tensor_type(input)?.element_count();
        self.reshape(input, &shape)
    }

    /// Applies a binary op to `input` and a scalar.
    pub(super) fn with_scalar(
        &mut self,
        op_type: &'static str,
        input: Register,
        value: f64,
    ) -> Result<Register> {
        let value = self.scalar(value, input)?;
        self.op(op_type, &[input, value])
    }

    fn push(&mut self, plan: Plan, inputs: Vec<Option<Register>>) -> Vec<Register> {
        let first_output = self.registers.len();
        let operand = |ty: &TensorType| Operand {
            ty: ty.clone(),
            data: None,
        };
        let outputs = plan.outputs.iter().map(operand);
        self.registers.extend(outputs.map(Some));
        let storage = |input: Option<Register>| input.map(|input| self.storage(input));
        let inputs = inputs.into_iter().map(storage).collect();
        self.steps.push(Step {
            kernel: plan,
            inputs,
            first_output,
        });
        (first_output..self.registers.len()).map(Register).collect()
    }

    pub(super) fn finish(self, outputs: &[Register]) -> Result<Plan> {
        let types = outputs.iter().map(|&r| self.tensor_type(r).cloned());
        let types = types.collect::<Result<_>>()?;
        let plans = || self.steps.iter().map(|step| &step.kernel);
        let is_random = plans().any(|plan| plan.is_random);
        let multiply_adds = plans().map(|plan| plan.multiply_adds);
        let multiply_adds = multiply_adds.fold(0, u64::saturating_add);
        let outputs = outputs.iter().map(|&r| self.storage(r)).collect();
        let mut plan = Plan::new(types, move || self.build(outputs));
        plan.is_random = is_random;
        plan.multiply_adds = multiply_adds;
        Ok(plan)
    }

    fn build(self, outputs: Vec<Register>) -> Result<Runner> {
        // Steps hold the constants that they read. Only one that is an output is needed here.
        let mut initial = vec![None; self.registers.len()];
        for &output in &outputs {
            initial[output.0] = self.operand(output)?.data.clone();
        }
        let last_reader = self.last_readers(&outputs);
        let build = |step: Step<Plan>| {
            Ok(Step {
                kernel: step.kernel.build()?,
                inputs: step.inputs,
                first_output: step.first_output,
            })
        };
        let steps: Vec<_> = self.steps.into_iter().map(build).collect::<Result<_>>()?;
        Ok(Box::new(move |inputs| {
            let mut values = initial.clone();
            for (index, step) in steps.iter().enumerate() {
                step.run(inputs, &mut values)?;
                let read = step.inputs.iter().flatten();
                for input in read.filter(|input| last_reader[input.0] == Some(index)) {
                    values[input.0] = None;
                }
            }
            let result = |output: &Register| match &values[output.0] {
                Some(value) => Ok(value.clone()),
                None => copy(inputs[output.0]).map(Bytes::from),
            };
            outputs.iter().map(result).collect()
        }))
    }

    /// The step after which each register can be freed.
    fn last_readers(&self, outputs: &[Register]) -> Vec<Option<usize>> {
        let mut last_reader = vec![None; self.registers.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for input in step.inputs.iter().flatten() {
                last_reader[input.0] = Some(index);
            }
        }
        for output in outputs {
            last_reader[output.0] = None;
        }
        last_reader
    }
}

impl Step<Runner> {
    fn run(&self, inputs: &[&[u8]], values: &mut [Option<Bytes>]) -> Result<()> {
        let slice = |input: &Option<Register>| {
            let slice = input.and_then(|r| values[r.0].as_deref().or(inputs.get(r.0).copied()));
            slice.unwrap_or_default()
        };
        let slices: Vec<_> = self.inputs.iter().map(slice).collect();
        let results = (self.kernel)(&slices)?;
        for (value, result) in values[self.first_output..].iter_mut().zip(results) {
            *value = Some(result);
        }
        Ok(())
    }
}
