//! From a call or a stored spec to output types and a kernel, with the checks common to all ops.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use host_tensor::TensorType;

use super::elements::buffer;
use super::{Call, Operand, Result, Role, ensure, invalid, require, unsupported};
use crate::Effect;
use crate::limits::{MAX_DEPTH, MAX_KERNEL_BYTES, MAX_OPSET};
use crate::spec::{Source, Spec};

/// Takes one slice for each input slot, and gives the bytes of each output. The slices of omitted
/// inputs, and of those whose data was known when it was built, are not read.
pub(crate) type Runner = Box<dyn Fn(&[&[u8]]) -> Result<Vec<Bytes>> + Send + Sync>;

/// What an op gives for some inputs. Planning is cheap; the work is left to [`Plan::build`].
pub(crate) struct Plan {
    pub outputs: Vec<TensorType>,
    pub effect: Effect,
    pub is_random: bool,
    pub multiply_adds: u64,
    /// Host memory that the kernel takes beyond its inputs and outputs, where that can dwarf them.
    pub(super) scratch_bytes: u64,
    build: Box<dyn FnOnce() -> Result<Runner>>,
}

impl Plan {
    pub(super) fn new(
        outputs: Vec<TensorType>,
        build: impl FnOnce() -> Result<Runner> + 'static,
    ) -> Self {
        Self {
            outputs,
            effect: Effect::Other,
            is_random: false,
            multiply_adds: 0,
            scratch_bytes: 0,
            build: Box::new(build),
        }
    }

    /// A kernel that needs no preparation. `run` sees the data of every input, known or not.
    pub(super) fn direct(
        call: &Call,
        outputs: Vec<TensorType>,
        run: impl Fn(&[&[u8]]) -> Result<Vec<Bytes>> + Send + Sync + 'static,
    ) -> Self {
        let data = |input: &Option<Operand>| input.as_ref()?.data.clone();
        let known: Vec<_> = call.inputs.iter().map(data).collect();
        Self::new(outputs, move || {
            Ok(Box::new(move |inputs| {
                let slots = known.iter().zip(inputs);
                let slices: Vec<_> = slots.map(|(k, i)| k.as_deref().unwrap_or(i)).collect();
                run(&slices)
            }))
        })
    }

    /// [`Plan::direct`] with one output, whose type `run` is given too.
    pub(super) fn single(
        call: &Call,
        output: TensorType,
        run: impl Fn(&[&[u8]], &TensorType) -> Result<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self::direct(call, vec![output.clone()], move |inputs| {
            Ok(vec![run(inputs, &output)?])
        })
    }

    /// Puts `around` in the place of the kernel, which it may call.
    pub(super) fn wrap(
        self,
        around: impl Fn(&Runner, &[&[u8]]) -> Result<Vec<Bytes>> + Send + Sync + 'static,
    ) -> Self {
        let inner = self.build;
        let build = move || -> Result<Runner> {
            let runner = inner()?;
            Ok(Box::new(move |inputs| around(&runner, inputs)))
        };
        Self {
            build: Box::new(build),
            ..self
        }
    }

    pub(crate) fn build(self) -> Result<Runner> {
        (self.build)()
    }

    /// Holds the kernel to the limits and to its output types, and keeps its panics in.
    fn guarded(self) -> Self {
        let lengths: Vec<_> = self.outputs.iter().map(TensorType::byte_len).collect();
        let sizes = lengths.iter().map(|&length| length as u64);
        let largest = sizes.fold(self.scratch_bytes, u64::max);
        let (inner, scratch_bytes) = (self.build, self.scratch_bytes as usize);
        let build = move || -> Result<Runner> {
            require!(
                largest <= MAX_KERNEL_BYTES,
                "it needs {largest} bytes in one piece on the host, and the limit is {} GiB",
                MAX_KERNEL_BYTES >> 30
            );
            if lengths.iter().all(|&length| length == 0) {
                return Ok(Box::new(move |_| Ok(vec![Bytes::new(); lengths.len()])));
            }
            // Not every allocation inside a kernel can fail gracefully, so try one first.
            buffer::<u8>(scratch_bytes)?;
            let runner = catching_panics(inner)?;
            Ok(Box::new(move |inputs| {
                let mut outputs = catching_panics(|| runner(inputs))?;
                outputs.truncate(lengths.len());
                require!(
                    outputs.iter().map(Bytes::len).eq(lengths.iter().copied()),
                    "its kernel gave outputs of the wrong size"
                );
                Ok(outputs)
            }))
        };
        Self {
            build: Box::new(build),
            ..self
        }
    }
}

fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or_default().escape_debug();
        Err(unsupported!("its kernel rejects these inputs ({text})"))
    })
}

pub(super) fn plan_call(call: &Call) -> Result<Plan> {
    let op = super::find(call.op_type).ok_or_else(|| super::no_such_op(call.op_type))?;
    let mut plan = catching_panics(|| op.plan(call))?;
    let (wanted, available) = (call.output_count, plan.outputs.len());
    require!(
        (1..=available).contains(&wanted),
        "it has {wanted} outputs where at most {available} are supported"
    );
    plan.outputs.truncate(wanted);
    Ok(plan.guarded())
}

/// Plans a stored spec inside `depth` others. The runner takes one slice for each of `operands`.
pub(crate) fn plan_spec(spec: &Spec, operands: Vec<Operand>, depth: usize) -> Result<Plan> {
    require!(depth <= MAX_DEPTH, "its branches nest too deeply");
    let (call, operand_of_slot) = call_of(spec, operands)?;
    let mut plan = match call.op_type {
        "If" => super::conditional::plan(&call, &spec.branches, depth)?.guarded(),
        _ => plan_call(&call)?,
    };
    let wanted = spec.outputs.clone();
    plan.outputs = select(plan.outputs, &wanted);
    if spec.opset > MAX_OPSET {
        let error = super::opset_too_new(spec.opset);
        plan.build = Box::new(|| Err(error));
    }
    Ok(plan.wrap(move |runner, inputs| {
        let slice = |operand: &Option<usize>| operand.map_or(&[][..], |index| inputs[index]);
        let slots: Vec<_> = operand_of_slot.iter().map(slice).collect();
        Ok(select(runner(&slots)?, &wanted))
    }))
}

fn select<T>(items: Vec<T>, wanted: &[bool]) -> Vec<T> {
    let items = items.into_iter().zip(wanted);
    items.filter_map(|(item, w)| w.then_some(item)).collect()
}

/// The call that `spec` describes, and for each of its slots the index into `operands`, if any.
fn call_of(spec: &Spec, operands: Vec<Operand>) -> Result<(Call, Vec<Option<usize>>)> {
    let op = super::find(&spec.op_type).ok_or_else(|| super::no_such_op(&spec.op_type))?;
    op.check_version_and_attributes(spec.opset, spec.attributes.iter().map(|a| &*a.name))?;
    let mut operands = operands.into_iter().enumerate();
    let mut operand_of_slot = vec![None; spec.inputs.len()];
    let mut inputs = Vec::new();
    for (slot, input) in spec.inputs.iter().enumerate() {
        inputs.push(match (&input.source, op.role(slot)) {
            (None, _) => None,
            (Some(Source::RunTime(())), Role::RunTime) => {
                let (index, operand) = operands.next().ok_or_else(|| invalid!("too few inputs"))?;
                operand_of_slot[slot] = Some(index);
                Some(operand)
            }
            (Some(Source::Known(literal)), _) => Some(literal.operand()?),
            (Some(Source::TypeOnly(literal)), Role::TypeOnly) => {
                Some(Operand::new(literal.tensor_type()?, None)?)
            }
            _ => return Err(invalid!("its input {slot} must be a constant")),
        });
    }
    ensure!(operands.next().is_none(), "too many inputs");
    while let Some(None) = inputs.last() {
        inputs.pop();
        operand_of_slot.pop();
    }
    let call = Call {
        op_type: op.name,
        opset: spec.opset,
        attributes: spec.attributes.clone(),
        inputs,
        output_count: spec.outputs.len(),
    };
    Ok((call, operand_of_slot))
}
